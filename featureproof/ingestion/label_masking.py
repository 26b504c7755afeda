"""Masking a label column until it settles, in every table that reads its source."""

from dataclasses import replace

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    NULL_TIMESTAMP,
    TimestampBounds,
    Timestamps,
    parse_timestamps,
    shift_timestamps,
)
from featureproof.transforms.temporal.versioned_table import SETTLES_COLUMN, VersionedTable
from featureproof.transforms.temporal.versioning import (
    add_derived_columns,
    mask_until_settled,
    parse_declared_times,
)


def list_hidden_columns(definition: ModelDefinition, name: str, frame: pd.DataFrame) -> list[str]:
    """Return the columns of `frame`, from the table `name`, that reveal the label."""
    hidden = definition.get_masked_columns(name)
    return [column for column in frame if column.casefold() in hidden]


def list_settle_columns(definition: ModelDefinition) -> list[str]:
    """Return the columns of the rows' table that determine when a label settles, and their sources."""
    rows, label = definition.question.required_rows, definition.question.label
    table = definition.tables[rows.table]
    times = [rows.as_of, label.known_at if label else None, *table.time_columns]
    return sorted(table.get_upstream_columns(filter(None, times)))


def mask_label_columns(
    definition: ModelDefinition, raw: pd.DataFrame, versions: VersionedTable
) -> VersionedTable:
    """Return `versions`, with null in each column that reveals the label until the label has settled."""
    name, rows = versions.name, definition.question.rows
    if not (rows and list_hidden_columns(definition, name, versions.frame if name == rows.table else raw)):
        return versions
    settles = compute_settle_times(definition, raw)
    unmasked = versions.frame.assign(**{SETTLES_COLUMN: settles})
    hidden = list_hidden_columns(definition, name, unmasked)
    table = definition.tables[name]
    masked = add_derived_columns(name, raw, table, definition.timezone, [*hidden, *table.end_columns])
    readable = [column for column in unmasked if column not in masked]
    readable += [str(rows.as_of)] if name == rows.table else []
    masked[readable] = unmasked[readable]
    return mask_until_settled(replace(versions, frame=unmasked, _memo={}), settles, masked)


def compute_settle_times(definition: ModelDefinition, raw: pd.DataFrame) -> Timestamps:
    """Return when the label of each row of `raw` settles, by the declaration of the rows' table."""
    rows, label, timezone = definition.question.required_rows, definition.question.label, definition.timezone
    table, needed = definition.tables[rows.table], set(map(str.casefold, list_settle_columns(definition)))
    derived = {name: sql for name, sql in table.columns.items() if name.casefold() in needed}
    table = table.model_copy(update={"columns": derived})
    frame = add_derived_columns(rows.table, raw, table, timezone) if derived else raw

    def parse_column(column: str) -> TimestampBounds:
        values = (frame if column in derived else raw)[column]
        return parse_timestamps(values, table.timezone or timezone, f"{rows.table}.{column}")

    as_of = parse_column(str(rows.as_of))
    known = parse_column(label.known_at).end if label and label.known_at else as_of.end
    known = shift_timestamps(known, label.delay, timezone) if label and label.delay else known
    # A label dated before its row's `as_of` would be a feature of its own row.
    earliest = np.maximum(as_of.start, parse_declared_times(rows.table, raw, frame, table, timezone)[1])
    return np.where(known == NULL_TIMESTAMP, MAX_TIMESTAMP, np.maximum(known, earliest))
