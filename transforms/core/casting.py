"""Casting rows, frames and option values to a column's type. A value's result never depends on its batch.

An unrepresentable value raises `InvalidValueError` with its row index; `cast_frame` adds the location.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.columns import BOOLEAN_VALUES, take_values
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.schema import (
    BOOLEAN_SPELLINGS,
    ColumnSchema,
    DataType,
    TableSchema,
    get_data_type,
)
from featureproof.transforms.core.time_parsing.layouts import DATE_ORDER_HINT
from featureproof.transforms.core.time_parsing.parse import parse_arrow_times
from featureproof.transforms.core.timestamps import (
    NULL_TIMESTAMP,
    Timestamps,
    from_local_time,
    to_datetimes,
    to_local_time,
)

type Scalar = str | bool | int | float | None

NUMERIC_TYPES = ("integer", "number", "float32")
TIME_TYPES = ("date", "timestamp")

_BOOLEAN_STRINGS = BOOLEAN_VALUES | {"on": 1.0, "1": 1.0, "1.0": 1.0, "off": 0.0, "0": 0.0, "0.0": 0.0}
_INTEGER = re.compile(r"([-+]?[0-9]{1,30})(\.0*)?")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
_DOT_GROUPED_INTEGER = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
_AMBIGUOUS_NUMBER = re.compile(r"[^0-9.,]*[1-9][0-9]{0,2}([.,])[0-9]{3}[^0-9.,]*")
_DECIMAL_COMMA = re.compile(r"(?<![0-9])0,|,([0-9]{1,2}|[0-9]{4,})[^0-9.,]*$|\.[0-9]{3},")
_NUMERIC_DATE = r"^[^0-9]*(?P<first>[0-9][0-9]?)[-/.](?P<second>[0-9][0-9]?)[-/.][0-9]"


@dataclass(frozen=True)
class Notation:
    """How the source table writes the values of one column."""

    project_timezone: str = "UTC"
    """The time zone of the resulting timestamps."""
    source_timezone: str = "UTC"
    """The time zone of timestamps that have none."""
    time_format: str | None = None
    decimal_mark: str | None = None
    null_marks: Collection[str] = ()
    """Values that are null in a column of any type."""
    null_strings: Collection[str] = ("",)
    """Strings that are null in a column of any type but text."""
    parse_numbers: Callable[[list[str], str | None], list[float]] | None = None
    """Parses formatted numbers such as "$1,200", with a decimal mark if one is known."""
    infer_from_source: Callable[[], Notation] | None = None
    """Returns this notation with the decimal mark or day/month order that the table's own values show."""
    is_single_export: bool = True
    """Whether the values share one notation, so that "13/02/2024" shows how to read "01/02/2024"."""


DEFAULT_NOTATION = Notation()


def cast_frame(
    frame: pd.DataFrame,
    schema: TableSchema,
    location: str,
    notations: Mapping[str, Notation] = MappingProxyType({}),
    keys: Collection[str] = (),
) -> pd.DataFrame:
    """Return `frame` with the columns of `schema` cast. `keys` are join keys; `location` prefixes errors."""
    cast_columns = {}
    for name, column in schema.items():
        if name not in frame:
            continue
        values, cast = frame[name], cast_key if name in keys else cast_column
        try:
            if (result := cast(values, column, notations.get(name, DEFAULT_NOTATION))) is not values:
                cast_columns[name] = result
        except InvalidValueError as error:
            message = error.format_message(values.iloc[error.row], name)
            raise FeatureproofError(f"{location}.{name}, row {error.row + 1:,}: {message}") from None
    return replace_columns(frame, cast_columns)


