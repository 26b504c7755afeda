import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

from benchmarks._simulated_experiments import Scenario, draw_day_noise, draw_normal, draw_row_noise
from featureproof.stats.enrolment import Enrolment
from featureproof.stats.observations import DecisionRules, Guardrail, Observations
from featureproof.stats.sequential import run_sequential_test
from featureproof.transforms.core.errors import FeatureproofError

SPLIT, SHADOW = Scenario("split", draw_normal), Scenario("shadow", draw_row_noise, share=None)
RULES = DecisionRules()


def draw_observations(effect=0.0, scenario=SPLIT, seed=0):
    return scenario.draw_observations(np.random.default_rng(seed), effect)


def build_complaints_guardrail(rows, increase, tolerate, settled_days=28):
    value = 10 + np.random.default_rng(1).normal(size=len(rows.day)) + increase * rows.treated
    return Guardrail("complaints", replace(rows, value=value, better="lower"), tolerate, settled_days)


@pytest.mark.parametrize("scenario", [SPLIT, SHADOW])
def test_a_win_waits_for_the_minimum_duration(scenario):
    rows = draw_observations(2.0, scenario)
    early, result = run_sequential_test(rows, RULES, 6), run_sequential_test(rows, RULES, 28)
    assert early.decision == "continue"
    assert "A win needs at least 7 days" in early.reason
    assert (result.decision, result.days) == ("win", 7)
    assert result.interval[0] < 2 < result.interval[1]
    assert result.p_value < result.level


@pytest.mark.parametrize("scenario", [SPLIT, SHADOW])
def test_harm_stops_the_test_before_the_minimum_duration(scenario):
    result = run_sequential_test(draw_observations(-2.0, scenario), RULES, 28)
    assert result.decision == "loss"
    assert result.days < 7
    assert "Treatment is worse than control" in result.reason


def test_no_effect_runs_to_the_end_and_no_further():
    assert run_sequential_test(draw_observations(), RULES, 27).decision == "continue"
    result = run_sequential_test(draw_observations(), RULES, 40)
    assert (result.decision, result.days, len(result.looks)) == ("inconclusive", 28, 28)


def test_lower_is_better_mirrors_higher_is_better():
    rows = draw_observations(0.3)
    higher = run_sequential_test(rows, RULES, 28)
    lower = run_sequential_test(replace(rows, value=-rows.value, better="lower"), RULES, 28)
    assert (lower.decision, lower.days, lower.p_value) == ("win", higher.days, pytest.approx(higher.p_value))
    assert lower.lift == pytest.approx(-higher.lift)
    assert lower.lift < lower.looks[-1].boundary < 0


def test_four_weekly_days_can_decide_a_shadow_test():
    rows = draw_observations(8.0, Scenario("weekly", draw_day_noise, share=None, day_interval=7))
    assert run_sequential_test(rows, RULES, 28).decision == "win"


@pytest.mark.parametrize("scenario", [SPLIT, replace(SPLIT, covariate=True), SHADOW])
@pytest.mark.parametrize("effect", [-0.2, 0.0, 0.2])
def test_nightly_calls_agree_with_one_call_at_the_end(scenario, effect):
    rows = draw_observations(effect, scenario)
    final_result = run_sequential_test(rows, RULES, 28)
    for day in range(1, final_result.days + 1):
        daily_result = run_sequential_test(rows.take_first_days(day), RULES, day)
        assert daily_result.looks == final_result.looks[: len(daily_result.looks)]
        assert (daily_result.decision == "continue") == (day < final_result.days)
    assert daily_result == final_result


@pytest.mark.parametrize("share", [0.5, None])
@pytest.mark.parametrize("units", [1, 2, 6, 19])
@pytest.mark.parametrize("effect", [-100.0, 100.0])
def test_too_few_units_never_give_a_decision(share, units, effect):
    result = run_sequential_test(
        draw_observations(effect, Scenario("few", draw_normal, share, units=units, visits=500)), RULES, 28
    )
    assert result.decision == "inconclusive"
    assert "a verdict needs 20 units" in result.reason
    json.dumps(asdict(result), allow_nan=False)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e12 / 3])
def test_rounding_is_not_an_effect(value):
    rows = draw_observations()
    assert (
        run_sequential_test(replace(rows, value=np.full(len(rows.day), value)), RULES, 28).decision
        == "inconclusive"
    )


