"""The `elapsed` kind: the time between a timestamp and `as_of`."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.durations import DAY, HOUR, SECOND
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.timestamps import NULL_TIMESTAMP
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.engine.time_columns import get_timestamps

MICROSECONDS_PER_UNIT = {
    "seconds": SECOND,
    "minutes": 60 * SECOND,
    "hours": HOUR,
    "days": DAY,
    "weeks": 7 * DAY,
    "years": 365.25 * DAY,
}


class Elapsed(Kind):
    """`as_of` minus a timestamp, in fractional units: negative for a future time, and null for a null.

    A date without a time means the start of its day.
    `infinity` counts as 9999-12-31 and `-infinity` as 0001-01-02.
    """

    example: ClassVar[dict[str, Any]] = {"of": "customers.signed_up_at"}

    kind: Literal["elapsed"] = "elapsed"
    of: str
    """A column of timestamps or dates."""
    unit: Literal["seconds", "minutes", "hours", "days", "weeks", "years"] = "days"
    """A day is 24 hours here, as in a window's `since_last`, and a year is 365.25 days."""

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        if self.of == "as_of":
            raise FeatureproofError(
                "the time from `as_of` to itself is always 0. Name a time column, such as `table.created_at`."
            )
        return super().get_edges(graph)

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        timestamps = get_timestamps(scope, self.of)
        elapsed = np.subtract(scope.as_of, timestamps, out=np.empty(len(timestamps)))
        elapsed /= MICROSECONDS_PER_UNIT[self.unit]
        elapsed[np.flatnonzero(timestamps == NULL_TIMESTAMP)] = np.nan
        return pd.DataFrame({name: elapsed}, copy=False)
