"""The mean gain of one model over another on the same rows, clustered by unit and by day."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from featureproof.stats.autocorrelation import estimate_autocorrelation_time
from featureproof.stats.clusters import (
    ClusteredMean,
    compute_correlation,
    compute_cumulative_totals,
    estimate_clustered_mean,
)
from featureproof.stats.estimate import MIN_DAYS, RELATIVE_TOLERANCE, Estimate
from featureproof.stats.observations import require_finite

DAILY_SKEW_FACTOR = 2.0
"""The multiplier of the between-day skewness, which a sample of a few weeks underestimates.

This value maintains alpha in `benchmarks/gate_simulation.py` when a few days have large losses.
"""

MIN_EFFECTIVE_DAYS_OFFLINE = 7
"""The lower bound on the effective number of holdout days.

A gain that is positive on every day but varies seasonally must not be rejected permanently, and a live test
still follows.
"""


def estimate_paired_gain(gain: np.ndarray, unit: np.ndarray, day: np.ndarray) -> Estimate:
    """Return the mean of the per-row `gain`, with a standard error clustered by `unit` and by `day`.

    The error allows for autocorrelation between days. Raises if `gain` is not finite.
    """
    gain = np.asarray(gain, dtype=np.float64)
    require_finite(gain, "gain")
    order = np.argsort(day, kind="stable")
    interim_estimates = estimate_paired_interims(
        gain[order], unit[order], day[order], np.array([len(gain)]), MIN_EFFECTIVE_DAYS_OFFLINE
    )
    estimate, _ = next(interim_estimates)
    return estimate


def estimate_paired_interims(
    gain: np.ndarray,
    unit: np.ndarray,
    day: np.ndarray,
    ends: np.ndarray,
    min_effective_days: int = MIN_DAYS,
    allowances: np.ndarray | None = None,
) -> Iterator[tuple[Estimate, float]]:
    """For each of `ends`, yield the estimate from the rows before it and its correlation with the previous
    one.

    The rows must be sorted by day. `allowances` has, for each of `ends`, a lower bound on the variance that
    variation over time adds to the variance between units.
    """
    columns = [gain, np.ones(len(gain))]
    groupings = (unit, day, compute_cell_codes(unit, day))
    allowances = np.zeros(len(ends)) if allowances is None else allowances
    steps = zip(
        ends,
        allowances,
        *(compute_cumulative_totals(codes, columns, ends) for codes in groupings),
        strict=True,
    )
    previous: ClusteredMean | None = None
    previous_day_squares = 0.0
    for row_count, allowance, unit_totals, day_totals, cell_totals in steps:
        by_unit = estimate_clustered_mean(*unit_totals)
        day_squares = float(day_totals[1] @ day_totals[1])
        correlation = 0.0
        if previous is not None:
            # There are too few days to estimate the by-day correlation, so assume independent daily shocks.
            # The lower of the two correlations is conservative for a boundary.
            correlation = min(
                compute_correlation(
                    by_unit.compute_covariance(previous), by_unit.variance, previous.variance
                ),
                compute_correlation(previous_day_squares, previous_day_squares, day_squares),
            )
        by_day, by_cell = estimate_clustered_mean(*day_totals), estimate_clustered_mean(*cell_totals)
        estimate = _combine_two_way_clusters(by_unit, by_day, by_cell, row_count, min_effective_days)
        yield estimate.with_min_variance(by_unit.variance + allowance), correlation
        previous, previous_day_squares = by_unit, day_squares


def compute_cell_codes(unit: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Return one integer code per distinct pair of `unit` and `period`."""
    period_codes, periods = pd.factorize(period)
    return pd.factorize(unit, use_na_sentinel=False)[0] * len(periods) + period_codes


def _combine_two_way_clusters(
    by_unit: ClusteredMean,
    by_day: ClusteredMean,
    by_cell: ClusteredMean,
    row_count: int,
    min_effective_days: int,
) -> Estimate:
    # Cameron, Gelbach and Miller 2011, "Robust inference with multiway clustering". Their sum can fall below
    # either of its parts, or below zero, by chance.
    two_way_variance = by_unit.variance + by_day.variance - by_cell.variance
    variance = max(
        two_way_variance, by_unit.variance, by_day.variance, (RELATIVE_TOLERANCE * by_unit.mean) ** 2
    )
    third_moment = max(by_unit.third_moment, DAILY_SKEW_FACTOR * by_day.third_moment, key=abs)
    skew = third_moment / variance**1.5 if third_moment else 0.0
    degrees_of_freedom = min(by_unit.degrees_of_freedom, by_day.degrees_of_freedom)
    if by_day.variance:
        effective_day_degrees = max(
            (by_day.degrees_of_freedom + 1)
            / float(estimate_autocorrelation_time(by_day.influence, min_effective_days))
            - 1,
            1.0,
        )
        autocorrelated_variance = by_day.variance * by_day.degrees_of_freedom / effective_day_degrees
        variance += autocorrelated_variance - by_day.variance
        # Autocorrelation reduces the degrees of freedom by its share of the variance (Satterthwaite 1946).
        degrees_of_freedom = min(
            degrees_of_freedom, effective_day_degrees * (variance / autocorrelated_variance) ** 2
        )
    return Estimate(
        mean=by_unit.mean,
        standard_error=math.sqrt(variance),
        degrees_of_freedom=degrees_of_freedom,
        rows=int(row_count),
        units=by_unit.cluster_count,
        days=by_day.cluster_count,
        skew=skew,
    )
