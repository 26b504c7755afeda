"""Table schemas: the type of each column, as resolved from the table and stored with a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

type DataType = Literal["text", "integer", "number", "float32", "boolean", "date", "timestamp"]

BOOLEAN_SPELLINGS = ("true", "True", "TRUE", "false", "False", "FALSE")
"""The strings that pandas and YAML parse as booleans."""


@dataclass(frozen=True)
class ColumnSchema:
    """The type that every input value of a column is cast to."""

    type: DataType
    boolean_spellings: tuple[str, ...] = ()
    """The members of `BOOLEAN_SPELLINGS` that occur in a text column, sorted."""

    def to_dict(self) -> dict[str, Any]:
        spellings = {"boolean_spellings": list(self.boolean_spellings)} if self.boolean_spellings else {}
        return {"type": self.type, **spellings}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> ColumnSchema:
        return cls(data["type"], tuple(data.get("boolean_spellings", ())))


type TableSchema = Mapping[str, ColumnSchema]


def get_data_type(dtype: Any) -> DataType | None:
    """Return the type of a pandas `dtype`, or None for nested, binary and object dtypes."""
    if isinstance(dtype, pd.CategoricalDtype):
        return get_data_type(dtype.categories.dtype)
    if isinstance(dtype, pd.StringDtype):
        return "text"
    if dtype.kind == "M":
        return "date" if isinstance(dtype, pd.ArrowDtype) else "timestamp"
    if dtype.kind == "f":
        return "float32" if dtype == np.float32 else "number"
    return "boolean" if dtype.kind == "b" else "integer" if dtype.kind in "iu" else None


def infer_schema(frame: pd.DataFrame) -> TableSchema:
    """Return the schema of `frame`. It omits all-null float64 columns, which is how untyped ones are read."""
    schema = {}
    for name, values in frame.items():
        if (data_type := get_data_type(values.dtype)) and (data_type != "number" or values.notna().any()):
            spellings = values[values.isin(BOOLEAN_SPELLINGS)].unique() if data_type == "text" else ()
            schema[str(name)] = ColumnSchema(data_type, tuple(sorted(spellings)))
    return schema


def merge_schemas(schemas: Iterable[TableSchema]) -> TableSchema:
    """Return the schema of a table from the `schemas` of its partitions, sorted by column name."""
    merged: dict[str, ColumnSchema] = {}
    for schema in schemas:
        for name, column in schema.items():
            spellings = {*column.boolean_spellings, *merged.get(name, column).boolean_spellings}
            merged[name] = ColumnSchema(column.type, tuple(sorted(spellings)))
    return dict(sorted(merged.items()))
