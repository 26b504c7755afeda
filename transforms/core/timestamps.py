"""Timestamps as int64 microseconds since the Unix epoch, and calendar arithmetic on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from featureproof.transforms.core.durations import DAY, Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.time_parsing.parse import parse_times
from featureproof.transforms.core.time_parsing.parsed_times import NEGATIVE_INFINITY, POSITIVE_INFINITY
from featureproof.transforms.core.timezones import get_transitions

Timestamps = NDArray[np.int64]

NULL_TIMESTAMP = np.iinfo(np.int64).min
MIN_TIMESTAMP = NULL_TIMESTAMP + 1
MAX_TIMESTAMP = np.iinfo(np.int64).max

# Columns hold `infinity` and `-infinity` as finite dates, which any zone moves by less than a day.
MIN_POSITIVE_INFINITY = POSITIVE_INFINITY - DAY
MAX_NEGATIVE_INFINITY = NEGATIVE_INFINITY + DAY

BUCKET_BITS = 36
"""2**36 microseconds are 19 hours. No time zone has two transitions within that interval."""
MAX_BUCKET_COUNT = 2**15
"""About 70 years. A wider range is mostly empty, and its transitions are not worth searching."""


@dataclass(frozen=True)
class TimestampBounds:
    """The earliest and latest timestamp that each source value can denote; `NULL_TIMESTAMP` for null.

    The bounds differ for a date without a time, and for an ambiguous local time. Event times use `start` and
    known-at times use `end`, so ambiguity never makes a row visible early.
    """

    start: Timestamps
    end: Timestamps


def parse_timestamps(values: pd.Series, timezone: str, location: str) -> TimestampBounds:
    """Parse timestamps, dates, numbers or strings. Naive values are in `timezone`; `location` prefixes
    errors.
    """
    if pd.api.types.is_datetime64_any_dtype(values.dtype) and not isinstance(values.dtype, pd.ArrowDtype):
        microseconds = to_microseconds(values)
        if getattr(values.dtype, "tz", None) is not None:
            return TimestampBounds(microseconds, microseconds)
        return TimestampBounds(
            from_local_time(microseconds, timezone), from_local_time(microseconds, timezone, "latest")
        )
    if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_date(values.dtype.pyarrow_dtype):
        microseconds = _to_int64(pa.array(values).cast(pa.timestamp("us")))
        return TimestampBounds(
            from_local_time(microseconds, timezone), _compute_end_of_day(microseconds, timezone)
        )
    if values.isna().all():
        return TimestampBounds(np.full(len(values), NULL_TIMESTAMP), np.full(len(values), NULL_TIMESTAMP))
    if pd.api.types.is_bool_dtype(values.dtype):
        raise FeatureproofError(
            f"{location}: holds true and false where times are needed. Name a time column."
        )
    parsed = parse_times(values if pd.api.types.is_numeric_dtype(values) else values.astype("str"), location)
    start = np.where(parsed.has_timezone, parsed.microseconds, from_local_time(parsed.microseconds, timezone))
    end = np.where(
        parsed.has_timezone, parsed.microseconds, from_local_time(parsed.microseconds, timezone, "latest")
    )
    return TimestampBounds(
        start, np.where(parsed.is_date_only, _compute_end_of_day(parsed.microseconds, timezone), end)
    )


def to_microseconds(times: pd.Series) -> Timestamps:
    """Return a datetime column as read-only microseconds, without a copy if that is already its unit."""
    array = times.array
    microseconds = np.ascontiguousarray((array if array.unit == "us" else array.as_unit("us")).asi8).view()
    microseconds.flags.writeable = False
    return microseconds


def parse_timestamp(value: object, timezone: str, location: str) -> int:
    """Return the earliest timestamp that `value` can denote."""
    return int(parse_timestamps(pd.Series([str(value)]), timezone, location).start[0])


def to_datetimes(timestamps: Timestamps, timezone: str) -> pd.Series:
    """Return `timestamps` as a datetime column in `timezone`, with null for the three sentinel values."""
    utc = pd.DatetimeIndex(
        np.where(is_finite_timestamp(timestamps), timestamps, NULL_TIMESTAMP).view("M8[us]"),
        tz="UTC",
        copy=False,
    )
    return pd.Series(utc.tz_convert(timezone), copy=False)


def to_datetime(timestamp: int, timezone: str) -> pd.Timestamp:
    """Return `timestamp` as a `pd.Timestamp` in `timezone`."""
    return pd.Timestamp(int(timestamp), unit="us", tz="UTC").tz_convert(timezone)


def is_finite_timestamp(timestamps: Timestamps) -> NDArray[np.bool_]:
    """Return whether each value is none of `NULL_TIMESTAMP`, `MIN_TIMESTAMP` and `MAX_TIMESTAMP`."""
    return (timestamps > MIN_TIMESTAMP) & (timestamps < MAX_TIMESTAMP)


def to_local_time(timestamps: Timestamps, timezone: str) -> Timestamps:
    """Convert UTC `timestamps` to naive local times in `timezone`."""
    if timezone == "UTC":
        return timestamps
    return _convert_by_bucket(
        timestamps, lambda values: values + get_transitions(timezone, values).get_offsets(values)
    )


def from_local_time(
    local_times: Timestamps,
    timezone: str,
    ambiguous: Literal["earliest", "latest"] = "earliest",
    *,
    clamp_gaps: bool = True,
) -> Timestamps:
    """Convert naive `local_times` in `timezone` to UTC. `ambiguous` selects an occurrence of a repeated time.

    A nonexistent time maps to the transition, or without `clamp_gaps` uses the offset before the transition.
    """
    if timezone == "UTC":
        return local_times
    latest = ambiguous == "latest"
    return _convert_by_bucket(
        local_times,
        lambda values: get_transitions(timezone, values).convert_to_utc(
            values, latest=latest, clamp_gaps=clamp_gaps
        ),
    )


def shift_timestamps(
    timestamps: Timestamps, duration: Duration, timezone: str, multiplier: int = 1
) -> Timestamps:
    """Add `multiplier * duration` to `timestamps`, counting days in `timezone`. Sentinels are unchanged."""
    if duration.microseconds == 0:
        return timestamps
    if len(timestamps) and not MIN_TIMESTAMP < timestamps.min() <= timestamps.max() < MAX_TIMESTAMP:
        is_finite = is_finite_timestamp(timestamps)
        shifted = timestamps.copy()
        shifted[is_finite] = shift_timestamps(timestamps[is_finite], duration, timezone, multiplier)
        return shifted
    if not duration.is_calendar:
        return timestamps + multiplier * duration.microseconds
    return from_local_time(to_local_time(timestamps, timezone) + multiplier * duration.microseconds, timezone)


def to_day_numbers(timestamps: Timestamps, timezone: str) -> NDArray[np.int64]:
    """Return the local date of each timestamp in `timezone`, as days since 1970-01-01."""
    return to_local_time(timestamps, timezone) // DAY


def _convert_by_bucket(times: Timestamps, convert: Callable[[Timestamps], Timestamps]) -> Timestamps:
    """Return `convert(times)`, using one offset for each time bucket that has no transition.

    Sentinel values are not converted.
    """
    if not len(times):
        return times
    low, high = times.min(), times.max()
    if low <= MIN_TIMESTAMP or high == MAX_TIMESTAMP:
        is_finite, converted = is_finite_timestamp(times), times.copy()
        converted[is_finite] = _convert_by_bucket(times[is_finite], convert)
        return converted
    first, last = low >> BUCKET_BITS, high >> BUCKET_BITS
    if len(times) < 1_000 or 2 * (last - first) > len(times) or last - first > MAX_BUCKET_COUNT:
        return convert(times)
    edges = np.arange(first, last + 2) << BUCKET_BITS
    offsets = convert(edges) - edges
    buckets = times >> BUCKET_BITS
    buckets -= first
    converted = offsets[buckets]
    converted += times
    near_transition = np.flatnonzero((offsets[1:] != offsets[:-1])[buckets])
    converted[near_transition] = convert(times[near_transition])
    return converted


def _compute_end_of_day(midnights: Timestamps, timezone: str) -> Timestamps:
    """Return the last microsecond, in UTC, of the day that starts at each of the local `midnights`."""
    is_present = midnights != NULL_TIMESTAMP
    return np.where(
        is_present, from_local_time(np.where(is_present, midnights + DAY, 0), timezone) - 1, NULL_TIMESTAMP
    )


def _to_int64(times: pa.Array | pa.ChunkedArray) -> Timestamps:
    return np.asarray(times.cast(pa.int64()).fill_null(NULL_TIMESTAMP))
