"""Daily interim analyses of one metric."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from featureproof.stats.analysis_plan import TemporalVariation
from featureproof.stats.boundary import AlphaSpendingBoundary
from featureproof.stats.effect import Effect
from featureproof.stats.estimate import Estimate
from featureproof.stats.observations import DecisionRules, Observations
from featureproof.stats.paired import estimate_paired_interims
from featureproof.stats.split import MeanDifference, estimate_split_interims


@dataclass(frozen=True)
class InterimAnalysis:
    """A metric after `day` days. `level` is None while the variance cannot be estimated."""

    day: int
    estimate: Estimate
    level: float | None
    sign: int
    tolerate: float = 0.0
    baseline: float | None = None
    """The metric without the change, if it is known."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.level is None else self.estimate.compute_interval(self.level)

    @property
    def effect(self) -> Effect:
        return Effect.from_lift(self.estimate.mean, self.interval, self.baseline, self.sign)

    @property
    def oriented_estimate(self) -> Estimate:
        """The estimate, with a positive mean if treatment is better than control minus the tolerated loss."""
        estimate = self.estimate
        oriented = replace(estimate, mean=self.sign * estimate.mean, skew=self.sign * estimate.skew)
        if not self.tolerate or not isinstance(estimate, MeanDifference):
            return oriented
        # The tolerated loss is a share of the control mean, so it carries a share of that mean's error.
        control_factor = 1 - self.sign * math.copysign(self.tolerate, estimate.control_mean)
        variance = estimate.standard_error**2 + (control_factor**2 - 1) * estimate.control_variance
        mean = oriented.mean + self.tolerate * abs(estimate.control_mean)
        return replace(oriented, mean=mean, standard_error=math.sqrt(max(variance, 0.0)))

    @property
    def significant_direction(self) -> int:
        """1 if `oriented_estimate` is significantly positive, -1 if significantly negative, otherwise 0."""
        if self.level is None or self.estimate.insufficient_data_reason:
            return 0
        low, high = self.oriented_estimate.compute_interval(self.level)
        return (low > 0) - (high < 0)


def run_daily_analyses(
    observations: Observations, rules: DecisionRules, day_count: int, tolerate: float = 0.0
) -> Iterator[InterimAnalysis]:
    """Yield an analysis after each of the first `day_count` days. `observations` must be sorted by day.

    `tolerate` is the non-inferiority margin, as a share of the control mean.
    """
    ends = np.searchsorted(observations.day, np.arange(1, day_count + 1))
    variation = observations.variation or TemporalVariation()
    allowances = variation.compute_mean_variances(np.diff(ends, prepend=0))
    boundary = AlphaSpendingBoundary(rules)
    for day, (estimate, correlation) in enumerate(
        _estimate_interims(observations, ends, allowances), start=1
    ):
        level = boundary.compute_level(day, correlation) if estimate.degrees_of_freedom else None
        baseline = None
        if isinstance(estimate, MeanDifference):
            baseline = estimate.control_mean if estimate.is_control_defined else None
        elif observations.baseline is not None and estimate.rows:
            baseline = float(observations.baseline[: estimate.rows].mean())
        yield InterimAnalysis(day, estimate, level, observations.sign, tolerate, baseline)


def _estimate_interims(
    rows: Observations, ends: np.ndarray, allowances: np.ndarray
) -> Iterator[tuple[Estimate, float]]:
    if rows.treated is None:
        yield from estimate_paired_interims(rows.value, rows.unit, rows.day, ends, allowances=allowances)
        return
    for (estimate, correlation), allowance in zip(
        estimate_split_interims(rows, ends), allowances, strict=True
    ):
        yield estimate.with_min_variance(estimate.standard_error**2 + allowance), correlation
