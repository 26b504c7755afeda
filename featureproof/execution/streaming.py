"""Streaming a table's files, and its history, batch by batch into spilled partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from featureproof.config.definition import ModelDefinition
from featureproof.execution.spill import Spill, SpillFile, cast_column, collect_column_types, write_spill
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.absences import Assessment
from featureproof.ingestion.history import RowIdAllocator, TableHistory, get_next_row_id
from featureproof.ingestion.schemas import restore_booleans
from featureproof.ingestion.snapshot import TableSnapshot, View
from featureproof.ingestion.snapshot_log import SnapshotLog
from featureproof.io.batches import RowRange, group_into_batches, read_batch, read_first_header
from featureproof.io.dtypes import to_frame
from featureproof.io.file_batch import FileBatch, ReadRequest
from featureproof.io.formats import read_file_batch
from featureproof.io.read import add_source_location, find_common_type, merge_headers
from featureproof.storage.parquet import read_batches, read_metadata
from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.partitioning import hash_partition
from featureproof.transforms.core.schema import TableSchema
from featureproof.transforms.temporal.versioned_table import VersionedTable
from featureproof.transforms.temporal.versioning import add_derived_columns


@dataclass(frozen=True)
class PartitionLayout:
    """The hash partitioning of a table. A key's versions, and a row and its edits, share a partition."""

    name: str
    definition: ModelDefinition
    by: tuple[str, ...]
    count: int
    has_history: bool

    def assign_partitions(self, rows: pa.Table) -> Indices:
        table = self.definition.tables[self.name]
        needed = {name.casefold() for name in table.get_upstream_columns(self.by)}
        derived = {name: sql for name, sql in table.columns.items() if name.casefold() in needed}
        frame = to_frame(rows.select([name for name in rows.column_names if name.casefold() in needed]))
        declaration = table.model_copy(update={"columns": derived})
        frame = add_derived_columns(self.name, frame, declaration, self.definition.timezone)
        return hash_partition(
            [frame[name] for name in self.by], len(rows), self.count, hash_nulls=self.has_history
        )


@dataclass(frozen=True)
class SpilledHistory:
    rows: Spill
    log: SnapshotLog
    next_row_id: int


@dataclass(frozen=True)
class SpilledSnapshot:
    """A table's source rows in partitions on disk. Each partition is resolved as a whole table is."""

    layout: PartitionLayout
    observed_at: int
    rows: Spill
    history: SpilledHistory | None
    transform: Callable[[TableSnapshot], TableSnapshot] | None = None
    assessment: Assessment = field(default_factory=Assessment)
    """Set by `assess_snapshots`, which must precede `load_partition`."""
    commits: Sequence[tuple[int, Callable[[int], pd.DataFrame]]] = ()
    """As in `TableSnapshot`, but each loader takes a partition index."""
    schema: TableSchema = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.layout.count

    @property
    def by(self) -> tuple[str, ...]:
        return self.layout.by

    def read_source_rows(self, index: int) -> pd.DataFrame:
        return restore_booleans(self.layout.name, self.schema, self.rows.read([index]))

    def load_snapshot(self, index: int) -> TableSnapshot:
        layout, history = self.layout, self.history
        previous_history = (
            TableHistory.from_frame(history.rows.read([index]), history.log) if history else None
        )
        row_ids = RowIdAllocator((history.next_row_id if history else 0) + index, self.count)
        snapshot = TableSnapshot(
            layout.name,
            layout.definition,
            self.read_source_rows(index),
            self.observed_at,
            previous_history,
            row_ids,
            self.assessment,
        )
        snapshot = replace(
            snapshot, commits=[(timestamp, partial(load, index)) for timestamp, load in self.commits]
        )
        return self.transform(snapshot) if self.transform else snapshot

    def load_partition(self, index: int) -> VersionedTable:
        return self.load_snapshot(index).versioned_table

    def map_snapshots(self, transform: Callable[[TableSnapshot], TableSnapshot]) -> SpilledSnapshot:
        previous = self.transform
        return replace(
            self, transform=(lambda snapshot: transform(previous(snapshot))) if previous else transform
        )

    def select_view(self, view: View) -> SpilledSnapshot:
        return self.map_snapshots(partial(replace, view=view))


