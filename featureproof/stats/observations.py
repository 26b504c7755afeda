"""The inputs of a sequential test: decision rules, observations and guardrails."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

import numpy as np

from featureproof.stats.analysis_plan import TemporalVariation
from featureproof.transforms.core.errors import FeatureproofError

MAX_DAYS = 3660
# Cubes of totals must not overflow float64.
MAX_ABSOLUTE_VALUE = 1e60


@dataclass(frozen=True)
class DecisionRules:
    """`alpha` is the false-positive rate of the whole test; `share` is the treatment arm's share of units."""

    alpha: float = 0.05
    share: float = 0.5
    min_days: int = 7
    max_days: int = 28

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, Real) and 1e-9 <= self.alpha < 0.5):
            raise FeatureproofError(
                f"alpha is {self.alpha}. It is the chance of a false win: give a number from 1e-9 to "
                "below 0.5, such as 0.05."
            )
        if not (isinstance(self.share, Real) and 0 < self.share < 1):
            raise FeatureproofError(
                f"share is {self.share}. It is treatment's share of the units: give a number between "
                "0 and 1, such as 0.5."
            )
        if not 1 <= self.max_days <= MAX_DAYS:
            raise FeatureproofError(f"max_duration is {self.max_days} days. Give from 1 to {MAX_DAYS} days.")
        if self.min_days > self.max_days:
            raise FeatureproofError(
                f"min_duration ({self.min_days} days) is longer than max_duration ({self.max_days} days). "
                "Shorten the first or lengthen the second."
            )


@dataclass(frozen=True, eq=False)
class Observations:
    """Settled outcomes, as arrays with one entry per row.

    `unit` holds integer codes, and `day` the day of enrolment, counted from 0. Without `treated` the design
    is `shadow`, and `value` is the row's gain. With `denominator` the metric is the ratio of the two totals.
    `before` is the unit's covariate from before the test, NaN where it has none. `baseline` is the
    row's loss under the champion in `shadow`. `variation` is the allowance for variation over time.
    """

    unit: np.ndarray
    day: np.ndarray
    value: np.ndarray
    treated: np.ndarray | None = None
    denominator: np.ndarray | None = None
    before: np.ndarray | None = None
    better: Literal["higher", "lower"] = "higher"
    baseline: np.ndarray | None = None
    variation: TemporalVariation | None = None

    @property
    def sign(self) -> int:
        """1 where higher is better, -1 where lower is."""
        return 1 if self.better == "higher" else -1

    def take_first_days(self, day_count: int) -> Observations:
        """Return the rows of the first `day_count` days, sorted by day. Raises on invalid values."""
        day = np.asarray(self.day, dtype=np.int64)
        if day.min(initial=0) < 0:
            raise FeatureproofError(f"A row is on day {day.min()}. Count days of enrolment from 0.")
        indices = np.flatnonzero(day < day_count)
        indices = indices[
            np.argsort(day[indices].astype(np.int16), kind="stable")
        ]  # 16 bits get a radix sort

        def take_column(column: np.ndarray | None, dtype: type) -> np.ndarray | None:
            return None if column is None else np.asarray(column, dtype=dtype)[indices]

        rows = replace(
            self,
            unit=np.asarray(self.unit)[indices],
            day=day[indices],
            value=np.asarray(self.value, dtype=np.float64)[indices],
            treated=take_column(self.treated, bool),
            denominator=take_column(self.denominator, np.float64),
            before=take_column(self.before, np.float64),
            baseline=take_column(self.baseline, np.float64),
        )
        require_finite(rows.value, "the metric")
        if rows.before is not None:
            require_finite(rows.before[~np.isnan(rows.before)], "the covariate")
        if rows.denominator is not None:
            require_finite(rows.denominator, "the denominator")
            if (minimum := rows.denominator.min(initial=0)) < 0:
                raise FeatureproofError(f"The denominator holds {minimum:g}. It must be zero or more.")
        return rows


@dataclass(frozen=True)
class Guardrail:
    """A metric that may get worse by at most `tolerate`, as a share of its mean in the control arm."""

    name: str
    observations: Observations
    tolerate: float
    settled_days: int

    def __post_init__(self) -> None:
        if not 0 <= self.tolerate < np.inf:
            raise FeatureproofError(
                f'Guardrail "{self.name}": tolerate is {self.tolerate}. Give a share of the control mean '
                "that is zero or more, such as 0.01."
            )


def require_finite(values: np.ndarray, description: str) -> None:
    """Raise if `values` has a NaN, infinite or excessive value, which would silently falsify comparisons."""
    is_invalid = ~(np.abs(values) <= MAX_ABSOLUTE_VALUE)
    if is_invalid.any():
        raise FeatureproofError(
            f"Cannot average {description}: it holds {values[is_invalid][0]:g} ({is_invalid.sum():,} of "
            f"{len(values):,} rows are missing, infinite or too large). Correct those rows or leave them out."
        )
