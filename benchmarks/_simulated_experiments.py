"""Seeded experiments with a known effect, and the sequential test's error rates on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.signal import lfilter

from featureproof.stats.observations import DecisionRules, Observations
from featureproof.stats.paired import estimate_paired_interims
from featureproof.stats.result import ExperimentResult
from featureproof.stats.sequential import run_sequential_test

DAY_COUNT = 28
Random = np.random.Generator
Outcome = Callable[[Random, np.ndarray, np.ndarray], np.ndarray]


def draw_group_effects(generator: Random, codes: np.ndarray) -> np.ndarray:
    """A standard normal draw that is shared by the rows with one code."""
    return generator.standard_normal(codes.max() + 1)[codes]


def draw_normal(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    return draw_group_effects(generator, unit) + generator.standard_normal(len(unit))


def draw_heavy_tailed(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    return np.exp(1.2 * draw_normal(generator, unit, day))


def draw_rare_events(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    """About five events in 1,000 rows, and more for some units than others."""
    return (generator.random(len(unit)) < 0.003 * np.exp(draw_group_effects(generator, unit))).astype(float)


def draw_random_walks(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    walks = generator.standard_normal((unit.max() + 1, DAY_COUNT)).cumsum(axis=1)
    return walks[unit, day]


def draw_row_noise(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    return generator.standard_normal(len(unit))


def draw_day_noise(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    return draw_group_effects(generator, day) + generator.standard_normal(len(unit))


def draw_skewed_day_noise(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Most days gain a little and a few lose a lot."""
    return 1 - generator.exponential(size=DAY_COUNT)[day] + generator.standard_normal(len(unit))


def draw_autocorrelated_noise(
    generator: Random, unit: np.ndarray, day: np.ndarray, autocorrelation: float = 0.5
) -> np.ndarray:
    """Return row noise plus daily shocks that follow a first-order autoregression."""
    shocks = lfilter([1], [1, -autocorrelation], generator.standard_normal(DAY_COUNT))
    return shocks[day] + generator.standard_normal(len(unit))


