"""The prediction rows: the entities and `as_of` times to predict for. They obey the time rule."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.datasets.grid import build_grid_rows, rank_rows
from featureproof.ingestion.snapshot import ROW
from featureproof.transforms.core.columns import Indices, take_values
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.keys import compute_group_codes
from featureproof.transforms.core.progress import report_progress
from featureproof.transforms.core.row_hashes import hash_rows
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    NULL_TIMESTAMP,
    parse_timestamp,
    parse_timestamps,
    to_datetimes,
)
from featureproof.transforms.temporal.versioned_table import VersionedTable

KNOWN = "__known"


@report_progress("making the rows")
def build_prediction_rows(
    definition: ModelDefinition,
    versioned_table: VersionedTable,
    columns: Iterable[str],
    max_as_of: int,
    seen_until: int,
) -> pd.DataFrame:
    """Return the rows with an `as_of` up to `max_as_of`, sorted by `as_of` and then entity.

    If they are a table's own rows, they are those known by `seen_until`, with that table's `columns` and key
    as first known, and with the columns `KNOWN` and `ROW`.
    """
    options = definition.question.required_rows
    timezone, entity = definition.timezone, definition.question.entity
    since = (
        parse_timestamp(options.since, timezone, "question.rows.since") if options.since else MIN_TIMESTAMP
    )
    if not options.as_of:
        return build_grid_rows(definition, versioned_table, since, max_as_of)
    versions = find_first_versions(versioned_table, np.arange(len(versioned_table.known_at)))
    table = definition.tables[options.table]
    location = f"{options.table}.{options.as_of}"
    as_of = parse_timestamps(
        take_values(versioned_table.get_column(options.as_of), versions), table.timezone or timezone, location
    ).start
    if (as_of == NULL_TIMESTAMP).any():
        raise FeatureproofError(
            f"{location} is null in {np.count_nonzero(as_of == NULL_TIMESTAMP):,} rows, and it is their "
            "`as_of`. Correct the source, or leave these rows out with the table's `where`."
        )
    is_selected = (as_of >= since) & (as_of <= max_as_of) & (versioned_table.known_at[versions] <= seen_until)
    if options.where:
        is_selected &= versioned_table.match_condition(options.where)[versions]
    versions, as_of = versions[is_selected], as_of[is_selected]
    id_columns = list(dict.fromkeys([*entity, *versioned_table.key]))
    value_versions = versions
    if table.overwritten:  # current values did not apply before the first snapshot
        value_versions = np.where(as_of < versioned_table.known_at.min(initial=MAX_TIMESTAMP), -1, versions)
    rows = versioned_table.frame[id_columns].iloc[versions].reset_index(drop=True)
    rows.insert(len(entity), "as_of", to_datetimes(as_of, timezone))
    for name in columns:
        if name not in rows:
            column = versioned_table.get_column(name)
            rows[name] = (
                take_values(column, value_versions)
                if table.overwritten
                else column.array.take(value_versions)
            )
    order = np.lexsort((hash_rows(rows, rows.columns), rank_rows(rows[id_columns]), as_of))
    internal_columns = {
        KNOWN: versioned_table.known_at[versions],
        ROW: get_row_ids(versioned_table)[versions],
    }
    return rows.assign(**internal_columns).iloc[order].reset_index(drop=True)


def get_row_ids(versioned_table: VersionedTable) -> Indices:
    """Return an id per version of the prediction rows' table. The versions of one row share it."""
    row_ids = versioned_table.get_column(ROW).to_numpy()
    if not versioned_table.key:
        return row_ids
    codes = versioned_table.get_or_compute(
        "row numbers", lambda: compute_group_codes(versioned_table.frame[versioned_table.key])
    )
    return np.where(codes < 0, -1 - row_ids, codes)


def find_first_versions(versioned_table: VersionedTable, versions: Indices) -> Indices:
    """Return the first known of each row among the indices `versions`."""
    by_known_time = versions[np.argsort(versioned_table.known_at[versions], kind="stable")]
    return by_known_time[~pd.Series(get_row_ids(versioned_table)[by_known_time]).duplicated().to_numpy()]
