"""Mean, standard deviation, quantiles and a constancy test for float64 arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from featureproof.transforms.core.columns import Floats

RELATIVE_TOLERANCE = 16 * float(np.finfo(np.float64).eps)
"""The relative difference up to which two values are treated as equal."""


def drop_non_finite(values: Floats) -> Floats:
    """Return `values` without NaN and infinities."""
    return values[np.isfinite(values)]


def replace_infinite_with_null(values: Floats) -> Floats:
    """Return `values` with infinities replaced by NaN; the same array if there are none."""
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def is_constant(values: Floats) -> bool:
    """Return whether the finite `values` are empty, or equal within the relative tolerance."""
    if not len(values):
        return True
    low, high = values.min(), values.max()
    return bool(high - low <= RELATIVE_TOLERANCE * max(-low, high))


def compute_mean_and_std(values: Floats) -> tuple[float, float]:
    """Return the mean and population standard deviation of finite `values`, even if squares overflow."""
    scale = np.ldexp(1.0, np.frexp(np.abs(values).max())[1] - 1)  # a power of two divides exactly
    scaled = values / scale
    return float(scaled.mean() * scale), float(scaled.std() * scale)


def compute_quantiles(values: Floats, probabilities: ArrayLike, method: Any = "linear") -> Floats:
    """Return `np.quantile` in half the time: NumPy's sort uses SIMD, and its partition does not."""
    return np.quantile(np.sort(values), np.asarray(probabilities), method=method, overwrite_input=True)
