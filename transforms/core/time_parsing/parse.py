"""Time parsing with format detection. Ambiguous input is an error."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError
from featureproof.transforms.core.time_parsing.epochs import (
    COMPACT_DATE_PATTERN,
    NANOS_PER_UNIT,
    NUMBER_PATTERN,
    SHORT_DATE_PATTERN,
    infer_epoch_unit,
    parse_epoch_integers,
    parse_epoch_text,
)
from featureproof.transforms.core.time_parsing.infinity import clamp_times, parse_with_infinity
from featureproof.transforms.core.time_parsing.layouts import parse_date_layouts
from featureproof.transforms.core.time_parsing.parsed_times import (
    NULL_TIME,
    Column,
    ParsedTimes,
    build_uniform_times,
    match_pattern,
    raise_if_invalid,
)

TIME_FORMATS = ("day_first", "month_first", *NANOS_PER_UNIT, "excel")


def parse_times(values: pd.Series, location: str, format: str | None = None) -> ParsedTimes:
    """Parse a column of strings, numbers, dates or timestamps. Blank strings are null.

    `format` is `day_first`, `month_first`, `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `excel` or a
    strptime pattern. Without it, an ambiguous column raises an error prefixed by `location`.
    """
    try:
        column = pa.array(values.astype("str") if values.dtype == object else values)
        return parse_arrow_times(column, format)
    except pa.ArrowException:
        raise FeatureproofError(
            f"{location}: has dtype {values.dtype}, not times. Use a date or timestamp column."
        ) from None
    except InvalidValueError as error:
        message = error.format_message(column[error.row].as_py(), location.rpartition(".")[2])
        raise FeatureproofError(f"{location}: {message}") from None


def parse_arrow_times(values: Column, format: str | None = None) -> ParsedTimes:
    """Parse an Arrow column like `parse_times`, but raise `InvalidValueError` with the row index."""
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        timezone = getattr(values.type, "tz", None)
        microseconds = _to_microseconds(clamp_times(values).cast(pa.timestamp("us", timezone)))
        return build_uniform_times(
            microseconds, is_date_only=pa.types.is_date(values.type), has_timezone=timezone is not None
        )
    if times := parse_epoch_integers(values, format):
        return times
    return parse_with_infinity(values.cast(pa.large_string()), lambda text: _parse_finite(text, format))


def _parse_finite(text: Column, format: str | None) -> ParsedTimes:
    if text.null_count == len(text):
        return build_uniform_times(np.full(len(text), NULL_TIME), is_date_only=False, has_timezone=False)
    if format in (None, "day_first", "month_first") and (times := _parse_iso(text)):
        return times
    # Values repeat, especially dates, so each distinct string is parsed once.
    text = pc.utf8_trim_whitespace(text)
    distinct_strings = pc.unique(text).drop_null()
    distinct_strings = distinct_strings.filter(pc.not_equal(distinct_strings, ""))
    codes = pc.index_in(text, distinct_strings).fill_null(len(distinct_strings)).to_numpy()
    try:
        times = _parse_strings(distinct_strings, format)
    except InvalidValueError as error:
        raise InvalidValueError(str(error), int(np.argmax(codes == error.row))) from None
    return ParsedTimes(
        np.append(times.microseconds, NULL_TIME)[codes],
        np.append(times.is_date_only, False)[codes],
        np.append(times.has_timezone, False)[codes],
    )


def _to_microseconds(timestamps: Column) -> NDArray[np.int64]:
    return timestamps.to_numpy(zero_copy_only=False).view(np.int64)


def _parse_iso(text: Column) -> ParsedTimes | None:
    """Parse ISO 8601 strings with Arrow's cast. Return None unless all have an offset, or none has."""
    for timezone in (None, "UTC"):
        try:
            # Arrow fails slowly, so try a few values first.
            text[:16].cast(pa.timestamp("us", timezone))
            microseconds = _to_microseconds(text.cast(pa.timestamp("us", timezone)))
        except pa.ArrowInvalid:
            continue
        is_date_only = pc.binary_length(text).to_numpy(zero_copy_only=False) == len("2024-01-05")
        return build_uniform_times(microseconds, is_date_only=is_date_only, has_timezone=timezone is not None)
    return None


def _parse_strings(text: pa.Array, format: str | None) -> ParsedTimes:
    if format and "%" in format:
        return _parse_with_pattern(text, format)
    if format in NANOS_PER_UNIT or format == "excel":
        return parse_epoch_text(text, format)
    is_numeric = match_pattern(text, NUMBER_PATTERN)
    if is_numeric.any():
        is_compact = match_pattern(text, COMPACT_DATE_PATTERN)
        # Ten digits such as 2024010510 are an hour or a count of seconds, so they need a format.
        is_date = is_compact & ~match_pattern(text, r"^\d{10}(\.0)?$")
        if is_date[is_numeric].mean() >= 0.5:
            text = pc.utf8_rtrim(pc.replace_substring_regex(text, COMPACT_DATE_PATTERN, r"\1t\2"), "t")
        elif is_numeric.mean() >= 0.5:
            raise_if_invalid(
                ~is_numeric, "is not a number, as the other times in the column are. Correct it."
            )
            if match_pattern(text, SHORT_DATE_PATTERN).all():
                raise InvalidValueError(
                    "looks like a date with a two-digit year. If it is YYMMDD, set "
                    '`time_formats: {COLUMN: "%y%m%d"}` on the table; for YYYYMM, use "%Y%m".'
                )
            return parse_epoch_text(text, None if is_compact.all() else infer_epoch_unit(text))
    return parse_date_layouts(pc.utf8_lower(pc.replace_substring_regex(text, r"[\s\p{Zs}]+", " ")), format)


def _parse_with_pattern(text: pa.Array, pattern: str) -> ParsedTimes:
    try:
        times = pd.to_datetime(text.to_pandas(), format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InvalidValueError(f'cannot be read with "{pattern}" from `time_formats`: {error}') from None
    # pandas parses "now" and "today" as the current time, regardless of the pattern.
    is_invalid = times.isna().to_numpy() | match_pattern(text, "^(now|today)$")
    raise_if_invalid(is_invalid, f'does not match "{pattern}". Correct it, or the table\'s `time_formats`.')
    microseconds = times.dt.as_unit("us").astype("int64").to_numpy()
    return build_uniform_times(
        microseconds, is_date_only=not re.search("%[HIXc]", pattern), has_timezone="%z" in pattern.lower()
    )
