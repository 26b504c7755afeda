"""The columns that are read from a caller's prediction rows, and the type that each is cast to."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from featureproof.config.definition import ModelDefinition
from featureproof.config.table import TableConfig
from featureproof.datasets.dataset import Dataset
from featureproof.ingestion.schemas import apply_declared_types, get_notation
from featureproof.ingestion.source_notation import infer_source_notation
from featureproof.transforms.core.casting import Notation
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.schema import ColumnSchema, TableSchema


@dataclass(frozen=True)
class RowSchema:
    """The schema of the question's table, restricted to the columns that prediction rows supply."""

    names: set[str]
    """Every column that may be read."""
    keys: set[str]
    """The members of `names` that identify a row or are joined on."""
    columns: TableSchema
    """The types of `names`, without `as_of` and without columns that have no type in the table."""
    table: TableConfig | None
    notations: Mapping[str, Notation]
    has_date_as_of: bool = False
    """Whether the table's column for `as_of` holds dates. `columns` lists it as a timestamp regardless."""


def resolve_row_schema(dataset: Dataset) -> RowSchema:
    """Return the schema of the rows to score with `dataset`. It is resolved once per dataset."""
    return dataset.inputs.cache.get_or_compute(RowSchema, lambda: _build_row_schema(dataset))


def get_request_column_names(definition: ModelDefinition, columns: Sequence[str]) -> set[str]:
    """Every column of a caller's rows that `read_rows` may read."""
    rows, needed = definition.question.rows, [*definition.question.entity, *columns]
    sources = (
        definition.tables[rows.table].get_upstream_columns([*needed, rows.as_of])
        if rows and rows.as_of
        else ()
    )
    return {"as_of", *needed, *get_row_key(definition), *sources}


def get_row_key(definition: ModelDefinition) -> list[str]:
    """The key of the table whose rows are the prediction rows, if there is one."""
    rows = definition.question.rows
    return (definition.tables[rows.table].key or []) if rows and rows.as_of else []


def _build_row_schema(dataset: Dataset) -> RowSchema:
    definition, reader = dataset.definition, dataset.reader
    rows, entity = definition.question.rows, definition.question.entity
    names = get_request_column_names(definition, reader.row_columns)
    joined = (
        str(use.edge.column) for use in reader.uses if use.edge.source == "row" and use.edge.is_join_key
    )
    keys = {*entity, *get_row_key(definition), *joined}
    if rows is None:
        return RowSchema(names, keys, {}, None, {})
    table = definition.tables[rows.table]
    schema = dict(apply_declared_types(reader.schemas.get(rows.table, {}), table))
    if rows.as_of and table.get_upstream_columns(reader.row_columns) - {*schema, *entity, "as_of"}:
        # Features that read only the rows do not need the table, so its absence is not an error.
        with suppress(FeatureproofError):
            schema = {**dataset.inputs.schemas[rows.table], **schema}
    columns = {name: schema[name] for name in sorted(names & schema.keys() - {"as_of"})}
    as_of_type = columns[rows.as_of].type if rows.as_of in columns else None
    if rows.as_of and as_of_type in ("date", "text"):
        columns[rows.as_of] = ColumnSchema("timestamp")
    notations = {}
    for name in names:
        declared = get_notation(table, name, definition.timezone)
        infer_from_source = cache(partial(infer_source_notation, reader, rows.table, name, declared))
        notations[name] = replace(declared, infer_from_source=infer_from_source, is_single_export=False)
    return RowSchema(names, keys, columns, table, notations, as_of_type == "date")
