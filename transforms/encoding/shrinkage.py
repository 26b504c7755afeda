"""Shrinkage of a category's mean label toward its parent's, decreasing with its label count.

Micci-Barreca, "A preprocessing scheme for high-cardinality categorical attributes in classification and
prediction problems", SIGKDD Explorations 3, 2001.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from featureproof.transforms.core.columns import Floats

Smoothing = float | Literal["auto"]


@dataclass(frozen=True)
class LabelStatistics:
    """Label count, sum and (for `auto` smoothing) sum of squared deviations, per node or row."""

    count: np.ndarray
    total: Floats
    spread: Floats | None

    @property
    def mean(self) -> Floats:
        """NaN where there are no labels."""
        return _divide_or_default(self.total, self.count, np.nan)

    @property
    def variance(self) -> Floats:
        return (
            np.zeros(len(self.count))
            if self.spread is None
            else _divide_or_default(self.spread, self.count, 0.0)
        )


def shrink_mean(
    statistics: LabelStatistics, prior: Floats, smoothing: Smoothing, overall: LabelStatistics
) -> Floats:
    """Return `(sum + smoothing * prior) / (n + smoothing)`, or exactly `prior` where `n` is 0.

    `auto` weighs the prior by the category's variance over that of all labels, as scikit-learn does.
    """
    weight = (
        _divide_or_default(statistics.variance, overall.variance, 0.0) if smoothing == "auto" else smoothing
    )
    with np.errstate(invalid="ignore"):
        return np.where(
            statistics.count > 0, (statistics.total + weight * prior) / (statistics.count + weight), prior
        )


def _divide_or_default(numerator: Floats, denominator: np.ndarray, default: float) -> Floats:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), default), where=denominator > 0)
