"""Reading a table's snapshot: in memory, or spilled into partitions if it exceeds `compute.memory`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from featureproof.config.definition import ModelDefinition
from featureproof.execution.commits import load_commits, spill_commits
from featureproof.execution.streaming import (
    PartitionLayout,
    SpilledSnapshot,
    read_column_names,
    spill_history,
    spill_source_rows,
)
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.absences import Assessment, assess_absences
from featureproof.ingestion.erasure_filter import read_row_filter
from featureproof.ingestion.history import TableHistory
from featureproof.ingestion.snapshot import TableSnapshot, View
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.batches import RowRange, list_row_ranges
from featureproof.io.file_batch import ReadRequest
from featureproof.io.read import list_table_files
from featureproof.storage.parquet import read_columns
from featureproof.transforms.temporal.versioned_table import VersionedTable

MAX_COMPRESSION_RATIO = 1000
"""The assumed upper bound of memory per file byte, which spares small tables a read of their footers."""
BYTES_PER_HISTORY_VALUE = 16
"""A merge holds both the previous and the new history."""


@dataclass(frozen=True)
class InMemorySnapshot:
    """A snapshot in this process's memory, as a single partition."""

    snapshot: TableSnapshot
    count: int = 1
    by: tuple[str, ...] = ()

    def read_source_rows(self, index: int) -> pd.DataFrame:
        return self.snapshot.raw

    def load_snapshot(self, index: int) -> TableSnapshot:
        return self.snapshot

    def load_partition(self, index: int) -> VersionedTable:
        return self.snapshot.versioned_table

    def map_snapshots(self, transform: Callable[[TableSnapshot], TableSnapshot]) -> InMemorySnapshot:
        return InMemorySnapshot(transform(self.snapshot))

    @property
    def observed_at(self) -> int:
        return self.snapshot.observed_at

    @property
    def assessment(self) -> Assessment:
        return self.snapshot.assessment

    def select_view(self, view: View) -> InMemorySnapshot:
        return self.map_snapshots(partial(replace, view=view))


type SnapshotPartitions = InMemorySnapshot | SpilledSnapshot


def read_snapshots(
    reader: TableReader,
    name: str,
    observed_at: int,
    history_path: Path | None,
    workers: WorkerPool | None,
    *,
    all_columns: bool = False,
) -> SnapshotPartitions:
    """Read the required columns of the table `name`, or all of them, with the history at `history_path`.

    Without `workers`, the table is loaded into memory at any size. With `observed_at=0` only the current rows
    are read, without a lake table's commits. Rows of erased entities are dropped, from commits too.
    """
    row_filter = read_row_filter(reader, name, history_path)
    history_path = history_path if history_path and history_path.exists() else None
    snapshots = (
        workers and _read_spilled(reader, name, observed_at, history_path, workers, all_columns)
    ) or _read_in_memory(reader, name, observed_at, history_path, all_columns)
    return snapshots.map_snapshots(row_filter.filter_snapshot) if row_filter else snapshots


def _read_in_memory(
    reader: TableReader, name: str, observed_at: int, history_path: Path | None, whole: bool
) -> InMemorySnapshot:
    previous, rows = (
        TableHistory.read(history_path) if history_path else None,
        reader.read_table(name, all_columns=whole),
    )
    commits = (
        load_commits(reader, name, previous.snapshots[-1] if previous else None, all_columns=whole)
        if observed_at
        else ()
    )
    return InMemorySnapshot(
        TableSnapshot(name, reader.definition, rows, observed_at, previous, commits=commits)
    )


def assess_snapshots(snapshots: SnapshotPartitions, workers: WorkerPool) -> SnapshotPartitions:
    """Return `snapshots` such that each partition classifies its absent rows as the whole table would."""
    if isinstance(snapshots, InMemorySnapshot) or not (snapshots.history or snapshots.commits):
        return snapshots
    parts = workers.map_partitions(
        snapshots.count, lambda index: snapshots.load_snapshot(index).summarize_absences()
    )
    table = snapshots.layout.definition.tables[snapshots.layout.name]
    return replace(snapshots, assessment=assess_absences(parts, table))


