"""Resolving a table's schema from its data, and casting frames to it in the table's own notation."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from featureproof.config.definition import ModelDefinition
from featureproof.config.table import TableConfig
from featureproof.io.column_types import NON_TEXT_NULL_MARKS, UNIVERSAL_NULL_MARKS
from featureproof.io.dtypes import to_frame
from featureproof.io.file_batch import TEXT
from featureproof.io.number_parsing import parse_formatted_numbers
from featureproof.storage.parquet import read_columns
from featureproof.transforms.core.casting import Notation, cast_column, cast_frame, replace_columns
from featureproof.transforms.core.columns import is_time
from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError
from featureproof.transforms.core.schema import (
    ColumnSchema,
    DataType,
    TableSchema,
    get_data_type,
    infer_schema,
    merge_schemas,
)

type Schemas = Mapping[str, TableSchema]
"""Table schemas by table name."""

_NULL_WORDS = frozenset([*UNIVERSAL_NULL_MARKS, *NON_TEXT_NULL_MARKS])
_DECLARED_TYPES: dict[str, tuple[DataType, ...]] = {
    "text": ("text",),
    "integer": ("integer",),
    "number": ("number", "float32"),
    "boolean": ("boolean",),
    "time": ("timestamp", "date"),
}


def select_used_columns(definition: ModelDefinition, name: str, columns: Iterable[str]) -> list[str]:
    """Return those of `columns`, of the table `name`, that `definition` reads directly or indirectly."""
    table, edges = definition.tables[name], (use.edge for use in definition.iter_uses())
    used = [edge.column for edge in edges if edge.source == "table" and edge.name == name and edge.column]
    folded_names = {
        column.casefold() for column in table.get_upstream_columns([*used, *table.declared_columns])
    }
    return [column for column in columns if column.casefold() in folded_names]


def read_history_schema(definition: ModelDefinition, name: str, path: Path) -> TableSchema:
    """Return the schema of the table `name` from its history at `path`, for a model that stores none.

    Float columns are omitted, because release 0.2.0 stored float32 as float64.
    """
    if not path.exists():
        return {}
    columns = select_used_columns(definition, name, read_columns(path))
    with pq.ParquetFile(path) as file:
        batches = (pa.Table.from_batches([batch]) for batch in file.iter_batches(columns=columns))
        schema = merge_schemas(infer_schema(to_frame(batch)) for batch in batches)
    derived = definition.tables[name].columns
    return {key: column for key, column in schema.items() if column.type != "number" and key not in derived}


def get_source_columns(schemas: Schemas, name: str, table: TableConfig) -> TableSchema:
    """Return the entries of `schemas[name]` other than the derived columns of `table`."""
    return {column: entry for column, entry in schemas.get(name, {}).items() if column not in table.columns}


def get_source_schema(schemas: Schemas, name: str, table: TableConfig) -> TableSchema:
    """Return the stored and declared types of the source columns of `table`, without derived ones."""
    return apply_declared_types(get_source_columns(schemas, name, table), table)


def apply_declared_types(schema: TableSchema, table: TableConfig) -> TableSchema:
    """Return `schema` with the table's `types` and `time_formats`, which take precedence over it."""
    result = dict(schema)
    for name, declared in (table.types | dict.fromkeys(table.time_formats, "time")).items():
        allowed = _DECLARED_TYPES[declared]
        if name not in table.columns and (name not in result or result[name].type not in allowed):
            result[name] = ColumnSchema(allowed[0])
    return result


def get_notation(table: TableConfig, column: str, project_timezone: str) -> Notation:
    """Return how `table` writes the values of `column`."""
    return Notation(
        project_timezone,
        table.timezone or project_timezone,
        table.time_formats.get(column),
        table.decimal,
        () if column in table.columns else table.null_marks or (),
        _NULL_WORDS,
        _parse_formatted_numbers,
    )


def cast_table_frame(
    frame: pd.DataFrame,
    name: str,
    definition: ModelDefinition,
    schema: TableSchema,
    roles: Mapping[str, list[str]],
) -> pd.DataFrame:
    """Return a caller's `frame`, which replaces the table `name`, with the types that its source has."""
    table = definition.tables[name]
    # Time columns are left to the time rule, which distinguishes dates and ambiguous local times.
    skipped = {
        column
        for column in schema.keys() & set(frame)
        if (schema[column].type == "timestamp" and is_time(frame[column]))
        or (schema[column].type != "date" and column in roles["times"] and column not in table.time_formats)
    }
    schema = {column: entry for column, entry in schema.items() if column not in skipped}
    notations = {column: get_notation(table, column, definition.timezone) for column in schema}
    return cast_frame(frame, schema, name, notations, roles["keys"])


def restore_booleans(table_name: str, schema: TableSchema, frame: pd.DataFrame) -> pd.DataFrame:
    """Return source rows with the stored type in each column that changed between boolean and numeric.

    The `keeps_its_type` check accepts that change, but the categories "true" and "1" differ.
    """
    changed = {}
    for name in schema.keys() & set(frame):
        types = {schema[name].type, get_data_type(frame[name].dtype)}
        if types in ({"boolean", "integer"}, {"boolean", "number"}):
            try:
                changed[name] = cast_column(frame[name], schema[name])
            except InvalidValueError as error:
                raise FeatureproofError(
                    f"{table_name}.{name} was boolean in training, and now holds "
                    f"{frame[name].iloc[error.row]}. "
                    f"Export it as before, or set `types: {{{name}: number}}` on the table."
                ) from None
    return replace_columns(frame, changed)


def _parse_formatted_numbers(texts: list[str], decimal_mark: str | None) -> list[float]:
    return parse_formatted_numbers(
        pa.array(texts, TEXT), decimal_mark, default_to_decimal_point=True
    ).to_pylist()
