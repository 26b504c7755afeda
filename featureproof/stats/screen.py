"""The offline screen of one candidate, from its held-out losses. It reads no other candidate."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from featureproof.stats.analysis_plan import AnalysisPlan, DataRequirement, LabelCap, TemporalVariation
from featureproof.stats.effect import Effect
from featureproof.stats.estimate import MIN_UNITS, Estimate
from featureproof.stats.paired import estimate_paired_gain
from featureproof.stats.planning import DurationPlan, LiveDesign, plan_duration
from featureproof.stats.power import PowerModel, Traffic
from featureproof.stats.temporal_variation import estimate_temporal_variation
from featureproof.transforms.models.task import Task

MAX_UNDETECTED_GAIN = 0.01
"""A candidate is rejected only if its interval excludes this share of the loss."""
MIN_INFORMATIVE_ROWS = 50
"""A candidate is rejected only if this many held-out rows differ from the most frequent label."""
MIN_GROWTH, MAX_GROWTH = 1.5, 2.0
"""The range of the growth in rows after which an underpowered candidate is evaluated again. The lower bound
limits the number of repeated tests, and the upper one the effect of an imprecise estimate."""
POWER_FACTOR = 1.5
"""The effect that has 80% power at an alpha of 0.05, in margins of error."""

type ScreenCode = Literal[
    "passed_offline", "underpowered", "no_gain", "not_significant", "below_min_gain", "removal_too_costly"
]


@dataclass(frozen=True, eq=False)
class Holdout:
    """The held-out rows, and the properties of the training set that they are drawn from."""

    task: Task
    label: np.ndarray
    unit: np.ndarray
    day: np.ndarray
    cap: LabelCap | None
    label_days: float
    """The typical time from a row's `as_of` until its label settles."""
    training_row_count: int
    sampling_factor: float = 1.0
    """The inverse of the rate at which the held-out days' rows were sampled."""


@dataclass(frozen=True, eq=False)
class LossComparison:
    """Two models' losses per held-out row. `tolerate` is the non-inferiority margin, relative to the loss."""

    holdout: Holdout
    base_loss: np.ndarray
    loss: np.ndarray
    tolerate: float = 0.0
    cap: LabelCap | None = None

    @cached_property
    def margin(self) -> float:
        return self.tolerate * float(self.base_loss.mean())

    @cached_property
    def row_gains(self) -> np.ndarray:
        return self.base_loss - self.loss + self.margin

    @cached_property
    def estimate(self) -> Estimate:
        """The mean gain, including `margin`."""
        return estimate_paired_gain(self.row_gains, self.holdout.unit, self.holdout.day)

    def compute_effect(self, alpha: float) -> Effect:
        """Return the gain without `margin`."""
        low, high = (bound - self.margin for bound in self.estimate.compute_interval(alpha))
        return Effect.from_lift(self.estimate.mean - self.margin, (low, high), float(self.base_loss.mean()))


@dataclass(frozen=True)
class ScreenResult:
    code: ScreenCode
    explanation: str
    duration: DurationPlan | None = None
    plan: AnalysisPlan | None = None
    requirement: DataRequirement | None = None


def fit_label_cap(task: Task, training_label: np.ndarray) -> LabelCap | None:
    """Return the cap for labels like `training_label`, or None if they are not heavy-tailed."""
    if not task.has_heavy_tailed_losses(training_label):
        return None
    median = float(np.median(training_label))
    return LabelCap(median, float(np.abs(training_label - median).mean()))


def compute_capped_losses(
    task: Task, label: np.ndarray, scores: np.ndarray, cap: LabelCap | None
) -> np.ndarray:
    """Return each row's loss under `cap`, or the task's own loss if `cap` is None."""
    return cap.compute_losses(label, scores) if cap else task.compute_row_losses(label, scores)


def select_comparison(
    uncapped: LossComparison, base_scores: np.ndarray, scores: np.ndarray, alpha: float
) -> LossComparison:
    """Return the comparison that both stages test: the capped one, if the labels have a cap.

    The cap is not used if it hides a loss, or a significant gain, that lies in the tail.
    """
    holdout = uncapped.holdout
    if not holdout.cap:
        return uncapped
    base_loss, loss = (
        compute_capped_losses(holdout.task, holdout.label, values, holdout.cap)
        for values in (base_scores, scores)
    )
    capped = replace(uncapped, base_loss=base_loss, loss=loss, cap=holdout.cap)
    hides_loss = uncapped.estimate.mean <= 0 < capped.estimate.mean
    hides_gain = uncapped.estimate.p_value < alpha <= capped.estimate.p_value
    return uncapped if hides_loss or hides_gain else capped


