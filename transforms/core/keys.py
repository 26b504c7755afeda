"""Key matching by value: `7`, `7.0` and `"7"` are one key, `"007"` is another, and null matches nothing."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featureproof.transforms.core.kernels.factorization import IntegerIndex, StringIndex, Text, find_min_max
from featureproof.transforms.core.nested import serialize_nested, to_json_text

Codes = NDArray[np.int64]

_STRING_DTYPE = pd.StringDtype("pyarrow", np.nan)


def to_key_text(values: pd.Series | pd.Index) -> pd.Series:
    """Return the canonical string of each key, stable across processes and releases. Null stays null."""
    return pd.Series(
        pd.arrays.ArrowStringArray(_format_keys(_to_arrow(values)), dtype=_STRING_DTYPE), copy=False
    )


def _format_keys(array: pa.Array | pa.ChunkedArray) -> Text:
    if pa.types.is_floating(array.type):
        array = array.cast(pa.float64())  # a float32 has the spelling of its exact value
        is_integral = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**63))
        integers = pc.if_else(is_integral, array, 0).cast(pa.int64(), safe=False)
        array = pc.if_else(is_integral, integers.cast(pa.string()), array.cast(pa.string()))
    elif pa.types.is_decimal(array.type):
        array = pc.replace_substring_regex(
            array.cast(pa.string()), r"^(-?[0-9]+)\.0+$|^(0)E-[0-9]+$", r"\1\2"
        )
    elif pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us", array.type.tz and "UTC"), safe=False)
    elif pa.types.is_large_string(array.type) and pc.any(pc.ends_with(array, ".0")).as_py():
        array = pc.replace_substring_regex(array, r"^(-?(?:0|[1-9][0-9]*))\.0$", r"\1")
    return array.cast(pa.large_string())


def factorize_categories(values: pd.Series) -> tuple[Codes, list[str | None]]:
    """Return a code per row and the category of each code. Null is the last category, `None`."""
    string_index = _build_string_index(values)
    codes, categories = string_index.codes, string_index.distinct.to_numpy(zero_copy_only=False).tolist()
    if codes.min(initial=0) < 0:
        return np.where(codes < 0, len(categories), codes), [*categories, None]
    return codes, categories


def compute_group_codes(frame: pd.DataFrame) -> Codes:
    """Return a code per row, shared by equal keys, or -1 if any column is null. Codes may have gaps."""
    return KeyIndex([frame[name] for name in frame]).codes


class KeyIndex:
    """An index of the distinct keys in `columns`. `codes` has one code below `size` per row.

    A key with a null has code -1, unless `nulls_match` makes null an ordinary value.
    """

    def __init__(self, columns: Sequence[pd.Series], *, nulls_match: bool = False) -> None:
        self._columns = [_ColumnIndex(column, nulls_match) for column in columns]
        self._pair_indexes: list[_ColumnIndex] = []
        combined = self._columns[0]
        for column in self._columns[1:]:
            combined = _ColumnIndex(
                _combine_codes(combined.codes, column.codes, column.size), nulls_match=False
            )
            self._pair_indexes.append(combined)
        self.codes: Codes = combined.codes
        self.size: int = combined.size

    def find_codes(self, columns: Sequence[pd.Series]) -> Codes:
        """Return the code of each row of `columns`, or -1 if its key is null or not in the index."""
        codes = self._columns[0].find_codes(columns[0])
        for index, pair_index, column in zip(self._columns[1:], self._pair_indexes, columns[1:], strict=True):
            codes = pair_index.find_codes(_combine_codes(codes, index.find_codes(column), index.size))
        return codes


class _ColumnIndex:
    """The index of a single key column."""

    def __init__(self, values: pd.Series, nulls_match: bool) -> None:
        self._nulls_match = nulls_match
        self._index = _build_index(values)
        self.size = self._index.size + nulls_match
        self.codes = self._encode_nulls(self._index.codes, values)

    @cached_property
    def _string_index(self) -> StringIndex:
        index = self._index
        return (
            index
            if isinstance(index, StringIndex)
            else StringIndex(_format_keys(_to_arrow(pd.Series(index.distinct))))
        )

    def find_codes(self, values: pd.Series) -> Codes:
        if values.dtype.kind == "i" and not isinstance(self._index, StringIndex):
            codes = self._index.find_codes(_to_int64(values))
            codes[_find_null_indices(values)] = -1
        elif isinstance(values.dtype, pd.StringDtype):
            codes = self._string_index.find_codes(_format_keys(_to_arrow(values)))
        else:
            distinct_codes, distinct = pd.factorize(values)
            codes = np.append(self._string_index.find_codes(_format_keys(_to_arrow(distinct))), -1)[
                distinct_codes
            ]
        return self._encode_nulls(codes, values)

    def _encode_nulls(self, codes: Codes, values: pd.Series) -> Codes:
        return np.where(values.isna(), self.size - 1, codes) if self._nulls_match else codes


class _RangeIndex:
    """An index of a dense integer range, in which a code is the offset from `low`. It needs no hash table."""

    def __init__(self, integers: Codes, low: int, high: int) -> None:
        self.distinct = pd.RangeIndex(low, high + 1)
        self.codes = integers - low if low else integers
        self.size = len(self.distinct)

    def find_codes(self, integers: Codes) -> Codes:
        codes = integers - self.distinct.start
        codes[codes.view(np.uint64) >= self.size] = -1
        return codes


def _build_index(values: pd.Series) -> _RangeIndex | IntegerIndex | StringIndex:
    """Index signed integers by value, and all other types by their canonical string."""
    if values.dtype.kind == "i":
        integers, null_indices = _to_int64(values), _find_null_indices(values)
        if len(integers) and not len(null_indices):
            low, high = find_min_max(integers)
            if high - low <= len(values):
                return _RangeIndex(integers, 0 if low == 1 else low, high)
        return IntegerIndex(integers, null_indices)
    return _build_string_index(values)


def _build_string_index(values: pd.Series) -> StringIndex:
    """Index `values` by `to_key_text`, formatting only the distinct values."""
    if isinstance(values.dtype, pd.StringDtype):
        string_index = StringIndex(_to_arrow(values))
        codes, distinct = string_index.codes, _format_keys(string_index.distinct)
        if distinct.equals(string_index.distinct):
            return string_index
    else:
        codes, distinct_values = pd.factorize(to_json_text(values))
        distinct = _format_keys(_to_arrow(distinct_values))
    string_index = StringIndex(distinct)
    string_index.codes = np.append(string_index.codes, -1)[codes]
    return string_index


def _to_int64(values: pd.Series) -> Codes:
    is_numpy = isinstance(values.dtype, np.dtype)
    return values.to_numpy(np.int64) if is_numpy else values.to_numpy(np.int64, na_value=0)


def _find_null_indices(integers: pd.Series) -> Codes:
    return np.zeros(0, np.int64) if isinstance(integers.dtype, np.dtype) else np.flatnonzero(integers.isna())


def _combine_codes(left: Codes, right: Codes, size: int) -> pd.Series:
    combined, is_null = left * size + right, (left < 0) | (right < 0)
    return pd.Series(pd.arrays.IntegerArray(combined, is_null) if is_null.any() else combined, copy=False)


def _to_arrow(values: pd.Series | pd.Index) -> pa.Array | pa.ChunkedArray:
    array = pa.array(values.astype("str") if values.dtype == object else values, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array.cast(pa.large_string()) if pa.types.is_string(array.type) else serialize_nested(array)
