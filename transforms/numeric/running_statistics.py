"""Running mean and standard deviation of a series, at the end of each period."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.descriptive_statistics import RELATIVE_TOLERANCE
from featureproof.transforms.core.timestamps import Timestamps
from featureproof.transforms.engine.scope import State

Periods = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class RunningStatistics:
    """The statistics of all values up to the end of each non-empty period, in ascending order."""

    periods: Periods
    counts: NDArray[np.int64]
    means: Floats
    deviations: Floats

    @classmethod
    def from_values(
        cls, values: Floats, times: Timestamps, periods: Periods, half_life: float = np.inf
    ) -> Self:
        """Accumulate finite `values`, whose weights halve every `half_life` microseconds.

        Each period is merged by Welford's update, in the pairwise form of
        Chan, Golub and LeVeque (1979).
        """
        order = np.lexsort((times, periods))
        values, times, periods = values[order], times[order], periods[order]
        starts = np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))
        distinct, sizes = periods[starts], np.diff(starts, append=len(periods))
        ends = times[starts + sizes - 1]
        weights = np.exp2((times - np.repeat(ends, sizes)) / half_life)
        totals = np.add.reduceat(weights, starts)
        # Measured from each period's minimum, so that equal values have a deviation of exactly 0.
        minimums = np.minimum.reduceat(values, starts)
        centres = minimums + np.add.reduceat(weights * (values - np.repeat(minimums, sizes)), starts) / totals
        squared_deviations = np.add.reduceat(weights * (values - np.repeat(centres, sizes)) ** 2, starts)
        decays = np.exp2(-np.diff(ends, prepend=ends[:1]) / half_life)

        means, variances = np.empty(len(distinct)), np.empty(len(distinct))
        weight = mean = squares = 0.0
        for index, (decay, total, centre, period_squares) in enumerate(
            np.stack([decays, totals, centres, squared_deviations], 1)
        ):
            past_weight, delta = weight * decay, centre - mean
            weight = past_weight + total
            mean = centre - delta * (past_weight / weight)
            squares = squares * decay + period_squares + delta * (past_weight * total / weight) * delta
            means[index], variances[index] = mean, squares / weight
        return cls(distinct, np.cumsum(sizes), means, np.sqrt(variances))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**{name: np.array(values) for name, values in state.items()})

    def to_state(self) -> State:
        return {name: values.tolist() for name, values in vars(self).items()}

    def compute_z_scores(self, values: Floats, periods: Periods, min_count: int) -> Floats:
        """Return z-scores against the earlier periods; NaN where those hold under `min_count` values."""
        if not len(self.periods):
            return np.full(len(values), np.nan)
        index = np.searchsorted(self.periods, periods) - 1
        differences, deviations = values - self.means[index], self.deviations[index]
        tolerances = RELATIVE_TOLERANCE * np.abs(self.means[index])
        scores = np.where(np.abs(differences) <= tolerances, 0, np.nan)
        np.divide(differences, deviations, out=scores, where=deviations > tolerances)
        return np.where(
            (index >= 0) & (self.counts[index] >= min_count) & np.isfinite(scores), scores, np.nan
        )
