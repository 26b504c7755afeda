"""The rows of an `overwritten` Delta or Iceberg table at each commit that its history lacks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.config.table import TableConfig
from featureproof.execution.spill import Spill
from featureproof.execution.streaming import PartitionLayout, spill_source_rows
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.batches import list_row_ranges
from featureproof.io.file_batch import ReadRequest
from featureproof.io.files import SourceFile, find_commits
from featureproof.io.read import read_table, translate_listing_errors
from featureproof.transforms.core.row_hashes import hash_rows
from featureproof.transforms.core.sql import evaluate_condition
from featureproof.transforms.temporal.versioning import add_derived_columns


def load_commits(
    reader: TableReader, name: str, after: int | None, *, all_columns: bool
) -> list[tuple[int, Callable[[], pd.DataFrame]]]:
    """Return the timestamp and a row loader of each commit of the table `name` later than `after`."""
    if name in reader.frames:
        return []
    table = reader.definition.tables[name]

    def load_rows(files: list[SourceFile]) -> pd.DataFrame:
        rows = read_table(
            table,
            reader.directory,
            table=name,
            **reader.get_column_roles(name),
            only_named=not all_columns,
            files=files,
        )
        rows.attrs.clear()
        return _drop_conflicting_keys(name, reader.definition, rows)

    return [
        (timestamp, partial(load_rows, files))
        for timestamp, files in _list_commits(name, table, reader.directory, after)
    ]


def spill_commits(
    layout: PartitionLayout,
    request: ReadRequest,
    directory: Path,
    after: int | None,
    columns: list[str],
    workers: WorkerPool,
) -> list[tuple[int, Callable[[int], pd.DataFrame]]]:
    """Like `load_commits`, for a partitioned table: each loader takes a partition index of `layout`."""
    name = layout.name
    return [
        (
            timestamp,
            partial(
                _load_partition,
                layout,
                spill_source_rows(layout, request, list_row_ranges(files, request, name), columns, workers),
            ),
        )
        for timestamp, files in _list_commits(name, layout.definition.tables[name], directory, after)
    ]


def _load_partition(layout: PartitionLayout, spill: Spill, index: int) -> pd.DataFrame:
    return _drop_conflicting_keys(layout.name, layout.definition, spill.read([index]))


def _drop_conflicting_keys(name: str, definition: ModelDefinition, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` without the keys that have several different rows, whose value is undefined.

    In the current version such a key is an error. A past commit cannot be corrected, so it must not be one.
    """
    table, timezone = definition.tables[name], definition.timezone
    if not table.key:
        return rows
    frame = add_derived_columns(name, rows, table, timezone)
    selected = (
        evaluate_condition(table.where, frame, timezone, f"tables.{name}.where")
        if table.where
        else np.ones(len(rows), bool)
    )
    keys = pd.Series(hash_rows(frame, table.key))
    if not keys.duplicated().any():
        return rows
    # Among the rows of one key, `where` decides first.
    rows, keys = (values[selected | ~keys.duplicated(keep=False).to_numpy()] for values in (rows, keys))
    variant_counts = pd.Series(hash_rows(rows, rows.columns)).groupby(keys.to_numpy()).transform("nunique")
    return rows[variant_counts.to_numpy() == 1].reset_index(drop=True)


def _list_commits(
    name: str, table: TableConfig, directory: Path, after: int | None
) -> list[tuple[int, list[SourceFile]]]:
    if not table.overwritten or table.path is None:
        return []
    with translate_listing_errors(table.path, name):
        return find_commits(table.path, directory, after)
