"""Seeded candidates with a known long-run gain, taken through the offline screen and a `shadow` test.

A world draws labels and two models' scores. No model is trained; every decision is the product's own.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from featureproof.config.experiment import AblationOptions, ExperimentOptions
from featureproof.experiments.live_analysis import build_decision_rules
from featureproof.stats.analysis_plan import AnalysisPlan
from featureproof.stats.observations import Observations
from featureproof.stats.planning import LONGER_DURATIONS, LiveDesign
from featureproof.stats.result import ExperimentResult
from featureproof.stats.screen import (
    Holdout,
    LossComparison,
    compute_capped_losses,
    fit_label_cap,
    screen_gain,
    select_comparison,
)
from featureproof.stats.sequential import run_sequential_test
from featureproof.transforms.models.metrics import MetricName
from featureproof.transforms.models.task import Task, create_task

DESIGN = LiveDesign(build_decision_rules(ExperimentOptions()))
MIN_GAIN = AblationOptions().min_gain
MAX_LIVE_DAYS = LONGER_DURATIONS[-1]
Random = np.random.Generator


@dataclass(frozen=True)
class ScoredRows:
    unit: np.ndarray
    day: np.ndarray
    label: np.ndarray
    base_scores: np.ndarray
    scores: np.ndarray

    def take_days(self, start: int, day_count: int) -> ScoredRows:
        """Return the rows of `day_count` days from day `start`, which becomes day 0."""
        rows = slice(*np.searchsorted(self.day, [start, start + day_count]))
        taken = ScoredRows(*(column[rows] for column in vars(self).values()))
        return replace(taken, day=taken.day - start)


@dataclass(frozen=True)
class World:
    """`draw_rows` takes a generator and the days that have rows, and returns rows in order of day."""

    name: str
    draw_rows: Callable[[Random, np.ndarray], ScoredRows]
    metric: MetricName = "rmse"
    label_days: int = 30
    day_interval: int = 1
    holdout_days: int = 91
    """The newer half of the labelled history."""


@dataclass(frozen=True)
class GateOutcome:
    code: str
    """The screen's reason code or, if there was a live test, its decision."""
    days_to_verdict: int = 0
    """From the offline screen, including the wait for labels."""


