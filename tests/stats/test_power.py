from dataclasses import replace

import numpy as np
import pytest

from featureproof.stats.observations import DecisionRules, Observations
from featureproof.stats.planning import LiveDesign, plan_duration
from featureproof.stats.power import PowerForecast, PowerModel, Traffic
from featureproof.stats.sequential import run_sequential_test

RULES = DecisionRules()
SHADOW, SPLIT = LiveDesign(RULES), LiveDesign(RULES, is_paired=False)


def generate_traffic(generator, effect, units=1000, rows=6000, day_noise=0.0):
    """Four weeks of rows: the baseline's loss, the candidate's gain, the unit and the day."""
    unit, day = generator.integers(0, units, rows), generator.integers(0, 28, rows)
    loss = 5 + 0.5 * generator.normal(size=units)[unit] + generator.normal(size=rows)
    gain = effect + 0.5 * generator.normal(size=rows) + day_noise * generator.normal(size=28)[day]
    return loss, gain, unit, day


def build_model(effect, sampling_interval=1, **scenario):
    """The power model of held-out rows whose mean gain is the true one."""
    loss, gain, unit, day = generate_traffic(np.random.default_rng(0), effect, **scenario)
    loss, gain, unit, day = (column[::sampling_interval] for column in (loss, gain, unit, day))
    return PowerModel(
        loss, gain - gain.mean() + effect, unit, day, Traffic.from_rows(unit, day, sampling_interval)
    )


def forecast_from_holdout(effect, design, rules=RULES, **scenario):
    return build_model(effect, **scenario).forecast_power(rules, is_paired=design == "shadow")


def simulate_tests(effect, design, **scenario):
    generator, results = np.random.default_rng(1), []
    for _ in range(200):
        loss, gain, unit, day = generate_traffic(generator, effect, **scenario)
        treated = (generator.random(unit.max() + 1) < 0.5)[unit]
        split = Observations(unit, day, loss - gain * treated, treated, better="lower")
        results.append(
            run_sequential_test(split if design == "split" else Observations(unit, day, gain), RULES, 28)
        )
    return np.mean([result.decision == "win" for result in results]), np.mean(
        [result.days for result in results]
    )


@pytest.mark.parametrize(
    ("design", "effect", "day_noise"), [("split", 0.1, 0.0), ("shadow", 0.017, 0.0), ("shadow", 0.06, 0.1)]
)
def test_the_forecast_agrees_with_simulated_tests(design, effect, day_noise):
    expected = forecast_from_holdout(effect, design, day_noise=day_noise)
    power, days = simulate_tests(effect, design, day_noise=day_noise)
    assert 0.5 < power < 0.9
    assert expected.power == pytest.approx(power, abs=0.1)
    assert expected.days == pytest.approx(days, abs=2.5)


def test_forecast_is_invariant_to_row_sampling():
    unsampled, sampled = (
        forecast_from_holdout(0.04, "split", sampling_interval=sampling_interval, units=5000, rows=60_000)
        for sampling_interval in (1, 4)
    )
    assert sampled.power == pytest.approx(unsampled.power, abs=0.05)


def test_power_without_an_effect_is_alpha():
    assert max(forecast_from_holdout(0.0, design).power for design in ("split", "shadow")) < 0.06


def test_too_few_units_or_days_cannot_win():
    for design in ("split", "shadow"):
        assert forecast_from_holdout(1.0, design, units=10) == PowerForecast(0, 28)
    assert forecast_from_holdout(1.0, "shadow", DecisionRules(min_days=1, max_days=3)).power == 0


def test_shadow_is_advised_only_where_it_helps():
    def get_advice(effect, design):
        return plan_duration(build_model(effect), replace(design, can_extend=False)).advice

    assert "`design: shadow` is the better choice" in get_advice(0.03, SPLIT)
    assert "better choice" not in get_advice(0.03, SHADOW)
    assert "better choice" not in get_advice(1.0, SPLIT)


def test_the_default_duration_is_extended_only_if_its_power_is_under_half():
    assert plan_duration(build_model(0.02), SHADOW).max_days == 28
    model = build_model(0.009)
    planned = plan_duration(model, SHADOW)
    assert model.forecast_power(RULES, is_paired=True).power < 0.5 <= planned.shadow.power
    assert planned.max_days > 28
    assert not planned.is_underpowered


def test_a_fixed_duration_with_low_power_is_underpowered_and_names_the_days_needed():
    model = build_model(0.009)
    planned = plan_duration(model, replace(SHADOW, can_extend=False))
    assert (planned.is_underpowered, planned.max_days) == (True, 28)
    assert f"It needs {plan_duration(model, SHADOW).max_days} days" in planned.advice


def test_a_gain_too_small_for_any_duration_names_the_units_needed():
    planned = plan_duration(build_model(0.01), SPLIT)
    assert planned.is_underpowered
    assert "units, 100 times as many" in planned.advice


@pytest.mark.parametrize("measures_loss", [True, False])
def test_a_split_of_24_units_is_underpowered_for_any_gain(measures_loss):
    planned = plan_duration(build_model(5.0, units=24), replace(SPLIT, measures_loss=measures_loss))
    assert (planned.is_underpowered, planned.required_unit_count) == (True, 40)
    assert "at least 40 units, 20 in each arm, and there are 24" in planned.advice


def test_monthly_rows_get_a_test_that_spans_four_dates():
    loss, gain, unit, day = generate_traffic(np.random.default_rng(0), 1.0)
    day = day % 8 * 30
    planned = plan_duration(PowerModel(loss, gain, unit, day, Traffic.from_rows(unit, day)), SHADOW)
    assert planned.max_days == 126
