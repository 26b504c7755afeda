"""Merging each partition of a table with its history, once for all the reads of a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from featureproof.config.definition import ModelDefinition
from featureproof.execution.partitions import Partitions, SpilledPartitions, to_spill_frame
from featureproof.execution.snapshots import InMemorySnapshot, SnapshotPartitions
from featureproof.execution.spill import Spill, SpillFile, write_partition
from featureproof.execution.streaming import SpilledSnapshot
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.findings import HistoryFinding, Lateness, build_findings
from featureproof.ingestion.snapshot import TableSnapshot
from featureproof.ingestion.snapshot_log import SnapshotLog
from featureproof.storage.parquet import iter_arrow_batches
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.temporal.fingerprints import fingerprint_table

BatchReader = Callable[[], Iterator[pa.Table]]


@dataclass(frozen=True)
class _PartitionSummary:
    """What one partition contributes to a `ResolvedTable`."""

    size: int
    fingerprint: int
    lateness: Lateness
    log: SnapshotLog

    @classmethod
    def from_snapshot(cls, snapshot: TableSnapshot) -> _PartitionSummary:
        versioned_table = snapshot.versioned_table
        return cls(
            len(versioned_table.known_at),
            fingerprint_table(versioned_table),
            snapshot.lateness,
            snapshot.history.log,
        )


@dataclass(frozen=True)
class ResolvedTable:
    """A table's versions and history, after its snapshot has been merged into that history."""

    versions: Partitions
    version_count: int
    """The number of versions."""
    fingerprint: str
    """Equal for equal versions, in any order and any partitioning."""
    findings: list[HistoryFinding]
    log: SnapshotLog
    iter_history_batches: BatchReader
    """Reads the history, including this snapshot, in its stored format."""
    iter_version_batches: BatchReader


def resolve_table(
    name: str, definition: ModelDefinition, snapshots: SnapshotPartitions, workers: WorkerPool
) -> ResolvedTable:
    """Return the versions, fingerprint and findings of the table `name`. `snapshots` must be assessed."""
    parts, versions, history_rows, version_rows = (
        _resolve_in_memory(snapshots)
        if isinstance(snapshots, InMemorySnapshot)
        else _resolve_spilled(snapshots, workers)
    )
    size, fingerprint = sum(part.size for part in parts), sum(part.fingerprint for part in parts) % 2**64
    findings = build_findings(
        name, [part.lateness for part in parts], definition.tables[name], definition.timezone
    )
    return ResolvedTable(
        versions, size, compute_digest(size, fingerprint), findings, parts[0].log, history_rows, version_rows
    )


def _resolve_in_memory(
    in_memory: InMemorySnapshot,
) -> tuple[list[_PartitionSummary], Partitions, BatchReader, BatchReader]:
    snapshot = in_memory.snapshot
    history, versions = snapshot.history.to_frame(), snapshot.versioned_table.to_frame()
    return (
        [_PartitionSummary.from_snapshot(snapshot)],
        in_memory,
        partial(iter_arrow_batches, history),
        partial(iter_arrow_batches, versions),
    )


def _resolve_spilled(
    spilled: SpilledSnapshot, workers: WorkerPool
) -> tuple[list[_PartitionSummary], Partitions, BatchReader, BatchReader]:
    layout, count = spilled.layout, spilled.count
    tasks = [
        *zip(
            range(count),
            workers.create_scratch_paths(count),
            workers.create_scratch_paths(count),
            strict=True,
        )
    ]
    parts, history_files, version_files = zip(
        *workers.map_ordered(partial(_resolve_partition, spilled), tasks), strict=True
    )
    key, spill = (
        layout.definition.tables[layout.name].key or [],
        Spill.from_files(version_files, one_file_per_partition=True),
    )
    versions = SpilledPartitions(layout.name, layout.definition.timezone, key, spill, count, layout.by)
    return (
        list(parts),
        versions,
        Spill.from_files(history_files, one_file_per_partition=True).iter_partitions,
        spill.iter_partitions,
    )


def _resolve_partition(
    spilled: SpilledSnapshot, task: tuple[int, Path, Path]
) -> tuple[_PartitionSummary, SpillFile, SpillFile]:
    index, history_path, versions_path = task
    snapshot = spilled.load_snapshot(index)
    return (
        _PartitionSummary.from_snapshot(snapshot),
        write_partition(history_path, snapshot.history.to_frame()),
        write_partition(versions_path, to_spill_frame(snapshot.versioned_table)),
    )
