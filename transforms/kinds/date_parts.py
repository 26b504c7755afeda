"""The `date_parts` kind: calendar, time-of-day and holiday components of a timestamp."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import model_validator

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.durations import DAY, HOUR, SECOND
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.core.public_holidays import (
    describe_missing_subdivision,
    describe_missing_years,
    get_holiday_days,
    validate_region,
)
from featureproof.transforms.core.timestamps import (
    MAX_NEGATIVE_INFINITY,
    MIN_POSITIVE_INFINITY,
    NULL_TIMESTAMP,
    to_local_time,
)
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.engine.time_columns import get_timestamps

Integers = NDArray[np.int64]

Part = Literal[
    "minute",
    "hour",
    "weekday",
    "day",
    "day_of_year",
    "week",
    "month",
    "quarter",
    "year",
    "is_weekend",
    "is_month_start",
    "is_month_end",
    "is_holiday",
    "days_to_holiday",
    "days_since_holiday",
]
Cycle = Literal["hour", "weekday", "day", "day_of_year", "month"]


def _to_periods(days: Integers, unit: str) -> Integers:
    """Return the month (`unit="M"`) or year (`unit="Y"`) of each day number, counted from 1970."""
    return days.astype("M8[D]").astype(f"M8[{unit}]").astype(np.int64)


def _get_first_day(periods: Integers, unit: str) -> Integers:
    return periods.astype(f"M8[{unit}]").astype("M8[D]").astype(np.int64)


def _get_day_offset(days: Integers, unit: str) -> Integers:
    return days - _get_first_day(_to_periods(days, unit), unit)


def _get_period_fraction(days: Integers, unit: str) -> Floats:
    periods = _to_periods(days, unit)
    return _get_day_offset(days, unit) / (_get_first_day(periods + 1, unit) - _get_first_day(periods, unit))


def _get_weekday(days: Integers) -> Integers:
    return (days + 3) % 7  # 1 January 1970 was a Thursday


TIME_PARTS: dict[str, Callable[[Integers], Integers]] = {
    "minute": lambda local_times: local_times % HOUR // (60 * SECOND),
    "hour": lambda local_times: local_times % DAY // HOUR,
}
DATE_PARTS: dict[str, Callable[[Integers], np.ndarray]] = {
    "weekday": _get_weekday,
    "day": lambda days: _get_day_offset(days, "M") + 1,
    "day_of_year": lambda days: _get_day_offset(days, "Y") + 1,
    # ISO 8601: a week belongs to the year of its Thursday.
    "week": lambda days: _get_day_offset(days - _get_weekday(days) + 3, "Y") // 7 + 1,
    "month": lambda days: _to_periods(days, "M") % 12 + 1,
    "quarter": lambda days: _to_periods(days, "M") % 12 // 3 + 1,
    "year": lambda days: _to_periods(days, "Y") + 1970,
    "is_weekend": lambda days: _get_weekday(days) >= 5,
    "is_month_start": lambda days: _get_day_offset(days, "M") == 0,
    "is_month_end": lambda days: _get_day_offset(days + 1, "M") == 0,
}
CYCLE_FRACTIONS: dict[str, Callable[[Integers], Floats]] = {
    "weekday": lambda days: _get_weekday(days) / 7,
    "day": lambda days: _get_period_fraction(days, "M"),
    "day_of_year": lambda days: _get_period_fraction(days, "Y"),
    "month": lambda days: _to_periods(days, "M") % 12 / 12,
}
"""The elapsed fraction of each cycle on a day, in `[0, 1)`."""


class DateParts(Kind):
    """Calendar and time-of-day components of a timestamp, in the project's time zone.

    Outputs are `<name>_<part>`. `weekday` is 0 on Monday, `day` is the day of the month, `week` is the
    ISO week, and the weekend is Saturday and Sunday. A null or infinite time gives null in every column.
    """

    example: ClassVar[dict[str, Any]] = {"of": "as_of", "parts": ["weekday", "is_month_end"]}

    kind: Literal["date_parts"] = "date_parts"
    of: str
    """`as_of`, or a column of timestamps or dates."""
    parts: OneOrMore[Part] | None = None
    """By default `hour`, `weekday`, `day` and `month`, unless there is a `cyclic`; and with `holidays`,
    `is_holiday`."""
    cyclic: OneOrMore[Cycle] | None = None
    """Adds `<name>_<part>_sin` and `_cos`, so that 23:59 is close to 00:00 and December to January."""
    holidays: str | None = None
    """The region of the public holidays: an ISO 3166 country or subdivision, such as `US` or `GB-SCT`."""

    @model_validator(mode="after")
    def _validate_holidays(self) -> Self:
        if not self.holidays and (
            holiday_parts := [part for part in self._parts if part.endswith("holiday")]
        ):
            raise ValueError(f"`{holiday_parts[0]}` needs a country. Add one, such as `holidays: US`")
        return self

    @property
    def _parts(self) -> list[str]:
        if self.parts:
            return list(dict.fromkeys(self.parts))
        defaults = [] if self.cyclic else ["hour", "weekday", "day", "month"]
        return [*defaults, "is_holiday"] if self.holidays else defaults

    @property
    def _cycles(self) -> list[str]:
        return list(dict.fromkeys(self.cyclic or []))

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        if self.holidays:
            validate_region(self.holidays)
        return super().get_edges(graph)

    def outputs(self, name: str) -> list[str]:
        cyclic_parts = [f"{cycle}_{function}" for cycle in self._cycles for function in ("sin", "cos")]
        return [f"{name}_{part}" for part in [*self._parts, *cyclic_parts]]

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        local_times = self._get_local_times(scope)
        is_null = local_times == NULL_TIMESTAMP
        day_codes, distinct_days = pd.arrays.IntegerArray(local_times // DAY, is_null).factorize()
        days = distinct_days.to_numpy(np.int64)

        def broadcast_to_rows(day_values: np.ndarray) -> Floats:
            return np.append(day_values, np.nan).take(day_codes)

        columns = [
            TIME_PARTS[part](local_times)
            if part in TIME_PARTS
            else broadcast_to_rows(self._compute_date_part(part, days))
            for part in self._parts
        ]
        for cycle in self._cycles:
            columns += (
                _encode_cycle(local_times % DAY / DAY)
                if cycle == "hour"
                else map(broadcast_to_rows, _encode_cycle(CYCLE_FRACTIONS[cycle](days)))
            )
        values = np.array(columns, np.float64)
        values[:, np.flatnonzero(is_null)] = np.nan
        return pd.DataFrame(values.T, columns=self.outputs(name), copy=False)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        return describe_missing_subdivision(self.holidays) if self.holidays else []

    def get_row_notes(self, scope: Scope) -> list[str]:
        if not self.holidays:
            return []
        local_times = self._get_local_times(scope)
        years = np.unique(DATE_PARTS["year"](local_times[local_times != NULL_TIMESTAMP] // DAY))
        return describe_missing_years(self.holidays, years.tolist())

    def _get_local_times(self, scope: Scope) -> Integers:
        """Return each row's local time in microseconds; `NULL_TIMESTAMP` if it is null or infinite."""
        times = get_timestamps(scope, self.of)
        is_finite = (times > MAX_NEGATIVE_INFINITY) & (times < MIN_POSITIVE_INFINITY)
        return to_local_time(
            times if is_finite.all() else np.where(is_finite, times, NULL_TIMESTAMP), scope.graph.timezone
        )

    def _compute_date_part(self, part: str, days: Integers) -> np.ndarray:
        if part in DATE_PARTS:
            return DATE_PARTS[part](days)
        return _compute_holiday_part(part, days, self.holidays or "")


def _encode_cycle(fractions: Floats) -> list[Floats]:
    angles = 2 * np.pi * fractions
    return [np.sin(angles), np.cos(angles)]


def _compute_holiday_part(part: str, days: Integers, region: str) -> np.ndarray:
    years = {int(year) + 1970 + step for year in pd.unique(_to_periods(days, "Y")) for step in (-1, 0, 1)}
    holiday_days = np.concatenate([[-np.inf], get_holiday_days(region, years), [np.inf]])
    if part == "days_since_holiday":
        distance = days - holiday_days[np.searchsorted(holiday_days, days, side="right") - 1]
    else:
        distance = holiday_days[np.searchsorted(holiday_days, days)] - days
    # A holiday over a year away is loaded only if another row of the batch needs its year.
    return distance == 0 if part == "is_holiday" else np.where(distance <= 365, distance, np.nan)
