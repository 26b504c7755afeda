"""The `running_scale` kind: a z-score against running statistics."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.timestamps import to_local_time
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.numeric.running_statistics import Periods, RunningStatistics


class RunningScale(Kind):
    """A z-score against the earlier training rows, which adapts to a drifting column.

    The saved state is the running mean and population standard deviation after each period, and training
    and serving both read it. After the last training row it is constant until the next refit. While all
    earlier values are equal up to rounding, that value scores 0 and any other is null.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "row.price", "half_life": "30d"}

    kind: Literal["running_scale"] = "running_scale"
    of: str
    """A column of numbers."""
    half_life: Duration | None = None
    """An earlier row's weight halves over this span. Without it, all earlier rows have equal weight."""
    every: Duration = Duration("1h")
    """How often the statistics are updated. A row uses the periods before its own."""
    min_rows: int = Field(default=2, ge=2)
    """Gives null until this many values have been seen."""

    @model_validator(mode="after")
    def _validate_durations(self) -> Self:
        for option, duration in {"half_life": self.half_life, "every": self.every}.items():
            if duration and not duration.microseconds:
                raise ValueError(f"has `{option}: {duration}`. Write a span above zero")
        return self

    def fit(self, scope: Scope, label: Floats) -> State:
        values = scope.numbers(self.of)
        is_finite, half_life = np.isfinite(values), self.half_life.microseconds if self.half_life else np.inf
        return RunningStatistics.from_values(
            values[is_finite], scope.as_of[is_finite], self._get_periods(scope)[is_finite], half_life
        ).to_state()

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        statistics = scope.prepared(name, lambda: RunningStatistics.from_state(state))
        scores = statistics.compute_z_scores(scope.numbers(self.of), self._get_periods(scope), self.min_rows)
        return pd.DataFrame({name: scores}, copy=False)

    def _get_periods(self, scope: Scope) -> Periods:
        timestamps = (
            to_local_time(scope.as_of, scope.graph.timezone) if self.every.is_calendar else scope.as_of
        )
        return timestamps // self.every.microseconds
