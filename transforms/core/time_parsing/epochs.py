"""Numeric time formats: Unix epoch values, Excel serial dates, and compact dates such as 20250301."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.errors import InvalidValueError
from featureproof.transforms.core.time_parsing.parsed_times import (
    NULL_TIME,
    Column,
    ParsedTimes,
    build_uniform_times,
    match_pattern,
    raise_if_invalid,
)

NANOS_PER_UNIT = {"epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
# 1990 to 2100. The ranges of different units do not overlap, so a value's magnitude determines its unit.
PLAUSIBLE_EPOCH_SECONDS = (631_152_000, 4_102_444_800)
EXCEL_DAYS_TO_1970 = 25_569
NUMBER_PATTERN = r"^-?\d+(\.\d+)?([eE]\+?\d+)?$"
# YYMMDD. As integers, the years 2000 to 2009 lose their leading zero.
SHORT_DATE_PATTERN = r"^\d\d?(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?$"
COMPACT_DATE_PATTERN = (
    r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))((?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?(?:\.0)?$"
)


def parse_epoch_integers(values: Column, format: str | None) -> ParsedTimes | None:
    """Parse integer epoch values without formatting them as strings. Return None if their unit is unclear."""
    if pa.types.is_large_string(values.type):
        if not all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in (values[:16], values)):
            return None
    elif not pa.types.is_integer(values.type):
        return None
    try:
        epoch_values = values.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    non_null = epoch_values.drop_null()
    unit = infer_epoch_unit(non_null) if len(non_null) else None
    may_be_compact_dates = (
        format is None and match_pattern(non_null[:16].cast(pa.string()), COMPACT_DATE_PATTERN).all()
    )
    if unit is None or format not in (None, unit) or may_be_compact_dates:
        return None
    nanos = pc.multiply(epoch_values, NANOS_PER_UNIT[unit])
    return build_uniform_times(
        pc.divide(nanos, 1000).fill_null(NULL_TIME).to_numpy(), is_date_only=False, has_timezone=True
    )


def infer_epoch_unit(epoch_values: Column) -> str | None:
    """Return the unit in which all `epoch_values` fall between 1990 and 2100, or None."""
    extremes = pc.min_max(epoch_values.cast(pa.float64(), safe=False)).as_py()
    for unit, nanos in NANOS_PER_UNIT.items():
        if all(
            PLAUSIBLE_EPOCH_SECONDS[0] <= value * nanos / 1e9 < PLAUSIBLE_EPOCH_SECONDS[1]
            for value in extremes.values()
        ):
            return unit
    return None


def parse_epoch_text(text: pa.Array, unit: str | None) -> ParsedTimes:
    """Parse numeric strings in `unit`, a key of `NANOS_PER_UNIT` or `excel`. A `unit` of None raises."""
    if unit is None:
        raise InvalidValueError(
            "is a number, and its time unit cannot be inferred. Write times as 2024-01-25 09:30, "
            "or set `time_formats: {COLUMN: epoch_s}` on the table (or epoch_ms, excel, or a pattern "
            'such as "%Y%m").'
        )
    raise_if_invalid(
        ~match_pattern(text, NUMBER_PATTERN), f"is not a number, as the format {unit} needs. Correct it."
    )
    epoch_values = text.cast(pa.float64()).to_numpy()
    seconds = (
        (epoch_values - EXCEL_DAYS_TO_1970) * 86_400
        if unit == "excel"
        else epoch_values * NANOS_PER_UNIT[unit] / 1e9
    )
    is_out_of_range = np.abs(seconds) >= (9e9 if unit == "epoch_ns" else 2.6e11)
    raise_if_invalid(is_out_of_range, f"is out of range as {unit}. Check the unit in `time_formats`.")
    if unit == "excel":
        millis = np.rint(seconds * 1000).astype(np.int64)
        return build_uniform_times(
            millis * 1000, is_date_only=bool((epoch_values % 1 == 0).all()), has_timezone=False
        )
    if unit == "epoch_ns" and pc.all(pc.ascii_is_decimal(text)).as_py():
        return build_uniform_times(
            text.cast(pa.int64()).to_numpy() // 1000, is_date_only=False, has_timezone=True
        )
    return build_uniform_times(
        np.rint(epoch_values * (NANOS_PER_UNIT[unit] / 1000)).astype(np.int64),
        is_date_only=False,
        has_timezone=True,
    )