def screen_gain(
    comparison: LossComparison, design: LiveDesign, min_gain: float, *, is_removal: bool = False
) -> ScreenResult:
    """Return whether the candidate gets a live test, with its plan. `min_gain` is a share of the loss.

    The held-out rows must span `MIN_DAYS` days. A removal only has to be non-inferior.
    """
    estimate, alpha = comparison.estimate, design.rules.alpha
    if estimate.units < MIN_UNITS:
        explanation = f"A verdict needs {design.min_unit_count:,} units, and there are {estimate.units}."
        requirement = DataRequirement(comparison.holdout.training_row_count + 1, design.min_unit_count)
        return ScreenResult("underpowered", explanation, requirement=requirement)
    if estimate.p_value >= alpha:
        return _screen_insignificant_gain(comparison, alpha, min_gain, is_removal=is_removal)
    if not is_removal and estimate.mean < min_gain * comparison.base_loss.mean():
        return ScreenResult("below_min_gain", f"That is below `ablation.min_gain`, {min_gain:.1%}.")
    return _plan_live_test(comparison, design)


def _screen_insignificant_gain(
    comparison: LossComparison, alpha: float, min_gain: float, *, is_removal: bool
) -> ScreenResult:
    """Return a rejection if the data excludes a useful gain, and otherwise the rows that are needed."""
    estimate, holdout = comparison.estimate, comparison.holdout
    mean_loss, (low, high) = float(comparison.base_loss.mean()), estimate.compute_interval(alpha)
    informative_count = len(holdout.label) - int(np.unique(holdout.label, return_counts=True)[1].max())
    if informative_count < MIN_INFORMATIVE_ROWS and high >= 0:
        shortfall = f"Only {informative_count} held-out rows differ from the most frequent label"
        return _require_rows(holdout, shortfall, MIN_INFORMATIVE_ROWS / max(informative_count, 1))
    if is_removal and estimate.mean <= 0:
        return ScreenResult("removal_too_costly", "The removal may cost more than its `tolerate` allows.")
    useful_gain = max(min_gain, MAX_UNDETECTED_GAIN) * mean_loss
    if is_removal or estimate.mean > min_gain * mean_loss or high > useful_gain > 0:
        target_gain = estimate.mean if is_removal else max(estimate.mean, useful_gain / 2)
        growth = (POWER_FACTOR * (estimate.mean - low) / target_gain) ** 2
        return _require_rows(holdout, f"The data cannot decide (p = {estimate.p_value:.2g})", growth)
    if high <= min_gain * mean_loss:
        return ScreenResult("no_gain", "It does not help.")
    explanation = f"No gain is shown (p = {estimate.p_value:.2g}), and any is below {high / mean_loss:.2%}."
    return ScreenResult("not_significant", explanation)


def _require_rows(holdout: Holdout, shortfall: str, growth: float) -> ScreenResult:
    """Return the result for a candidate that needs `growth` times as many labelled rows."""
    row_count, growth = holdout.training_row_count, max(growth, MIN_GROWTH)
    requirement = DataRequirement(math.ceil(row_count * min(growth, MAX_GROWTH)))
    explanation = (
        f"{shortfall}: it needs about {math.ceil(row_count * growth):,} labelled rows, "
        f"and there are {row_count:,}."
    )
    if growth > MAX_GROWTH:
        explanation += f" It is evaluated again at {requirement.row_count:,}."
    return ScreenResult("underpowered", explanation, requirement=requirement)


def _plan_live_test(comparison: LossComparison, design: LiveDesign) -> ScreenResult:
    holdout, gain = comparison.holdout, comparison.row_gains
    variation = None
    if design.measures_loss and design.claims_long_run:
        variation = estimate_temporal_variation(gain, holdout.unit, holdout.day, holdout.label_days)
    traffic = Traffic.from_rows(holdout.unit, holdout.day, holdout.sampling_factor)
    model = PowerModel(
        comparison.base_loss, gain, holdout.unit, holdout.day, traffic, variation or TemporalVariation()
    )
    duration = plan_duration(model, design)
    if not duration.is_underpowered:
        plan = AnalysisPlan(duration.max_days, comparison.cap, variation)
        return ScreenResult("passed_offline", duration.advice, duration, plan)
    if duration.required_unit_count:
        requirement = DataRequirement(holdout.training_row_count + 1, duration.required_unit_count)
        return ScreenResult("underpowered", duration.advice, duration, requirement=requirement)
    requirement = DataRequirement(math.ceil(MIN_GROWTH * holdout.training_row_count))
    explanation = f"{duration.advice} It is evaluated again at {requirement.row_count:,} labelled rows."
    return ScreenResult("underpowered", explanation, duration, requirement=requirement)
