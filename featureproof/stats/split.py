"""The difference between two arms of a split test, clustered by unit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from featureproof.stats.clusters import (
    ClusteredMean,
    compute_correlation,
    compute_cumulative_totals,
    estimate_clustered_mean,
)
from featureproof.stats.estimate import MIN_UNITS, RELATIVE_TOLERANCE, Estimate
from featureproof.stats.observations import Observations


@dataclass(frozen=True, kw_only=True)
class MeanDifference(Estimate):
    """The treatment mean minus the control mean."""

    smaller_arm: int
    control_mean: float
    control_variance: float
    is_control_defined: bool
    is_treatment_defined: bool
    """False for an arm without rows, or whose denominators add up to zero."""

    @property
    def insufficient_data_reason(self) -> str | None:
        if self.smaller_arm < MIN_UNITS:
            return f"a verdict needs {MIN_UNITS} units in each arm, and one has {self.smaller_arm}"
        if self.degrees_of_freedom <= 0:
            return "in one arm, fewer than two units have a denominator above zero"
        return None


def estimate_split_interims(rows: Observations, ends: np.ndarray) -> Iterator[tuple[MeanDifference, float]]:
    """For each of `ends`, yield the difference in the rows before it and its correlation with the previous
    one.
    """
    treated = np.asarray(rows.treated, dtype=bool)
    arms = [
        _iter_arm_totals(rows, np.flatnonzero(row_selection), ends) for row_selection in (~treated, treated)
    ]
    day_counts = np.searchsorted(np.flatnonzero(np.diff(rows.day, prepend=-1)), ends)
    previous_means: list[ClusteredMean] = []
    for end, days_with_rows, *totals in zip(ends, day_counts, *arms, strict=True):
        if rows.before is not None:
            totals = _apply_cuped(totals)
        means = [estimate_clustered_mean(*arm) for arm in totals]
        correlation = compute_correlation(
            sum(
                current.compute_covariance(previous)
                for current, previous in zip(means, previous_means, strict=False)
            ),
            sum(arm.variance for arm in means),
            sum(arm.variance for arm in previous_means),
        )
        yield _build_mean_difference(means[0], means[1], int(end), int(days_with_rows)), correlation
        previous_means = means


def _iter_arm_totals(
    rows: Observations, row_selection: np.ndarray, ends: np.ndarray
) -> Iterator[list[np.ndarray]]:
    """Yield the totals per unit of the value and the weight, then of any covariate and its non-null count."""
    weight = np.ones(len(row_selection)) if rows.denominator is None else rows.denominator[row_selection]
    columns = [rows.value[row_selection], weight]
    if rows.before is not None:
        before = rows.before[row_selection]
        columns += [np.nan_to_num(before), np.isfinite(before).astype(np.float64)]
    return compute_cumulative_totals(rows.unit[row_selection], columns, np.searchsorted(row_selection, ends))


def _apply_cuped(arms: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
    """Return each arm's values and weights after CUPED (Deng, Xu, Kohavi and Walker 2013).

    The slope is fitted on the pooled arms, so overfitting cannot favour either. A unit without a covariate is
    not adjusted.
    """
    value, weight, before, covariate_count = (
        sum(float(part.sum()) for part in column) for column in zip(*arms, strict=True)
    )
    if not weight or not covariate_count:
        return [arm[:2] for arm in arms]
    centered_covariates = [arm[2] - before / covariate_count * arm[3] for arm in arms]
    sum_of_squares = sum(float(covariate @ covariate) for covariate in centered_covariates)
    if sum_of_squares <= (RELATIVE_TOLERANCE * before) ** 2:
        return [arm[:2] for arm in arms]
    cross_product = sum(
        float(covariate @ arm[0] - value / weight * (covariate @ arm[1]))
        for covariate, arm in zip(centered_covariates, arms, strict=True)
    )
    return [
        [arm[0] - cross_product / sum_of_squares * covariate, arm[1]]
        for covariate, arm in zip(centered_covariates, arms, strict=True)
    ]


def _build_mean_difference(
    control: ClusteredMean, treatment: ClusteredMean, row_count: int, day_count: int
) -> MeanDifference:
    arms = (control, treatment)
    unit_count = control.cluster_count + treatment.cluster_count
    variance = control.variance + treatment.variance
    degrees_of_freedom = min(control.degrees_of_freedom, treatment.degrees_of_freedom)
    if degrees_of_freedom and variance:
        degrees_of_freedom = 1 / sum(
            (arm.variance / variance) ** 2 / arm.degrees_of_freedom for arm in arms
        )  # Welch 1947
        # A small arm that has not sampled a rare event or an outlier underestimates its variance exactly
        # when its mean is biased. The pooled variance includes the other arm's tail.
        per_unit = sum(arm.variance * arm.cluster_count * (arm.cluster_count - 1) for arm in arms) / (
            unit_count - 2
        )
        variance = max(variance, per_unit * (1 / control.cluster_count + 1 / treatment.cluster_count))
    return MeanDifference(
        mean=treatment.mean - control.mean,
        standard_error=max(math.sqrt(variance), RELATIVE_TOLERANCE * abs(control.mean)),
        degrees_of_freedom=degrees_of_freedom,
        rows=row_count,
        units=unit_count,
        days=day_count,
        smaller_arm=min(control.cluster_count, treatment.cluster_count),
        control_mean=control.mean,
        control_variance=control.variance,
        is_control_defined=control.is_defined,
        is_treatment_defined=treatment.is_defined,
    )
