"""Concatenation of prediction log batches whose column types differ, without changing any value."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.dtypes import to_canonical_arrow, to_frame, to_pandas
from featureproof.io.file_batch import TEXT
from featureproof.transforms.core.keys import to_key_text

MAX_EXACT_FLOAT = 2**53
"""Every integer up to this magnitude has an exact float64."""


def decode_dictionaries(table: pa.Table) -> pa.Table:
    """Return `table` with plain values in place of dictionary columns, which carry every category."""
    for index, data_type in enumerate(table.schema.types):
        if pa.types.is_dictionary(data_type):
            table = table.set_column(index, table.field(index).name, table[index].cast(data_type.value_type))
    return table


def concatenate_batches(tables: Sequence[pa.Table]) -> pd.DataFrame:
    """Return the rows of `tables` as one frame. A column is null in the rows of a table that lacks it."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        parts = [
            to_canonical_arrow(table[name])
            if name in table.column_names
            else pa.chunked_array([pa.nulls(len(table))])
            for table in tables
        ]
        data_type = _find_common_type([part for part in parts if part.null_count < len(part)] or parts[:1])
        converted = [pa.table({name: _convert_column(part, data_type)}) for part in parts]
        columns[name] = pa.concat_tables(converted)[name]
    return to_frame(pa.table(columns))


def _find_common_type(parts: Sequence[pa.ChunkedArray]) -> pa.DataType:
    """Return a type that represents every value of `parts` exactly. Text is the fallback."""
    types = {part.type for part in parts}
    if len(types) == 1:
        return parts[0].type
    if all(pa.types.is_timestamp(data_type) and data_type.tz for data_type in types):
        return parts[-1].type
    if types <= {pa.bool_(), pa.int64(), pa.float64()}:
        if all(_is_integral(part) for part in parts if part.type == pa.float64()):
            return pa.int64()
        if all(_fits_float(part) for part in parts if part.type == pa.int64()):
            return pa.float64()
    return TEXT


def _is_integral(floats: pa.ChunkedArray) -> bool:
    return _fits_float(floats) and pc.all(pc.equal(pc.floor(floats), floats)).as_py()


def _fits_float(numbers: pa.ChunkedArray) -> bool:
    return all(abs(bound) <= MAX_EXACT_FLOAT for bound in pc.min_max(numbers).as_py().values())


def _convert_column(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if column.null_count == len(column):
        return pa.nulls(len(column), data_type)
    if column.type == data_type or data_type != TEXT:
        return column.cast(data_type)
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], TEXT)
    return pa.array(to_key_text(pd.Series(to_pandas(column))), TEXT)