@dataclass(frozen=True)
class _BatchSpiller:
    """A task that reads one batch of row ranges and writes it to a spill file."""

    layout: PartitionLayout
    request: ReadRequest
    columns: list[str]
    retyped: frozenset[str] = frozenset()
    types: dict[str, pa.DataType] = field(default_factory=dict)

    def __call__(self, task: tuple[Sequence[RowRange], Path]) -> SpillFile:
        rows = read_batch(task[0], self.request, self.layout.name, self.columns, self.retyped)
        for name, data_type in self.types.items():
            rows = rows.set_column(self.columns.index(name), name, cast_column(rows[name], data_type))
        return write_spill(task[1], rows, self.layout.assign_partitions(rows), self.layout.count)

    def reconcile_types(self, name: str, types: set[pa.DataType]) -> _BatchSpiller:
        """Return the next attempt for a column whose batches differ in `types`, as a whole read would."""
        data_type, as_text = find_common_type(types)
        source = self.request.source
        if not as_text or name in {*self.request.time_columns, *source.time_formats}:
            return replace(self, types=self.types | {name: data_type})
        if name not in self.retyped:
            return replace(self, retyped=self.retyped | {name})
        source = source.model_copy(update={"types": source.types | {name: "text"}})
        return replace(self, request=replace(self.request, source=source))


def read_column_names(
    row_ranges: list[RowRange], request: ReadRequest, table: str, workers: WorkerPool
) -> list[str]:
    """Return the first file's columns if only named columns are read, and otherwise every file's."""
    if request.only_named:
        return read_first_header(row_ranges, request, table)
    first_ranges = [row_range for row_range in row_ranges if not row_range.first_row]
    return merge_headers(
        dict(workers.map_ordered(partial(_read_header, request, table), first_ranges)), request.source, table
    )


def _read_header(request: ReadRequest, table: str, row_range: RowRange) -> tuple[str, FileBatch]:
    with add_source_location(table, row_range.file.name):
        return row_range.file.name, FileBatch(
            read_file_batch(row_range.file, request).header, {}, 0, locate_row=str
        )


def spill_source_rows(
    layout: PartitionLayout,
    request: ReadRequest,
    row_ranges: list[RowRange],
    columns: list[str],
    workers: WorkerPool,
) -> Spill:
    """Spill the table's `columns`, each with one type. Batches whose types disagree are read again."""
    total = sum(row_range.memory_bytes for row_range in row_ranges)
    batches = group_into_batches(row_ranges, min(workers.max_task_bytes, total / layout.count))
    spiller = _BatchSpiller(layout, request, columns)
    tasks = [*zip(batches, workers.create_scratch_paths(len(batches)), strict=True)]
    while True:
        files = workers.map_ordered(spiller, tasks)
        if not (
            mixed_types := {
                name: types for name in columns if len(types := collect_column_types(files, name)) > 1
            }
        ):
            return Spill.from_files(files)
        for name, types in mixed_types.items():
            spiller = spiller.reconcile_types(name, types)


def spill_history(
    layout: PartitionLayout, path: Path, observed_at: int, workers: WorkerPool
) -> SpilledHistory:
    """Spill the history at `path` by `layout`, in this process: workers cannot see the state directory."""
    log, files, next_row_id = SnapshotLog.from_dict(read_metadata(path)), [], 0
    for rows in read_batches(path, workers.max_task_bytes):
        files.append(
            write_spill(
                workers.create_scratch_paths(1)[0], rows, layout.assign_partitions(rows), layout.count
            )
        )
        next_row_id = max(next_row_id, get_next_row_id(rows, max(observed_at, log.snapshots[-1])))
    return SpilledHistory(Spill.from_files(files), log, next_row_id)
