"""Infinite timestamps and dates, mapped to finite values that every library and time zone can represent."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.durations import DAY, SECOND
from featureproof.transforms.core.time_parsing.parsed_times import (
    NEGATIVE_INFINITY,
    NULL_TIME,
    POSITIVE_INFINITY,
    Column,
    ParsedTimes,
)

MIN_MICROS, MAX_MICROS = NEGATIVE_INFINITY - DAY, POSITIVE_INFINITY + DAY - 1
"""The inclusive range of the years 1 to 9999."""

_MICROS_PER_UNIT = {"s": SECOND, "ms": 1000, "us": 1}
_INFINITY_LITERALS = [
    sign + word for sign in ("", "+", "-") for word in ("infinity", "Infinity", "INFINITY", "inf", "Inf")
]


def is_infinity(text: Column) -> Column:
    """Return whether each value of `text` is a literal such as `infinity` or `-infinity`; false for null."""
    return pc.is_in(text, pa.array(_INFINITY_LITERALS, text.type))


def parse_with_infinity(text: Column, parse_finite: Callable[[Column], ParsedTimes]) -> ParsedTimes:
    """Parse `text`. Infinite values are date-only, or timezone-aware, if all finite values are."""
    infinite = is_infinity(text)
    if not pc.any(infinite).as_py():
        return parse_finite(text)
    times = parse_finite(pc.if_else(infinite, pa.scalar(None, text.type), text))
    finite, mask = times.microseconds != NULL_TIME, np.asarray(infinite)
    negative = np.asarray(pc.starts_with(text, "-").fill_null(False))
    return ParsedTimes(
        np.where(mask, np.where(negative, NEGATIVE_INFINITY, POSITIVE_INFINITY), times.microseconds),
        np.where(mask, finite.any() and times.is_date_only[finite].all(), times.is_date_only),
        np.where(mask, finite.any() and times.has_timezone[finite].all(), times.has_timezone),
    )


def clamp_times(column: Column) -> Column:
    """Cast timestamps to microseconds, or dates to date32, clamped to the years 1 to 9999.

    Values outside that range become `NEGATIVE_INFINITY` or `POSITIVE_INFINITY`. DuckDB stores infinity as
    the extreme integer of each type, in Arrow and in Parquet.
    """
    if pa.types.is_date(column.type):
        result_type, column = pa.date32(), column.cast(pa.date32(), safe=False)
        integers, minimum, maximum = column.cast(pa.int32()), MIN_MICROS // DAY, MAX_MICROS // DAY
        limits = pa.array([NEGATIVE_INFINITY // DAY, POSITIVE_INFINITY // DAY], result_type)
    else:
        result_type, integers = pa.timestamp("us", column.type.tz), column.cast(pa.int64())
        if unit := _MICROS_PER_UNIT.get(column.type.unit):
            minimum, maximum = MIN_MICROS // unit, MAX_MICROS // unit
        else:
            minimum, maximum = -(2**63 - 2), 2**63 - 2
        limits = pa.array([NEGATIVE_INFINITY, POSITIVE_INFINITY], result_type)
    result = column.cast(result_type, safe=False)
    extremes = pc.min_max(integers).as_py()
    if extremes["min"] is None or minimum <= extremes["min"] <= extremes["max"] <= maximum:
        return result
    result = pc.if_else(pc.less(integers, minimum), limits[0], result)
    return pc.if_else(pc.greater(integers, maximum), limits[1], result)
