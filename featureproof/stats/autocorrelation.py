"""The effective sample size of an autocorrelated daily series."""

import numpy as np

from featureproof.stats.estimate import MIN_DAYS


def estimate_autocorrelation_time(daily_values: np.ndarray, min_effective_days: int = MIN_DAYS) -> np.ndarray:
    """Return the number of days per effectively independent day, at least 1. Days are the last axis.

    This follows from the effective sample size of a first-order autoregression (Santer and others 2000,
    "Statistical significance of trends and trend differences in layer-average atmospheric temperature time
    series"). The lag-1 correlation is corrected for its small-sample bias (Marriott and Pope 1954, "Bias in
    the estimation of autocorrelations"). The effective sample size is never reduced below
    `min_effective_days`.
    """
    day_count = daily_values.shape[-1]
    if day_count <= min_effective_days:
        return np.ones(daily_values.shape[:-1])
    centered = daily_values - daily_values.mean(axis=-1, keepdims=True)
    sum_of_squares = np.vecdot(centered, centered)
    sample_correlation = np.vecdot(centered[..., 1:], centered[..., :-1]) / np.where(
        sum_of_squares > 0, sum_of_squares, 1
    )
    max_time = day_count / min_effective_days
    correlation = np.clip(
        sample_correlation + (1 + 4 * sample_correlation) / day_count, 0, (max_time - 1) / (max_time + 1)
    )
    return (1 + correlation) / (1 - correlation)
