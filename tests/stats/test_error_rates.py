"""Error rates on a few seeded experiments. benchmarks/gate_simulation.py measures them more closely."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import _simulated_experiments as experiments
from featureproof.stats.boundary import AlphaSpendingBoundary
from featureproof.stats.observations import DecisionRules
from featureproof.stats.paired import estimate_paired_gain

SCENARIOS = {scenario.name: scenario for scenario in experiments.SCENARIOS}
FAST_SCENARIO_NAMES = [
    "split, normal",
    "split, heavy tail",
    "split, rare binary",
    "split 10:90, rare binary, lower is better",
    "shadow, noise per day",
]


def compute_max_false_positive_rate(trials):
    """The highest share of wins that a true rate of 5% gives in all but one run in a hundred."""
    return stats.binom.ppf(0.99, trials, 0.05) / trials


@pytest.mark.parametrize("unit_variance", [0.0, 0.05, 1.0])
def test_boundary_holds_alpha_for_any_unit_variance(unit_variance):
    generator, days, trials = np.random.default_rng(0), np.arange(1, 29), 100_000
    variance = unit_variance + 1 / days
    means = generator.normal(size=(trials, 28)).cumsum(axis=1) / days
    means += unit_variance**0.5 * generator.normal(size=(trials, 1))
    boundary, correlations = (
        AlphaSpendingBoundary(DecisionRules()),
        [0, *np.sqrt(variance[1:] / variance[:-1])],
    )
    levels = [
        boundary.compute_level(day, correlation) for day, correlation in zip(days, correlations, strict=True)
    ]
    assert 0.035 < (means / np.sqrt(variance) > stats.norm.isf(levels)).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("name", FAST_SCENARIO_NAMES)
def test_28_interim_analyses_hold_alpha(name):
    assert experiments.estimate_false_positive_rate(SCENARIOS[name], 200) <= compute_max_false_positive_rate(
        200
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_holds_alpha_and_power(name):
    assert experiments.estimate_false_positive_rate(SCENARIOS[name], 1000) <= compute_max_false_positive_rate(
        1000
    )
    fixed_horizon_power, sequential_power, _ = experiments.estimate_power(SCENARIOS[name], 500)
    assert sequential_power >= 0.87 * fixed_horizon_power  # 90%, less the noise of 500 trials


@pytest.mark.parametrize("name", ["split, normal", "split, heavy tail"])
def test_sequential_power_is_90_percent_of_fixed_horizon_power(name):
    fixed_horizon_power, sequential_power, days = experiments.estimate_power(SCENARIOS[name], 150)
    assert fixed_horizon_power == pytest.approx(0.8)
    assert sequential_power >= 0.9 * fixed_horizon_power
    assert days < 24


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name.startswith("shadow")])
def test_paired_test_holds_alpha(name):
    generator = np.random.default_rng(0)
    draws = (SCENARIOS[name].draw_observations(generator) for _ in range(300))
    passed = [estimate_paired_gain(rows.value, rows.unit, rows.day).p_value < 0.05 for rows in draws]
    assert np.mean(passed) <= compute_max_false_positive_rate(300)


def test_paired_gain_finds_a_real_gain():
    rows = SCENARIOS["shadow, noise per unit and day"].draw_observations(np.random.default_rng(0), effect=0.3)
    estimate = estimate_paired_gain(rows.value, rows.unit, rows.day)
    low, high = estimate.compute_interval(0.01)
    assert estimate.p_value < 0.001
    assert low < 0.3 < high