def raise_on_key_conflicts(
    reader: TableReader, name: str, snapshots: SnapshotPartitions, workers: WorkerPool
) -> None:
    """Raise if versions that are repeats in the columns in use differ in another.

    The key is then probably too short, as an order's is for its lines, and a count would silently be wrong.
    Only a table with repeats is read again. A `column=value` directory is not a difference.
    """
    table = reader.definition.tables[name]
    if not (table.key and _has_repeats(snapshots, workers)):
        return
    files = (
        list_table_files(table.path, reader.directory, name)
        if table.path and name not in reader.frames
        else []
    )
    directories = {column for file in files for column in file.partitions} - {
        *reader.get_column_roles(name)["names"]
    }
    source = read_snapshots(reader, name, 0, None, workers, all_columns=True)
    _has_repeats(source.map_snapshots(partial(_drop_columns, directories)), workers)  # raises on a conflict


def _has_repeats(snapshots: SnapshotPartitions, workers: WorkerPool) -> bool:
    return any(
        workers.map_partitions(snapshots.count, lambda index: snapshots.load_snapshot(index).has_repeats)
    )


def _drop_columns(columns: set[str], snapshot: TableSnapshot) -> TableSnapshot:
    return replace(snapshot, raw=snapshot.raw.drop(columns=list(columns), errors="ignore"))


def _read_spilled(
    reader: TableReader,
    name: str,
    observed_at: int,
    history_path: Path | None,
    workers: WorkerPool,
    whole: bool,
) -> SpilledSnapshot | None:
    """Return `None` if the table fits in memory, or has no columns to partition it by."""
    definition = reader.definition.without_features()
    request = ReadRequest.from_columns(
        definition.tables[name], **reader.get_column_roles(name), only_named=not whole
    )
    row_ranges = _list_large_row_ranges(reader, name, request, history_path, workers)
    if not row_ranges:
        return None
    stored_columns = read_columns(history_path) if history_path else None
    cost = sum(row_range.memory_bytes for row_range in row_ranges)
    cost += estimate_history_bytes(history_path) if history_path else 0
    if cost <= workers.options.memory_bytes and not workers.partitions_every_table:
        return None
    header = read_column_names(row_ranges, request, name, workers)
    reader.require_columns(name, header)
    columns = request.select_columns(header)
    by = choose_partition_columns(
        definition, name, set(columns) & set(stored_columns) if stored_columns else set(columns)
    )
    if not by and (history_path or definition.tables[name].key):
        return None
    layout = PartitionLayout(
        name,
        definition,
        by,
        workers.choose_partition_count(cost),
        bool(history_path) or definition.tables[name].overwritten,
    )
    rows = spill_source_rows(layout, request, row_ranges, columns, workers)
    previous = spill_history(layout, history_path, observed_at, workers) if history_path else None
    after = previous.log.snapshots[-1] if previous else None
    commits = spill_commits(layout, request, reader.directory, after, columns, workers) if observed_at else ()
    return SpilledSnapshot(
        layout, observed_at, rows, previous, commits=commits, schema=reader.get_schema(name)
    )


def estimate_history_bytes(history_path: Path) -> int:
    """Return the memory that merging a snapshot into the history at `history_path` needs."""
    return pq.read_metadata(history_path).num_rows * len(read_columns(history_path)) * BYTES_PER_HISTORY_VALUE


def _list_large_row_ranges(
    reader: TableReader, name: str, request: ReadRequest, history_path: Path | None, workers: WorkerPool
) -> list[RowRange]:
    if request.source.path is None or name in reader.frames:
        return []
    files = list_table_files(request.source.path, reader.directory, name)
    size = sum(file.info.size for file in files) + (history_path.stat().st_size if history_path else 0)
    is_small = size * MAX_COMPRESSION_RATIO < workers.options.memory_bytes
    return [] if is_small and not workers.partitions_every_table else list_row_ranges(files, request, name)


def choose_partition_columns(definition: ModelDefinition, name: str, columns: set[str]) -> tuple[str, ...]:
    """Return partition columns that a key's versions share and no edit changes, derivable from `columns`."""
    table = definition.tables[name]
    usable = {column.casefold() for column in [*table.columns, *columns]}
    choices = [table.key] if table.key else [definition.question.entity, table.time_columns]
    usable_choices = (
        choice
        for choice in choices
        if {column.casefold() for column in table.get_upstream_columns(choice)} <= usable
    )
    return tuple(next(usable_choices, ()))
