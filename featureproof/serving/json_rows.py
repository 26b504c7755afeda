"""Prediction rows from JSON or the command line, cast to the column types of the rows' table."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.datasets.row_schema import RowSchema, get_row_key, resolve_row_schema
from featureproof.transforms.core.casting import (
    DEFAULT_NOTATION,
    NUMERIC_TYPES,
    cast_values,
    raise_if_rounded_key,
)
from featureproof.transforms.core.columns import is_time
from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError
from featureproof.transforms.core.schema import ColumnSchema
from featureproof.transforms.core.timestamps import (
    NULL_TIMESTAMP,
    parse_timestamps,
    to_datetimes,
    to_microseconds,
)

Record = Mapping[str, Any]
Parser = Callable[[list[Any]], np.ndarray]

MAX_KEY_LENGTH = 1_000
_TIMESTAMP_BOUNDS = [pd.Timestamp(year).as_unit("us").value // 1000 for year in ("1700", "2250")]


class InvalidFieldError(FeatureproofError):
    """An invalid value in a request. `row` is its zero-based row index."""

    def __init__(self, field: str, row: int, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field, self.row = field, row


def records_to_frame(records: Sequence[Record], dataset: Dataset, now: int) -> pd.DataFrame:
    """Return the columns of `records` that the features read. A row without a timestamp gets `now`."""
    definition = dataset.definition
    question, field_names = definition.question, set().union(*records)
    table = definition.tables[question.rows.table] if question.rows and question.rows.as_of else None
    time_column = question.rows.as_of if question.rows else None
    for name in field_names - {"as_of", time_column}:
        if "".join(filter(str.isalpha, name)).lower() == "asof":
            raise InvalidFieldError(
                name, _find_first_row(name, records), 'is not a field. Did you mean "as_of"?'
            )

    def find_missing_fields(name: str) -> set[str]:
        """Return the fields that `records` lack to provide or derive the column `name`."""
        if name in field_names:
            return set()
        return table.get_upstream_columns([name]) - table.columns.keys() - field_names if table else {name}

    has_timestamp = "as_of" in field_names or (
        time_column is not None and not find_missing_fields(time_column)
    )
    required = [name for name in [*question.entity, *dataset.reader.row_columns] if name != time_column]
    if missing := sorted(set().union(*map(find_missing_fields, required)) - {time_column}):
        raise InvalidFieldError(
            missing[0], 0, f"is missing. Each row needs {', '.join(dict.fromkeys(required))}."
        )
    schema = resolve_row_schema(dataset)
    columns: dict[str, Any] = {}
    for name in sorted(schema.names & field_names - {"as_of"}):
        values = _extract_values(
            name, records, optional=name in get_row_key(definition), non_null=name in question.entity
        )
        if name in question.entity or name in get_row_key(definition):
            _check_key_lengths(name, values)
        try:
            columns[name] = _cast_field(name, values, schema)
        except InvalidValueError as error:
            raise InvalidFieldError(name, error.row, error.format_message(values[error.row], name)) from None
        if name == time_column and is_time(columns[name]):
            _check_years(name, values, to_microseconds(columns[name]))
    if "as_of" in field_names or not has_timestamp:
        as_of = _parse_timestamp_field(
            "as_of", _extract_values("as_of", records, optional=True), definition.timezone
        )
        columns["as_of"] = to_datetimes(np.where(as_of == NULL_TIMESTAMP, now, as_of), definition.timezone)
    return pd.DataFrame(columns, copy=False)


def _find_first_row(name: str, records: Sequence[Record]) -> int:
    return next(row for row, record in enumerate(records) if name in record)


def _extract_values(
    name: str, records: Sequence[Record], optional: bool, non_null: bool = False
) -> list[Any]:
    values = [record.get(name) for record in records]
    for row, value in enumerate(values):
        if value is None and non_null:
            raise InvalidFieldError(name, row, "is missing or null. Every row needs it.")
        if value is None and not optional and name not in records[row]:
            raise InvalidFieldError(name, row, "is missing. Give null where it is not known.")
        if isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value)):
            raise InvalidFieldError(name, row, "must be text, a finite number, true, false or null.")
    return values


def _check_key_lengths(name: str, values: list[Any]) -> None:
    for row, value in enumerate(values):
        if len(str(value)) > MAX_KEY_LENGTH:
            raise InvalidFieldError(
                name, row, f"is longer than {MAX_KEY_LENGTH:,} characters, the maximum for a key."
            )


def _cast_field(name: str, values: list[Any], schema: RowSchema) -> pd.Series:
    """Cast `values` to the type of the column `name`.

    A numeric key is left to `read_request_rows`, and a column without a type keeps its JSON type.
    """
    column, notation = schema.columns.get(name), schema.notations.get(name, DEFAULT_NOTATION)
    if name in schema.keys and float in set(map(type, values)):
        raise_if_rounded_key(pd.Series([value if isinstance(value, float) else 0.0 for value in values]))
    if column and not (name in schema.keys and column.type in NUMERIC_TYPES):
        return cast_values(values, column, notation)
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return pd.Series(np.array(values, np.int64), copy=False)
    is_numeric = name not in schema.keys and not any(isinstance(value, str) for value in values)
    return cast_values(values, ColumnSchema("number" if is_numeric else "text"))


def _check_years(name: str, values: list[Any], timestamps: np.ndarray) -> None:
    is_outside = (timestamps != NULL_TIMESTAMP) & (
        (timestamps <= _TIMESTAMP_BOUNDS[0]) | (timestamps >= _TIMESTAMP_BOUNDS[1])
    )
    if is_outside.any():
        row = int(is_outside.argmax())
        raise InvalidFieldError(name, row, f'"{values[row]}" is not in the years 1700 to 2249.')


def _parse_timestamp_field(name: str, values: list[Any], timezone: str) -> np.ndarray:
    problem = 'is not a time. Write it like "2025-01-31T09:30:00Z".'
    return _parse_field(name, values, partial(_parse_timestamps, timezone=timezone), problem)


def _parse_field(name: str, values: list[Any], parse: Parser, problem: str, start: int = 0) -> np.ndarray:
    """Return `parse(values)`. An invalid value is located by bisection: a linear search takes seconds."""
    try:
        return parse(values)
    except FeatureproofError, OverflowError, ValueError:
        if not (half := len(values) // 2):
            raise InvalidFieldError(name, start, f'"{str(values[0])[:100]}" {problem}') from None
    first = _parse_field(name, values[:half], parse, problem, start)
    return np.concatenate([first, _parse_field(name, values[half:], parse, problem, start + half)])


def _parse_timestamps(values: list[Any], timezone: str) -> np.ndarray:
    is_present = np.array([value is not None for value in values])
    if not is_present.any():
        return np.full(len(values), NULL_TIMESTAMP)
    if not all(isinstance(value, str | None) for value in values):
        raise ValueError("a numeric timestamp is ambiguous between seconds and milliseconds")
    timestamps = parse_timestamps(pd.Series(values, dtype="str"), timezone, "").start
    if not ((_TIMESTAMP_BOUNDS[0] < timestamps) & (timestamps < _TIMESTAMP_BOUNDS[1]))[is_present].all():
        raise ValueError("a timestamp is blank or outside the years 1700 to 2249")
    return timestamps
