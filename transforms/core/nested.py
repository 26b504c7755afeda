"""Lists, structs and maps, which Arrow cannot hash or compare, and their conversion to and from JSON text."""

import json

import pandas as pd
import pyarrow as pa

from featureproof.transforms.core.sql_database import get_connection

type Column = pa.Array | pa.ChunkedArray


def is_nested(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.ArrowDtype) and _is_nested_type(values.dtype.pyarrow_dtype)


def serialize_nested(column: Column) -> Column:
    """Serialize lists, structs and maps to hashable JSON text. Other types are returned unchanged."""
    if not _is_nested_type(column.type):
        return column
    with get_connection().cursor() as database:
        database.register("nested", pa.table({"value": column}))
        text = database.sql("SELECT to_json(value)::VARCHAR FROM nested").to_arrow_table()[0]
    return text.cast(pa.large_string())


def to_json_text(values: pd.Series) -> pd.Series:
    """Return nested `values` as JSON text. Other types are returned unchanged."""
    return pd.Series(serialize_nested(pa.array(values)), dtype="str") if is_nested(values) else values


def cast_nested(values: pd.Series, data_type: pa.DataType) -> pd.Series:
    """Return nested or JSON `values` as the nested `data_type`. Whatever does not fit that type is null."""
    with get_connection().cursor() as database:
        (sql_type,) = database.from_arrow(pa.table({"value": pa.nulls(0, data_type)})).types
        database.register("nested", pa.table({"value": pa.array(to_json_text(values).astype("str"))}))
        query = "SELECT from_json(try_cast(value AS JSON), $structure) FROM nested"
        result = database.sql(query, params={"structure": json.dumps(str(sql_type))}).to_arrow_table()[0]
    return pd.Series(pd.arrays.ArrowExtensionArray(result.cast(data_type)))


def _is_nested_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(data_type, "storage_type", data_type)))
