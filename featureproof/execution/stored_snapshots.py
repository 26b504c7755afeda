"""Reopening a table from a stored history, without reading its source."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from featureproof.execution.snapshots import (
    InMemorySnapshot,
    SnapshotPartitions,
    choose_partition_columns,
    estimate_history_bytes,
)
from featureproof.execution.streaming import PartitionLayout, SpilledSnapshot, spill_history
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.absences import Assessment
from featureproof.ingestion.history import TableHistory, is_mark
from featureproof.ingestion.snapshot import TableSnapshot
from featureproof.ingestion.snapshot_log import SnapshotLog
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.batches import estimate_memory_bytes
from featureproof.storage.parquet import read_columns, read_metadata


def list_current_columns(history_path: Path) -> set[str]:
    """Return the source columns of the last snapshot in the history at `history_path`."""
    unread_columns = SnapshotLog.from_dict(read_metadata(history_path)).unread_columns
    return {name for name in read_columns(history_path) if not is_mark(name)} - set(unread_columns)


def discard_source_rows(snapshots: SnapshotPartitions, columns: Collection[str]) -> SnapshotPartitions:
    """Return the `columns` of the table as its stored history has it, ignoring the rows just read."""
    if isinstance(snapshots, SpilledSnapshot) and snapshots.history:
        snapshots = replace(snapshots, assessment=Assessment.from_log(snapshots.history.log))
    return snapshots.map_snapshots(partial(TableSnapshot.to_stored, columns=columns))


def read_stored_snapshots(
    reader: TableReader, name: str, observed_at: int, history_path: Path, workers: WorkerPool | None
) -> SnapshotPartitions:
    """Return the table `name` as it was when `history_path` was written, already assessed.

    Without `workers`, the table is loaded into memory at any size.
    """
    columns = list_current_columns(history_path)
    if workers and (layout := _choose_layout(reader, name, history_path, columns, workers)):
        history = spill_history(layout, history_path, observed_at, workers)
        spilled = SpilledSnapshot(layout, observed_at, history.rows, history)
        spilled = spilled.map_snapshots(partial(TableSnapshot.to_stored, columns=columns))
        parts = workers.map_partitions(
            layout.count, lambda index: spilled.load_snapshot(index).assess_stored()
        )
        assessment = Assessment(
            log=history.log,
            missing_count=sum(part.missing_count for part in parts),
            has_late_rows=any(part.has_late_rows for part in parts),
        )
        return replace(spilled, assessment=assessment)
    stored = TableHistory.read(history_path)
    snapshot = TableSnapshot(name, reader.definition, stored.rows, observed_at, stored).to_stored(columns)
    return InMemorySnapshot(replace(snapshot, table_assessment=snapshot.assess_stored()))


def _choose_layout(
    reader: TableReader, name: str, history_path: Path, columns: set[str], workers: WorkerPool
) -> PartitionLayout | None:
    """Return `None` if the history fits in memory, or has no columns to partition it by."""
    metadata = pq.read_metadata(history_path)
    encoded_bytes = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    cost = max(estimate_history_bytes(history_path), estimate_memory_bytes(metadata.num_rows, encoded_bytes))
    if not metadata.num_rows or (cost <= workers.options.memory_bytes and not workers.partitions_every_table):
        return None
    definition = reader.definition.without_features()
    by = choose_partition_columns(definition, name, columns)
    return PartitionLayout(name, definition, by, workers.choose_partition_count(cost), True) if by else None
