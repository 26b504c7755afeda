"""Numerically stable Box-Cox and Yeo-Johnson transforms.

The textbook form, `(x ** lambda - 1) / lambda`, overflows or rounds to a constant on values that are far
from zero and close together, such as calendar years. Here `x` is first divided by its geometric mean,
which changes the result only by a shift and a factor, and standardising removes both.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from featureproof.transforms.core.columns import Floats

MAX_EXPONENT = 300.0
"""`exp(MAX_EXPONENT) ** 2` does not overflow float64."""
BIN_COUNT = 4096


def compute_signed_log1p(values: Floats) -> Floats:
    return np.copysign(np.log1p(np.abs(values)), values)


@dataclass(frozen=True)
class PowerCurve:
    """An increasing function of `log(x)` for Box-Cox, or of the signed `log1p(x)` for Yeo-Johnson."""

    two_sided: bool
    """Whether it is Yeo-Johnson, which uses the exponent `2 - power` for negative values."""
    power: float
    pivot: float
    """The logarithm at which the curve crosses zero."""

    @classmethod
    def fit(cls, logs: Floats, two_sided: bool) -> Self:
        """Return the curve that makes `logs`, which must not be constant, most nearly normal.

        It maximises the profile likelihood of Box and Cox (1964) or Yeo and Johnson (2000).
        """
        from scipy.optimize import minimize_scalar

        low, high, mean = float(logs.min()), float(logs.max()), float(logs.mean())
        pivot = 0.0 if two_sided and low < 0 < high else mean

        points, weights = _summarize_by_bin(logs, low, high)

        def compute_loss(power: float) -> float:
            values = cls(two_sided, power, pivot).transform(points)
            variance = (weights * (values - (weights * values).sum()) ** 2).sum()
            return np.log(variance) / 2 - power * (mean - pivot)

        # Beyond these, the largest or the smallest value would overflow.
        epsilon = (high - low) * 1e-9
        min_power = 2 * (two_sided and low < 0) - MAX_EXPONENT / max(pivot - low, epsilon)
        max_power = 2 * (two_sided and high <= 0) + MAX_EXPONENT / max(high - pivot, epsilon)
        result = minimize_scalar(compute_loss, bounds=sorted([min_power, max_power]), options={"xatol": 1e-9})
        return cls(two_sided, float(result.x), pivot)

    def transform(self, logs: Floats) -> Floats:
        if self.two_sided and self.pivot < 0:
            return -PowerCurve(True, 2 - self.power, -self.pivot).transform(-logs)
        values = _apply_box_cox(logs - self.pivot, self.power)
        if self.two_sided and (is_negative := logs < 0).any():
            slope = np.exp(min(-self.power * self.pivot, MAX_EXPONENT))
            at_zero = _apply_box_cox(np.array([-self.pivot]), self.power)
            values[is_negative] = at_zero - slope * _apply_box_cox(-logs[is_negative], 2 - self.power)
        return values


def _summarize_by_bin(logs: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """Return weighted points that approximate `logs`: two per bin, matching its mean and variance."""
    positions = (logs - low) / (high - low) * BIN_COUNT
    bins = positions.astype(np.intp)
    positions -= bins
    counts = np.bincount(bins)
    nonempty_bins = np.flatnonzero(counts)
    mean, square = (
        np.bincount(bins, terms)[nonempty_bins] / counts[nonempty_bins] for terms in (positions, positions**2)
    )
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    points = np.concatenate([nonempty_bins + mean - spread, nonempty_bins + mean + spread])
    return low + points * ((high - low) / BIN_COUNT), np.tile(counts[nonempty_bins] / (2 * len(logs)), 2)


def _apply_box_cox(logs: Floats, power: float) -> Floats:
    return np.expm1(np.minimum(power * logs, MAX_EXPONENT)) / power if power else logs