def replace_columns(frame: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Return `frame` with `columns` replaced; `frame` itself if there are none."""
    result = frame.copy(deep=False) if columns else frame
    for name, values in columns.items():
        result[name] = values
    return result


def cast_column(values: pd.Series, column: ColumnSchema, notation: Notation = DEFAULT_NOTATION) -> pd.Series:
    """Return `values` in the type of `column`; the same object if nothing changes.

    `values` has a default index. An integer column that receives a fraction becomes float64.
    """
    source_type = get_data_type(values.dtype)
    if column.type in TIME_TYPES:
        return _cast_times(values, column.type, notation)
    if source_type == column.type:
        return _mask_null_marks(values, notation)
    if source_type in NUMERIC_TYPES and column.type in NUMERIC_TYPES:
        return _mask_null_marks(_convert_numbers(values, column.type), notation)
    if source_type is None and values.dtype != object and values.notna().any():
        raise InvalidValueError(
            f"is nested or binary, but the column's type is {column.type}.", values.notna().argmax()
        )
    if source_type in TIME_TYPES or source_type is None:
        values = to_key_text(values)
    elif source_type == "float32":
        values = _convert_numbers(values, "number")
    codes, distinct_values = pd.factorize(values)
    try:
        return take_values(cast_values(distinct_values.tolist(), column, notation), codes)
    except InvalidValueError as error:
        raise InvalidValueError(str(error), int(np.argmax(codes == error.row))) from None


def cast_values(
    values: Sequence[Scalar], column: ColumnSchema, notation: Notation = DEFAULT_NOTATION
) -> pd.Series:
    """Return JSON or YAML scalars, of any mix of Python types, as a Series in the type of `column`."""
    if column.type in TIME_TYPES:
        return _cast_times(cast_values(values, ColumnSchema("text")), column.type, notation)
    if column.type == "text":
        texts = pd.Series([_format_text(value, column) for value in values], dtype="str")
        return _mask_null_marks(texts, notation)
    null_words = {*notation.null_strings, *notation.null_marks}
    stripped = [value.strip() if isinstance(value, str) else value for value in values]
    stripped = [None if value in null_words else value for value in stripped]
    if column.type == "boolean":
        flags = [_parse_boolean(value, row, notation) for row, value in enumerate(stripped)]
        return pd.Series(flags, dtype="boolean" if None in flags else bool)
    return _mask_null_marks(_build_numbers(_parse_numbers(stripped, notation), column.type), notation)


def cast_key(values: pd.Series, column: ColumnSchema, notation: Notation = DEFAULT_NOTATION) -> pd.Series:
    """`cast_column` for a join key. In a numeric key, "guest" and "007" are valid keys that match no row."""
    if column.type not in NUMERIC_TYPES:
        return cast_column(values, column, notation)
    with suppress(InvalidValueError):
        result = cast_column(values, column)
        if result is values or column.type != "integer" or to_key_text(result).equals(to_key_text(values)):
            return _mask_null_marks(result, notation)
    return _mask_null_marks(values, notation)


def raise_if_rounded_key(values: pd.Series) -> None:
    """Raise `InvalidValueError` for a float key in the range where its dtype cannot hold every integer."""
    if values.dtype not in (np.float32, np.float64):
        return
    is_rounded = np.abs(values.to_numpy()) >= (2**24 if values.dtype == np.float32 else 2**53)
    if is_rounded.any():
        raise InvalidValueError(
            "is a float too large to be exact, so it may have been rounded to another key. "
            "Give it as an integer (in pandas, with the dtype Int64) or as text.",
            int(is_rounded.argmax()),
        )


def to_option_keys(option: Scalar, values: pd.Series) -> list[str]:
    """Return the `to_key_text` spellings that equal `option` once it is cast to the type of `values`.

    The result is empty if that type cannot represent `option`.
    """
    data_type = get_data_type(values.dtype) or "text"
    if data_type == "text" and isinstance(option, bool):
        return [spelling for spelling in BOOLEAN_SPELLINGS if spelling.lower() == str(option).lower()]
    if data_type in NUMERIC_TYPES and isinstance(option, str) and re.match("0[0-9]", option):
        return []  # a leading zero marks a code, such as "007"
    timezone = getattr(values.dtype, "tz", None)
    notation = Notation(source_timezone=str(timezone)) if timezone else DEFAULT_NOTATION
    try:
        result = cast_values([option], ColumnSchema(data_type), notation)
    except InvalidValueError:
        return []
    if data_type == "timestamp" and timezone is None:
        result = result.dt.tz_localize(None)
    return to_key_text(result).dropna().tolist()


def _format_text(value: Scalar, column: ColumnSchema) -> str | None:
    if isinstance(value, str):
        return normalize("NFC", value)
    if isinstance(value, bool):
        word = str(value).lower()
        return next((spelling for spelling in column.boolean_spellings if spelling.lower() == word), word)
    if isinstance(value, float):
        return to_key_text(pd.Series([value]))[0]
    return None if value is None else str(value)


def _parse_boolean(value: Scalar, row: int, notation: Notation) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    if (flag := _BOOLEAN_STRINGS.get(str(value).lower())) is not None:
        return bool(flag)
    if value in _get_numeric_marks(notation):
        return None
    raise InvalidValueError(
        "is not a boolean, which is the column's type. Use true/false, yes/no, 1/0 or null.", row
    )


def _parse_numbers(values: list[Scalar], notation: Notation) -> list[Any]:
    numbers: list[Any] = list(values)
    formatted: dict[int, str] = {}
    decimal_mark = notation.decimal_mark or _resolve_decimal_mark(values, notation)
    for row, value in enumerate(values):
        if not isinstance(value, str):
            continue
        if integer := _INTEGER.fullmatch(value):
            numbers[row] = int(integer[1])
        else:
            numbers[row] = float(value) if _FLOAT.fullmatch(value) else BOOLEAN_VALUES.get(value.lower())
        if numbers[row] is None or (decimal_mark == "," and _DOT_GROUPED_INTEGER.fullmatch(value)):
            formatted[row] = value
    if not formatted:
        return numbers
    rows = list(formatted)
    if notation.parse_numbers is None:
        raise InvalidValueError("is not a number.", rows[0])
    try:
        for row, number in zip(
            rows, notation.parse_numbers(list(formatted.values()), decimal_mark), strict=True
        ):
            numbers[row] = number
    except InvalidValueError as error:
        raise InvalidValueError(str(error), rows[error.row]) from None
    return numbers


def _resolve_decimal_mark(values: list[Scalar], notation: Notation) -> str | None:
    """Return the source's decimal mark if `values` need one. Raise if other values would have to decide."""
    texts = {row: value for row, value in enumerate(values) if isinstance(value, str)}
    separators = {
        row: match[1] for row, text in texts.items() if (match := _AMBIGUOUS_NUMBER.fullmatch(text))
    }
    if not separators:
        return None
    if notation.infer_from_source and (decimal_mark := notation.infer_from_source().decimal_mark):
        return decimal_mark
    # Alone, 1.234 has a decimal point. Beside 1,5 that is in doubt.
    has_decimal_comma = any(map(_DECIMAL_COMMA.search, texts.values()))
    for row, separator in () if notation.is_single_export else separators.items():
        if separator == "," or has_decimal_comma:
            raise InvalidValueError(
                "is ambiguous: its separator could be a decimal mark or a thousands separator. "
                'Send a number, or set `decimal: "."` or `decimal: ","` on the table.',
                row,
            )
    return None


def _build_numbers(numbers: list[Any], data_type: DataType) -> pd.Series:
    if data_type == "integer" and all(number is None or _is_int64(number) for number in numbers):
        integers = [None if number is None else int(number) for number in numbers]
        return pd.Series(integers, dtype="Int64" if None in integers else np.int64)
    for row, number in enumerate(numbers):
        if isinstance(number, int) and abs(number) > (2**53 if data_type == "integer" else 10**308):
            raise InvalidValueError(
                "cannot be stored exactly: it exceeds 64 bits, or its column has a fraction.", row
            )
    floats = pd.Series(np.array(numbers, np.float64), copy=False)
    return _convert_numbers(floats, data_type) if data_type == "float32" else floats


def _is_int64(number: float) -> bool:
    return -(2**63) <= number < 2**63 and number == int(number)


def _convert_numbers(values: pd.Series, data_type: DataType) -> pd.Series:
    if values.dtype == np.float32 and data_type == "number":
        # The shortest decimal representation maps float32(0.1) to 0.1, and not to 0.10000000149.
        return pd.Series(pa.array(values.to_numpy()).cast(pa.string()).cast(pa.float64()).to_numpy())
    floats = values.to_numpy(np.float64, na_value=np.nan)
    if data_type == "float32":
        with np.errstate(over="ignore"):
            return pd.Series(floats.astype(np.float32), copy=False)
    is_null = np.isnan(floats)
    if data_type == "integer" and (is_null | ((np.floor(floats) == floats) & (abs(floats) < 2**63))).all():
        return pd.Series(pd.arrays.IntegerArray(np.where(is_null, 0, floats).astype(np.int64), is_null))
    return pd.Series(floats)


def _get_numeric_marks(notation: Notation) -> list[float]:
    marks = (mark for mark in notation.null_marks if _FLOAT.fullmatch(mark))
    return [int(match[1]) if (match := _INTEGER.fullmatch(mark)) else float(mark) for mark in marks]


def _mask_null_marks(values: pd.Series, notation: Notation) -> pd.Series:
    if not notation.null_marks or values.dtype.kind == "b":
        return values
    if get_data_type(values.dtype) == "text":
        return _mask_values(values, notation.null_marks)
    marks = _get_numeric_marks(notation)
    if values.dtype.kind == "i":
        return _mask_values(values, np.array([int(mark) for mark in marks if _is_int64(mark)], np.int64))
    return _mask_values(values, np.array(marks, np.float32 if values.dtype == np.float32 else np.float64))


def _mask_values(values: pd.Series, null_values: Collection[Any]) -> pd.Series:
    is_null = values.isin(null_values).to_numpy(bool)
    return take_values(values, np.where(is_null, -1, np.arange(len(values)))) if is_null.any() else values


def _cast_times(values: pd.Series, data_type: DataType, notation: Notation) -> pd.Series:
    if data_type == "date":
        if get_data_type(values.dtype) == "date":
            return values
        local_times = to_local_time(_parse_timestamps(values, notation), notation.source_timezone)
        days = pa.array(
            (local_times // DAY).astype(np.int32), pa.date32(), mask=local_times == NULL_TIMESTAMP
        )
        return pd.Series(pd.arrays.ArrowExtensionArray(days))
    if isinstance(values.dtype, pd.DatetimeTZDtype) and str(values.dtype.tz) == notation.project_timezone:
        return values
    return to_datetimes(_parse_timestamps(values, notation), notation.project_timezone)


def _parse_timestamps(values: pd.Series, notation: Notation) -> Timestamps:
    if get_data_type(values.dtype) in TIME_TYPES:
        return _localize_times(pa.array(values), None, notation.source_timezone)
    texts = pa.array(to_key_text(values))
    is_null = pc.is_in(texts, pa.array([*notation.null_strings, *notation.null_marks], texts.type))
    texts = pc.if_else(is_null, None, texts) if pc.any(is_null).as_py() else texts
    time_format = notation.time_format or _resolve_date_order(texts, notation)
    try:
        return _localize_times(texts, time_format, notation.source_timezone)
    except InvalidValueError:
        if time_format is None:
            raise
    # ISO 8601 is accepted in addition to the table's `time_formats` entry. Null is the minimum int64.
    is_iso = pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d")
    return np.maximum(
        _localize_times(pc.if_else(is_iso, texts, None), None, notation.source_timezone),
        _localize_times(pc.if_else(is_iso, None, texts), time_format, notation.source_timezone),
    )


def _resolve_date_order(texts: pa.Array, notation: Notation) -> str | None:
    """Return the source's day/month order if `texts` need one. Raise if other values would have to decide."""
    dates = pc.extract_regex(texts, _NUMERIC_DATE)
    if dates.null_count == len(dates):
        return None
    if notation.infer_from_source and (order := notation.infer_from_source().time_format):
        return order
    first, second = (pc.struct_field(dates, name).cast(pa.int64()) for name in ("first", "second"))
    is_ambiguous = pc.and_(pc.less_equal(pc.max_element_wise(first, second), 12), pc.not_equal(first, second))
    if not notation.is_single_export and pc.any(is_ambiguous).as_py():
        raise InvalidValueError(
            f"is ambiguous: the day/month order cannot be inferred. {DATE_ORDER_HINT}",
            pc.index(is_ambiguous, True).as_py(),
        )
    return None


def _localize_times(values: pa.Array, time_format: str | None, timezone: str) -> Timestamps:
    if values.null_count == len(values):
        return np.full(len(values), NULL_TIMESTAMP)
    times = parse_arrow_times(values, time_format)
    return np.where(times.has_timezone, times.microseconds, from_local_time(times.microseconds, timezone))
