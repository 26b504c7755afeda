"""Estimation of the part of a gain's variance that neighbouring dates share."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from featureproof.stats.analysis_plan import TemporalVariation
from featureproof.stats.estimate import MIN_DAYS, RELATIVE_TOLERANCE

MAX_PERIODS = 24
"""Dates are merged into at most this many periods, to bound the size of the covariance matrices."""
MAX_KERNEL_DATES = 400
# The prior. The variance that rows share is 0 with probability 1/2, and otherwise log-uniform, in multiples
# of the variance of the period means. A share of it is persistent; the rest is independent between periods.
VARIANCE_MULTIPLES = np.geomspace(1 / 16, 16, 15)
PERSISTENT_SHARES = np.array([0.0, 0.5, 0.9, 1.0])
CORRELATION_GRID_SIZE = 5
MIN_POSTERIOR_PROBABILITY = 0.6
"""If persistent variation is less probable than this there is no allowance, which preserves power."""
POSTERIOR_QUANTILE = 0.75
"""Above the median, since a short history underestimates slow variation. See `benchmarks/gate_stages.py`."""
NOISE_SHRINKAGE = 0.1
"""The weight of the diagonal in the sampling covariance, which is singular with fewer units than periods."""


def estimate_temporal_variation(
    gain: np.ndarray, unit: np.ndarray, day: np.ndarray, label_days: float
) -> TemporalVariation:
    """Return the persistent variation of the per-row `gain` over time, beyond its sampling error.

    The period means are modelled as a constant, plus sampling error clustered by `unit`, plus independent
    shocks, plus a first-order autoregression. The result summarizes the posterior on a grid, under the
    restricted likelihood, which accounts for the slow variation that the sample mean absorbs. Labels that
    span `label_days` overlap, so the correlation time is at least half of that.
    """
    date_codes, dates = pd.factorize(day, sort=True)
    if len(dates) < MIN_DAYS:
        return TemporalVariation()
    period_of_date = np.arange(len(dates)) * min(len(dates), MAX_PERIODS) // len(dates)
    means, noise = _estimate_period_means(gain, unit, period_of_date[date_codes])
    scale = float(means.var(ddof=1))
    if scale <= (RELATIVE_TOLERANCE * np.abs(means).max()) ** 2:
        return TemporalVariation()

    min_correlation_days = max(label_days / 2, 1.0)
    correlation_days = np.geomspace(
        min_correlation_days, 2 * max(np.ptp(dates), min_correlation_days), CORRELATION_GRID_SIZE
    )
    kernels = _compute_period_kernels(dates, period_of_date, correlation_days)
    multiple, share, kernel_index = (
        axis.ravel() for axis in np.meshgrid(VARIANCE_MULTIPLES, PERSISTENT_SHARES, range(len(kernels)))
    )
    prior = np.append(np.ones(len(multiple)), len(multiple))
    multiple, share, kernel_index = (np.append(axis, 0) for axis in (multiple, share, kernel_index))
    persistent, independent = multiple * share, multiple * (1 - share) + 1e-9
    covariances = (
        noise / scale
        + persistent[:, None, None] * kernels[kernel_index]
        + independent[:, None, None] * np.eye(len(means))
    )
    log_likelihood = _compute_restricted_log_likelihood((means - means.mean()) / scale**0.5, covariances)
    posterior = prior * np.exp(log_likelihood - log_likelihood.max())
    if np.average(persistent > 0, weights=posterior) < MIN_POSTERIOR_PROBABILITY:
        return TemporalVariation()
    variance = float(np.quantile(persistent, POSTERIOR_QUANTILE, weights=posterior, method="inverted_cdf"))
    log_days = np.average(np.log(correlation_days)[kernel_index], weights=posterior * persistent)
    return TemporalVariation(scale * variance, float(np.exp(log_days)))


def _estimate_period_means(
    gain: np.ndarray, unit: np.ndarray, period: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each period, and the covariance matrix of their errors, clustered by `unit`."""
    row_counts = np.bincount(period)
    means = np.bincount(period, gain) / row_counts
    unit_codes = pd.factorize(unit, use_na_sentinel=False)[0]
    influence = csr_array(((gain - means[period]) / row_counts[period], (unit_codes, period)))
    covariance = (influence.T @ influence).toarray()
    return means, (1 - NOISE_SHRINKAGE) * covariance + NOISE_SHRINKAGE * np.diag(covariance.diagonal())


def _compute_period_kernels(
    dates: np.ndarray, period_of_date: np.ndarray, correlation_days: np.ndarray
) -> np.ndarray:
    """Return, per correlation time, the covariance of the period means of a unit-variance autoregression."""
    step = -(-len(dates) // MAX_KERNEL_DATES)
    dates, period_of_date = dates[::step], period_of_date[::step]
    weights = np.eye(period_of_date[-1] + 1)[period_of_date]
    weights /= weights.sum(axis=0)
    lags = np.abs(dates[:, None] - dates)
    return weights.T @ np.exp(-lags / correlation_days[:, None, None]) @ weights


def _compute_restricted_log_likelihood(values: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return the Gaussian log likelihood under each of `covariances`, with the mean integrated out."""
    columns = np.column_stack([np.ones(len(values)), values])
    products = columns.T @ np.linalg.solve(covariances, columns)
    precision = products[:, 0, 0]
    residual = products[:, 1, 1] - products[:, 0, 1] ** 2 / precision
    return -(np.linalg.slogdet(covariances).logabsdet + np.log(precision) + residual) / 2