def test_nothing_settled_continues():
    result = run_sequential_test(draw_observations(5.0), RULES, 0)
    assert (result.decision, result.lift, result.rows) == ("continue", None, 0)
    nothing = np.zeros(0, int)
    assert (
        run_sequential_test(Observations(nothing, nothing, nothing, nothing), RULES, 28).decision
        == "inconclusive"
    )


def test_a_wrong_sample_ratio_is_invalid_whatever_the_lift():
    rows = draw_observations(2.0, replace(SPLIT, share=0.6))
    result = run_sequential_test(rows, RULES, 28)
    assert result.decision == "invalid"
    assert "where 50% were planned" in result.reason
    assert run_sequential_test(rows, DecisionRules(share=0.6), 28).decision == "win"


@pytest.mark.parametrize("treated", range(3050, 3190, 7))
def test_the_ratio_check_is_the_binomial_test_at_one_in_a_thousand(treated):
    error = Enrolment(10_000 - treated, treated, 0).find_assignment_error(
        DecisionRules(share=0.3), is_final=True
    )
    assert (error is not None) == (2 * stats.binom.sf(treated - 1, 10_000, 0.3) < 0.001)


@pytest.mark.parametrize("enrolled", [False, True])
def test_an_empty_arm_is_invalid(enrolled):
    rows = draw_observations()
    result = run_sequential_test(replace(rows, treated=np.full(len(rows.day), enrolled)), RULES, 28)
    assert (result.decision, result.lift) == ("invalid", None)
    assert "One arm is empty" in result.reason


def test_an_assignment_error_is_detected_before_outcomes_settle():
    result = run_sequential_test(
        draw_observations(), RULES, 0, enrolled=(np.arange(1000), np.arange(1000) < 300)
    )
    assert result.decision == "invalid"
    assert "300 of 1,000 units" in result.reason


def test_a_unit_in_both_arms_is_invalid_from_the_day_that_it_crosses():
    rows = draw_observations()
    crossed = (rows.unit == np.bincount(rows.unit).argmax()) & (rows.day >= 10)
    rows = replace(rows, treated=rows.treated ^ crossed)
    assert run_sequential_test(rows, RULES, 10).decision == "continue"
    result = run_sequential_test(rows, RULES, 28)
    assert result.decision == "invalid"
    assert result.reason.startswith("1 of ")
    assert "appeared in both arms" in result.reason


@pytest.mark.parametrize(
    ("increase", "tolerate", "decision", "state"),
    [
        (0.0, 0.02, "win", "within"),
        (0.3, 0.05, "win", "within"),
        (0.3, 0.01, "loss", "harmed"),
        (0.3, 0.03, "inconclusive", "unproven"),
    ],
)
def test_a_win_needs_every_guardrail_within_its_tolerance(increase, tolerate, decision, state):
    rows = draw_observations(2.0)
    result = run_sequential_test(rows, RULES, 28, [build_complaints_guardrail(rows, increase, tolerate)])
    assert (result.decision, result.guardrails[0].state) == (decision, state)
    assert ('"complaints"' in result.reason) == (decision != "win")
    assert result.guardrails[0].lift == pytest.approx(increase, abs=0.2)


def test_a_win_waits_for_a_guardrail_that_settles_later():
    rows = draw_observations(2.0)
    result = run_sequential_test(
        rows, RULES, 28, [build_complaints_guardrail(rows, 0.0, 0.05, settled_days=3)]
    )
    assert result.decision == "continue"
    assert '"complaints" is waiting for its outcomes to settle' in result.reason


def test_a_harmed_guardrail_does_not_wait_for_the_metric():
    rows = draw_observations(2.0)
    assert (
        run_sequential_test(
            rows, RULES, 0, [build_complaints_guardrail(rows, 1.0, 0.01, settled_days=5)]
        ).decision
        == "loss"
    )


@pytest.mark.parametrize(
    ("invalid_fields", "message"),
    [
        (lambda rows: replace(rows, day=rows.day - 1), "on day -1"),
        (lambda rows: replace(rows, value=rows.value * np.nan), "Cannot average the metric"),
    ],
)
def test_invalid_observations_raise(invalid_fields, message):
    with pytest.raises(FeatureproofError, match=message):
        run_sequential_test(invalid_fields(draw_observations()), RULES, 28)
