"""Prediction rows that a caller supplies: reading them, and matching them to the question's own rows."""

from dataclasses import replace
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.row_schema import RowSchema, get_row_key, resolve_row_schema
from featureproof.io.read import normalize_frame, read_file
from featureproof.transforms.core.casting import NUMERIC_TYPES, cast_column, cast_frame, raise_if_rounded_key
from featureproof.transforms.core.columns import Indices, is_time
from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError, suggest_correction
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.schema import ColumnSchema
from featureproof.transforms.core.sql import INTEGERS_WITH_FRACTIONS
from featureproof.transforms.core.timestamps import (
    NULL_TIMESTAMP,
    parse_timestamps,
    to_datetimes,
    to_microseconds,
)
from featureproof.transforms.temporal.versioning import add_derived_columns

type Rows = pd.DataFrame | str | PathLike[str]


def read_request_rows(rows: Rows, dataset: Dataset) -> pd.DataFrame:
    """Return the caller's `rows` with all their columns. Those that are read are cast to the table's schema.

    Where the question's rows are a table's own, they may come as that table has them: `as_of` under its
    name there, and without the columns that the table derives.
    """
    definition, schema = dataset.definition, resolve_row_schema(dataset)
    question, timezone = definition.question, definition.timezone
    as_of_column = question.rows.as_of if question.rows else None
    table = definition.tables[question.required_rows.table] if as_of_column else None
    required = list(dict.fromkeys([*question.entity, *dataset.reader.row_columns]))
    notations = schema.notations
    if isinstance(rows, str | PathLike):
        frame = _read_rows_file(str(rows), schema)
        notations = {name: replace(notation, is_single_export=True) for name, notation in notations.items()}
    else:
        frame = normalize_frame(rows, table="rows", names=schema.names, keys=schema.keys)
    _check_float_keys(frame, schema)
    frame = cast_frame(frame, schema.columns, "rows", notations, schema.keys).copy(deep=False)
    for name, column in schema.columns.items():
        if column.type == "integer" and name in frame and frame[name].dtype == np.float64:
            frame[name] = frame[name].astype(INTEGERS_WITH_FRACTIONS)
    has_as_of = "as_of" in frame
    if table and as_of_column:
        if has_as_of and as_of_column not in frame and as_of_column in table.get_upstream_columns(required):
            frame[as_of_column] = _parse_as_of(frame["as_of"], timezone)
        # `as_of` keeps its time of day, even if the table's column holds dates.
        times = frame.get(as_of_column)
        if times is not None and schema.has_date_as_of:
            frame[as_of_column] = cast_column(times, ColumnSchema("date"), schema.notations[as_of_column])
        missing = table.get_upstream_columns(
            name for name in [*required, *([] if has_as_of else [as_of_column])] if name not in frame
        )
        derived = {name: sql for name, sql in table.columns.items() if name in missing and name not in frame}
        if all(name in frame or name in derived for name in missing):
            with_derived = frame.drop(columns="as_of") if has_as_of else frame
            with_derived = add_derived_columns(
                "rows", with_derived, table.model_copy(update={"columns": derived}), timezone
            )
            frame[list(with_derived)] = with_derived
        if not has_as_of and as_of_column in frame:
            times = times if times is not None and is_time(times) else frame[as_of_column]
            frame = frame.assign(as_of=_parse_as_of(times, table.timezone or timezone))
    for name in [*required, "as_of"]:
        if name not in frame:
            raise FeatureproofError(
                f'the rows have no column "{name}". They need {", ".join([*required, "as_of"])}. '
                + suggest_correction(name, frame.columns)
            )
    return frame.assign(as_of=_parse_as_of(frame["as_of"], timezone))


def restore_input_values(cast_rows: pd.DataFrame, rows: Rows, dataset: Dataset) -> pd.DataFrame:
    """Return `cast_rows` with the values of the caller's frame `rows`, except in time columns.

    The caller can then join the result to that frame.
    """
    if not isinstance(rows, pd.DataFrame):
        return cast_rows
    schema = resolve_row_schema(dataset)
    frame, result = (
        normalize_frame(rows, table="rows", names=schema.names, keys=schema.keys),
        cast_rows.copy(deep=False),
    )
    for name in schema.columns.keys() & set(frame):
        if not is_time(result[name]):
            result[name] = frame[name]
    return result


def _check_float_keys(frame: pd.DataFrame, schema: RowSchema) -> None:
    for name in sorted(schema.keys.intersection(frame)):
        try:
            raise_if_rounded_key(frame[name])
        except InvalidValueError as error:
            message = error.format_message(frame[name].iloc[error.row], name)
            raise FeatureproofError(f"rows.{name}, row {error.row + 1:,}: {message}") from None


def _read_rows_file(path: str, schema: RowSchema) -> pd.DataFrame:
    """Read the file at `path`. Only numeric columns are parsed here: their notation depends on the file."""
    read = partial(
        read_file,
        path,
        names=schema.names,
        times=["as_of"],
        keys=schema.keys,
        texts=[name for name, column in schema.columns.items() if column.type not in NUMERIC_TYPES],
        null_marks=schema.table.null_marks if schema.table else None,
    )
    try:
        return read()
    except FeatureproofError:
        if (decimal_mark := _find_decimal_mark(schema)) is None:
            raise
    return read(decimal=decimal_mark)


def _find_decimal_mark(schema: RowSchema) -> str | None:
    """Return the table's declared decimal mark, or else the one that its numeric columns show."""
    for name, column in schema.columns.items():
        notation = schema.notations[name]
        if column.type not in NUMERIC_TYPES or not notation.infer_from_source:
            continue
        if decimal_mark := notation.decimal_mark or notation.infer_from_source().decimal_mark:
            return decimal_mark
    return None


def find_row_indices(
    definition: ModelDefinition, requested: pd.DataFrame, candidates: pd.DataFrame
) -> Indices:
    """Return the index in `candidates` of each `requested` row, or -1: by key, else by entity and `as_of`."""
    indices = _match_rows(requested, candidates, [*definition.question.entity, "as_of"])
    key = get_row_key(definition)
    if key and all(name in requested for name in key):
        has_key = requested[key].notna().all(axis="columns").to_numpy()
        return np.where(has_key, _match_rows(requested, candidates, key), indices)
    return indices


def _match_rows(requested: pd.DataFrame, candidates: pd.DataFrame, names: list[str]) -> Indices:
    def get_key_columns(rows: pd.DataFrame) -> list[pd.Series]:
        return [pd.Series(to_microseconds(rows[name])) if name == "as_of" else rows[name] for name in names]

    keys = KeyIndex(get_key_columns(candidates))
    first = np.full(keys.size + 1, -1)
    first[keys.codes[::-1]] = np.arange(len(candidates))[::-1]
    first[-1] = -1
    return first[keys.find_codes(get_key_columns(requested))]


def _parse_as_of(values: pd.Series, timezone: str) -> pd.Series:
    timestamps = parse_timestamps(values, timezone, "rows.as_of").start
    if len(timestamps) and timestamps.min() == NULL_TIMESTAMP:
        raise FeatureproofError(
            f"rows.as_of is empty in row {timestamps.argmin() + 1:,}. Give every row a timestamp."
        )
    return (
        values if values.dtype == pd.DatetimeTZDtype("us", timezone) else to_datetimes(timestamps, timezone)
    )