def run_gate(world: World, generator: Random) -> GateOutcome:
    """Return what happens to one candidate under the default settings."""
    task, interval = create_task(world.metric), world.day_interval
    # The first date stands for the training rows. Live rows start when the last held-out label has settled.
    live_start = interval + world.holdout_days + -(-world.label_days // interval) * interval
    rows = world.draw_rows(generator, np.arange(0, live_start + MAX_LIVE_DAYS, interval))
    held_out, cap = (
        rows.take_days(interval, world.holdout_days),
        fit_label_cap(task, rows.take_days(0, 1).label),
    )
    holdout = Holdout(
        task, held_out.label, held_out.unit, held_out.day, cap, world.label_days, 2 * len(held_out.label)
    )
    all_scores = held_out.base_scores, held_out.scores
    uncapped = LossComparison(
        holdout, *(task.compute_row_losses(held_out.label, scores) for scores in all_scores)
    )
    screened = screen_gain(select_comparison(uncapped, *all_scores, DESIGN.rules.alpha), DESIGN, MIN_GAIN)
    if not screened.plan:
        return GateOutcome(screened.code)
    result = _run_live_test(task, rows.take_days(live_start, screened.plan.max_days), screened.plan)
    return GateOutcome(result.decision, result.days + world.label_days)


def _run_live_test(task: Task, rows: ScoredRows, plan: AnalysisPlan) -> ExperimentResult:
    def observe_gains(plan: AnalysisPlan) -> Observations:
        base_loss, loss = (
            compute_capped_losses(task, rows.label, scores, plan.cap)
            for scores in (rows.base_scores, rows.scores)
        )
        return Observations(rows.unit, rows.day, base_loss - loss, variation=plan.variation)

    return run_sequential_test(
        observe_gains(plan),
        replace(DESIGN.rules, max_days=plan.max_days),
        plan.max_days,
        uncapped=observe_gains(replace(plan, cap=None)) if plan.cap else None,
        served_days=rows.day,
    )


def simulate_gate(world: World, trial_count: int) -> list[GateOutcome]:
    return [run_gate(world, np.random.default_rng([3, trial])) for trial in range(trial_count)]


def compute_outcome_shares(outcomes: list[GateOutcome]) -> dict[str, float]:
    return {
        code: count / len(outcomes) for code, count in Counter(outcome.code for outcome in outcomes).items()
    }


def draw_overlapping_shocks(generator: Random, day_count: int) -> np.ndarray:
    """Return each day's sum of the next 30 daily shocks, with unit variance."""
    return np.convolve(generator.standard_normal(day_count + 29), np.full(30, 30**-0.5), "valid")


def draw_autoregression(generator: Random, day_count: int, autocorrelation: float) -> np.ndarray:
    """Return a stationary first-order autoregression with unit variance."""
    shocks = generator.standard_normal(day_count)
    shocks[1:] *= np.sqrt(1 - autocorrelation**2)
    return lfilter([1], [1, -autocorrelation], shocks)


def draw_varying_gain(
    generator: Random,
    days: np.ndarray,
    draw_shocks: Callable[[Random, int], np.ndarray],
    shock_std: float,
    mean_gain: float = 0.0,
    unit_count: int = 60,
) -> ScoredRows:
    """Return rows whose expected gain in squared error is `mean_gain` plus the day's shock.

    A row's gain has a standard deviation of 0.4, so a date's mean has a sampling error of about 0.05.
    """
    unit, day = np.tile(np.arange(unit_count), len(days)), np.repeat(days, unit_count)
    gain = mean_gain + shock_std * draw_shocks(generator, days[-1] + 1)[day]
    scores = generator.choice([-0.2, 0.2], len(day))
    label = scores * (0.5 + gain / (2 * 0.2**2)) + generator.standard_normal(len(day))
    return ScoredRows(unit, day, label, np.zeros(len(day)), scores)


def draw_spend(generator: Random, days: np.ndarray, signal_std: float, has_gain: bool = True) -> ScoredRows:
    """Return 3,000 customers' spend in the next 30 days: lognormal orders, and none for about 45% of rows.

    The candidate knows a factor of each customer's order size. Without `has_gain`, both models know
    different factors of equal variance.
    """
    customer_count, period_count = 3000, len(days) + 4
    known, other = generator.lognormal(-(signal_std**2) / 2, signal_std, (2, customer_count))
    order_rate = 0.135
    has_order = generator.random((period_count, customer_count)) < order_rate
    weekly = np.zeros(has_order.shape)
    weekly[has_order] = generator.lognormal(-0.5, 1.0, has_order.sum())
    weekly *= known if has_gain else known * other
    label = sum(weekly[week : week + len(days)] for week in range(4)) + weekly[4:] * 2 / 7
    mean = order_rate * 30 / 7
    unit = np.tile(np.arange(customer_count), len(days))
    base_scores = np.full(len(unit), mean) if has_gain else mean * other[unit]
    return ScoredRows(unit, np.repeat(days, customer_count), np.ravel(label), base_scores, mean * known[unit])


def draw_logistic_rows(
    generator: Random, days: np.ndarray, weight: float, estimation_error: float = 0.1
) -> ScoredRows:
    """Return 700 rows a day of 8,000 units, with a feature of `weight` that only the candidate has.

    The two models' margins differ by an independent error, as those of two fitted tree ensembles do.
    """
    day = np.repeat(days, 700)
    unit = generator.integers(8000, size=len(day))
    base, feature, base_error, error = generator.standard_normal((4, len(day)), dtype=np.float32)
    margin = 0.9 * base + weight * feature + 0.5 * generator.standard_normal(8000)[unit]
    label = (generator.random(len(day)) < expit(margin)).astype(float)
    base_scores = expit(0.85 * base + estimation_error * base_error)
    return ScoredRows(
        unit, day, label, base_scores, expit(0.85 * base + 0.95 * weight * feature + estimation_error * error)
    )


def _build_varying_world(
    name: str,
    draw_shocks: Callable[[Random, int], np.ndarray],
    shock_std: float,
    mean_gain: float = 0.0,
    **options: int,
) -> World:
    draw_rows = partial(draw_varying_gain, draw_shocks=draw_shocks, shock_std=shock_std, mean_gain=mean_gain)
    return World(name, draw_rows, **options)


def _with_autocorrelation(autocorrelation: float) -> Callable[[Random, int], np.ndarray]:
    return partial(draw_autoregression, autocorrelation=autocorrelation)


NULL_WORLDS = [
    _build_varying_world("no shared shocks", draw_overlapping_shocks, 0.0),
    _build_varying_world("independent daily shocks", _with_autocorrelation(0.0), 0.1, label_days=1),
    _build_varying_world("30-day labels, daily rows", draw_overlapping_shocks, 0.1),
    _build_varying_world("30-day labels, daily rows, weak shocks", draw_overlapping_shocks, 0.015),
    _build_varying_world(
        "30-day labels, daily rows, 42 held-out days", draw_overlapping_shocks, 0.1, holdout_days=42
    ),
    _build_varying_world("30-day labels, weekly rows", draw_overlapping_shocks, 0.2, day_interval=7),
    _build_varying_world(
        "30-day labels, weekly rows, weak shocks", draw_overlapping_shocks, 0.05, day_interval=7
    ),
    _build_varying_world(
        "30-day labels, weekly rows, 42 held-out days",
        draw_overlapping_shocks,
        0.2,
        day_interval=7,
        holdout_days=42,
    ),
    _build_varying_world("autocorrelation 0.8", _with_autocorrelation(0.8), 0.1, label_days=1),
    _build_varying_world("autocorrelation 0.95", _with_autocorrelation(0.95), 0.1, label_days=1),
    _build_varying_world(
        "autocorrelation 0.95, weak shocks", _with_autocorrelation(0.95), 0.02, label_days=1
    ),
    _build_varying_world("autocorrelation 0.98", _with_autocorrelation(0.98), 0.1, label_days=1),
    World(
        "spend, two equally good models", partial(draw_spend, signal_std=0.5, has_gain=False), day_interval=7
    ),
]
SPEND_WORLD = World("spend, 15% gain", partial(draw_spend, signal_std=1.2), day_interval=7)
VARYING_GAIN_WORLD = _build_varying_world(
    "30-day labels, a gain of 3 times its shocks", draw_overlapping_shocks, 0.03, 0.09
)
FEATURE_WORLDS = [
    World(
        f"feature of weight {weight:.2f}",
        partial(draw_logistic_rows, weight=weight),
        "log_loss",
        14,
        holdout_days=45,
    )
    for weight in np.linspace(0.4, 0.14, 8)
]
