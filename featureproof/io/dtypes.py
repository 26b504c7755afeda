"""Conversion of Arrow and pandas columns to the canonical dtypes that all readers return."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.decimals import convert_decimals
from featureproof.io.file_batch import TEXT, Column
from featureproof.io.normalization import normalize_text
from featureproof.transforms.core.sparse import to_dense
from featureproof.transforms.core.time_parsing.infinity import MAX_MICROS, MIN_MICROS, clamp_times
from featureproof.transforms.core.time_parsing.parsed_times import NULL_TIME

STR = pd.StringDtype("pyarrow", na_value=np.nan)
DATE = pd.ArrowDtype(pa.date32())
_CANONICAL_DTYPES = frozenset(
    [
        STR,
        DATE,
        pd.Int64Dtype(),
        pd.BooleanDtype(),
        *map(np.dtype, ["int64", "float32", "float64", "bool", "datetime64[us]"]),
    ]
)


def is_canonical_dtype(dtype: Any) -> bool:
    """Return whether the pandas `dtype` is one that the readers return."""
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories.dtype == STR
    return dtype.unit == "us" if isinstance(dtype, pd.DatetimeTZDtype) else dtype in _CANONICAL_DTYPES


def to_canonical_arrow(column: Column, *, is_key: bool = False) -> Column:
    """Cast `column` to the canonical Arrow type of its type family.

    Integers stay exact, and so do all decimals with `is_key`. float32 stays float32, because SQL compares it
    with a literal in that precision. Durations become seconds.
    """
    column_type = column.type
    if pa.types.is_dictionary(column_type):
        is_text = pa.types.is_string(column_type.value_type) or pa.types.is_large_string(
            column_type.value_type
        )
        return column if is_text else to_canonical_arrow(column.cast(column_type.value_type), is_key=is_key)
    if pa.types.is_integer(column_type):
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            return column.cast(TEXT)
    if pa.types.is_decimal(column_type):
        return convert_decimals(column, is_key=is_key)
    if pa.types.is_floating(column_type):
        return column.cast(pa.float32()) if column_type == pa.float16() else column
    if pa.types.is_timestamp(column_type) or pa.types.is_date(column_type):
        return clamp_times(column)
    if pa.types.is_duration(column_type):
        return pc.divide(
            column.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False), 1e6
        )
    if column_type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], TEXT)
    if pa.types.is_nested(column_type) or pa.types.is_boolean(column_type) or pa.types.is_null(column_type):
        return column
    try:
        return column.cast(TEXT)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        values = column.to_pylist()
        if not all(isinstance(value, bytes | None) for value in values):
            return column
        return pa.array([None if value is None else _decode_bytes(value) for value in values], TEXT)


def _decode_bytes(value: bytes) -> str:
    """Decode `value` as UTF-8, or return PostgreSQL's hexadecimal notation if it is not valid UTF-8."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return rf"\x{value.hex()}"


def to_pandas(column: Column) -> Any:
    """Convert a canonical Arrow column to a pandas array, with NFC text and nullable dtypes where needed."""
    column = normalize_text(column)
    column_type = column.type
    if pa.types.is_null(column_type):
        return np.full(len(column), np.nan)
    if column_type == TEXT:
        return STR.__from_arrow__(column)
    if column.null_count and column_type in (pa.int64(), pa.bool_()):
        return (pd.Int64Dtype() if column_type == pa.int64() else pd.BooleanDtype()).__from_arrow__(column)
    if column_type in (pa.int64(), pa.float32(), pa.float64(), pa.bool_(), pa.timestamp("us")):
        return np.require(column.to_numpy(zero_copy_only=False), requirements="W")
    if pa.types.is_timestamp(column_type) or pa.types.is_dictionary(column_type):
        return column.to_pandas().array.copy()
    return pd.arrays.ArrowExtensionArray(column)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert a table of canonical Arrow columns to a DataFrame."""
    columns = {name: to_pandas(table[name]) for name in table.column_names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)


def is_canonical(values: pd.Series) -> bool:
    """Return whether `values` has a canonical dtype, NFC text, and times within the years 1-9999."""
    dtype = values.dtype
    if not is_canonical_dtype(dtype):
        return False
    if dtype == STR or isinstance(dtype, pd.CategoricalDtype):
        text = pa.array(getattr(dtype, "categories", values).array)
        return normalize_text(text) is text
    if dtype == DATE:
        dates = pa.array(values.array)
        return clamp_times(dates).equals(dates)
    if dtype.kind == "M":
        timestamps = values.array.asi8
        return not ((timestamps > MAX_MICROS) | ((timestamps < MIN_MICROS) & (timestamps != NULL_TIME))).any()
    return True


def to_canonical_series(values: pd.Series, *, is_key: bool = False) -> Any:
    """Return a user's `values` as an array with a canonical dtype. Objects of mixed types become text."""
    values = to_dense(values)
    if isinstance(getattr(values.dtype, "categories", values).dtype, pd.PeriodDtype | pd.IntervalDtype):
        # Arrow would return the storage representation, such as a period's ordinal.
        return values.astype(STR).array
    if values.dtype == object and pd.api.types.infer_dtype(values) in ("date", "datetime", "mixed"):
        # Arrow would give every value the type and timezone of the first.
        value_types = {(type(value), getattr(value, "tzinfo", None) is None) for value in values.dropna()}
        if len(value_types) > 1:
            return _convert_to_text(values)
    try:
        return to_pandas(to_canonical_arrow(pa.array(values, from_pandas=True), is_key=is_key))
    except pa.ArrowException, OverflowError, TypeError:
        return _convert_to_text(values)


def _convert_to_text(values: pd.Series) -> Any:
    """Convert objects of mixed types to a text array."""
    decoded = [_decode_bytes(value) if isinstance(value, bytes) else value for value in values]
    return to_pandas(pa.array(pd.Series(decoded, dtype=object).astype(STR).array))
