"""A mean with its standard error, p-value and confidence interval."""

import math
from dataclasses import dataclass, replace
from typing import Self

from scipy.special import stdtr, stdtrit

# With fewer clusters than these, a standard error is too imprecise for a decision.
MIN_UNITS = 20
MIN_DAYS = 4  # four weeks of weekly rows
MIN_DATES = 2
"""A `min_duration` of more than one day has passed only once this many `as_of` dates were served."""
# Relative to the mean, a standard error below this measures only floating-point rounding.
RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A mean per row, tested against Student's t with `degrees_of_freedom`.

    `skew` is the skewness of the mean. A sample that misses part of a long tail has a biased mean and too
    small a standard error, so the interval is widened on the tail's side by the first Cornish-Fisher term
    (Johnson 1978, "Modified t tests and confidence intervals for asymmetrical populations"). The other side
    is not narrowed.
    """

    mean: float
    standard_error: float
    degrees_of_freedom: float
    rows: int
    units: int
    days: int
    skew: float = 0.0

    @property
    def insufficient_data_reason(self) -> str | None:
        """Why there are too few clusters for a decision, or None."""
        if self.units < MIN_UNITS:
            return f"a verdict needs {MIN_UNITS} units, and there are {self.units}"
        if self.days < MIN_DAYS:
            return f"a verdict needs rows on {MIN_DAYS} different days, and they fall on {self.days}"
        return None

    @property
    def p_value(self) -> float:
        """The one-sided p-value for a mean above zero; 1.0 with too few clusters."""
        if self.insufficient_data_reason or self.degrees_of_freedom <= 0:
            return 1.0
        if self.standard_error == 0:
            return 0.0 if self.mean > 0 else 1.0
        tail_skew = max(-self.skew, 0.0)
        # Solves `_adjust_quantile(t, tail_skew) = mean / error` for t.
        t = self.mean / self.standard_error - tail_skew / 6
        if t > 0:
            t = 2 * t / (1 + math.sqrt(1 + 4 * tail_skew * t / 3))
        return float(stdtr(self.degrees_of_freedom, -t))

    def with_min_variance(self, variance: float) -> Self:
        """Return the estimate with a variance of at least `variance`. The added error is symmetric."""
        if variance <= self.standard_error**2:
            return self
        error = math.sqrt(variance)
        return replace(self, standard_error=error, skew=self.skew * (self.standard_error / error) ** 3)

    def compute_interval(self, alpha: float) -> tuple[float, float]:
        """Return bounds that each have the error rate `alpha`. They are infinite with a single cluster."""
        if self.degrees_of_freedom <= 0:
            return -math.inf, math.inf
        t = -float(stdtrit(self.degrees_of_freedom, alpha))
        return (
            self.mean - self.standard_error * _adjust_quantile(t, max(-self.skew, 0.0)),
            self.mean + self.standard_error * _adjust_quantile(t, max(self.skew, 0.0)),
        )


def _adjust_quantile(t: float, tail_skew: float) -> float:
    return t + tail_skew * (2 * t * t + 1) / 6