def draw_overlapping_labels(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    """A row's noise is that of its unit's next 14 days."""
    totals = generator.standard_normal((unit.max() + 1, DAY_COUNT + 14)).cumsum(axis=1)
    return totals[unit, day + 14] - totals[unit, day]


def draw_unit_and_day_noise(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    return draw_normal(generator, unit, day) + 0.2 * draw_group_effects(generator, day)


def draw_rare_large_losses(generator: Random, unit: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the zero-mean gain of a model that underestimates the probability of a rare event."""
    return 0.003 * np.exp(0.5) - draw_rare_events(generator, unit, day)


@dataclass(frozen=True)
class Scenario:
    """Units with log-normal visit rates. If `share` is None, the design is shadow."""

    name: str
    outcome: Outcome
    share: float | None = 0.5
    better: str = "higher"
    units: int = 2000
    visits: float = 5
    visit_rate_sigma: float = 1.0
    day_interval: int = 1
    covariate: bool = False

    def draw_observations(self, generator: Random, effect: float = 0.0) -> Observations:
        """Return one experiment in which treatment is better by `effect` on every row."""
        visit_rate = generator.lognormal(-(self.visit_rate_sigma**2) / 2, self.visit_rate_sigma, self.units)
        unit = np.repeat(np.arange(self.units), generator.poisson(self.visits * visit_rate))
        day = generator.integers(0, DAY_COUNT // self.day_interval, len(unit)) * self.day_interval
        value = self.outcome(generator, unit, day)
        if self.share is None:
            return Observations(unit, day, value + effect)
        before = None
        if self.covariate:
            unit_effect = generator.lognormal(0, 1.5, self.units)
            value = value + unit_effect[unit]
            before = np.where(generator.random(self.units) < 0.8, unit_effect, np.nan)[unit]
        treated = (generator.random(self.units) < self.share)[unit]
        value = value + treated * (effect if self.better == "higher" else -effect)
        return Observations(unit, day, value, treated, before=before, better=self.better)

    @property
    def rules(self) -> DecisionRules:
        return DecisionRules(share=self.share or 0.5)


SCENARIOS = [
    Scenario("split, normal", draw_normal),
    Scenario("split, heavy tail", draw_heavy_tailed),
    Scenario("split, rare binary", draw_rare_events),
    Scenario("split 10:90, heavy tail", draw_heavy_tailed, share=0.1),
    Scenario("split 10:90, heavy tail, lower is better", draw_heavy_tailed, share=0.1, better="lower"),
    Scenario("split 10:90, rare binary", draw_rare_events, share=0.1),
    Scenario("split 10:90, rare binary, lower is better", draw_rare_events, share=0.1, better="lower"),
    Scenario("split, 60 units", draw_normal, units=60, visits=20),
    Scenario("split, a few units hold most rows", draw_normal, visit_rate_sigma=2.0),
    Scenario("split, units drift", draw_random_walks),
    Scenario("split, weekly rows", draw_normal, day_interval=7),
    Scenario("split, heavy-tailed covariate", draw_normal, covariate=True),
    Scenario("shadow, noise per row", draw_row_noise, share=None),
    Scenario("shadow, noise per unit", draw_normal, share=None),
    Scenario("shadow, noise per day", draw_day_noise, share=None),
    Scenario("shadow, noise per unit and day", draw_unit_and_day_noise, share=None),
    Scenario("shadow, rare large losses", draw_rare_large_losses, share=None),
    Scenario("shadow, weekly rows", draw_day_noise, share=None, day_interval=7),
    Scenario(
        "shadow, labels overlap",
        draw_overlapping_labels,
        share=None,
        units=200,
        visits=100,
        visit_rate_sigma=0,
    ),
    Scenario("shadow, a few very bad days", draw_skewed_day_noise, share=None),
    Scenario("shadow, autocorrelation 0.5", draw_autocorrelated_noise, share=None),
]
# Four weeks are too short to estimate this autocorrelation.
MISSPECIFIED_SCENARIOS = [
    Scenario(
        "shadow, autocorrelation 0.8", partial(draw_autocorrelated_noise, autocorrelation=0.8), share=None
    )
]


def run_daily_test(scenario: Scenario, rows: Observations) -> ExperimentResult:
    return run_sequential_test(rows, scenario.rules, DAY_COUNT)


def compute_distance_to_win(scenario: Scenario, rows: Observations) -> float:
    """Return the additional lift that a fixed-horizon test needs for a win; negative if it wins."""
    if scenario.share is None:
        rows = rows.take_first_days(DAY_COUNT)
        ((estimate, _),) = estimate_paired_interims(
            rows.value, rows.unit, rows.day, np.array([len(rows.day)])
        )
        return -estimate.compute_interval(scenario.rules.alpha)[0]
    fixed_horizon_rules = replace(scenario.rules, min_days=1, max_days=1)
    (analysis,) = run_sequential_test(
        replace(rows, day=np.zeros_like(rows.day)), fixed_horizon_rules, 1
    ).looks
    return rows.sign * (analysis.boundary - analysis.lift)


def estimate_false_positive_rate(scenario: Scenario, trial_count: int) -> float:
    """Return the share of experiments without an effect that end in a win."""
    generator = np.random.default_rng(1)
    return float(
        np.mean(
            [
                run_daily_test(scenario, scenario.draw_observations(generator)).decision == "win"
                for _ in range(trial_count)
            ]
        )
    )


def estimate_power(scenario: Scenario, trial_count: int) -> tuple[float, float, float]:
    """Return the fixed-horizon power (about 80%), the sequential power, and the mean duration in days."""
    generator = np.random.default_rng(2)
    # Every row moves by the effect, so a test wins exactly when the effect exceeds its distance.
    distances = np.array(
        [compute_distance_to_win(scenario, scenario.draw_observations(generator)) for _ in range(trial_count)]
    )
    effect = float(np.quantile(distances, 0.8))
    generator = np.random.default_rng(2)
    results = [
        run_daily_test(scenario, scenario.draw_observations(generator, effect)) for _ in range(trial_count)
    ]
    wins = np.mean([result.decision == "win" for result in results])
    return (
        float(np.mean(distances < effect)),
        float(wins),
        float(np.mean([result.days for result in results])),
    )
