"""Access to a definition's tables: whole, one partition at a time, or repartitioned by a join's keys."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from featureproof.execution.label_masking import mask_label_copies
from featureproof.execution.partitions import (
    LookupPartitions,
    Partitions,
    SpilledPartitions,
    route_by_columns,
    shuffle_partitions,
)
from featureproof.execution.snapshots import InMemorySnapshot, SnapshotPartitions
from featureproof.execution.streaming import SpilledSnapshot
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.snapshot import View
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.batches import estimate_memory_bytes
from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP
from featureproof.transforms.temporal.versioned_table import VersionedTable

Column = tuple[str, str]
"""A table name and a column name."""


class TableCatalog:
    def __init__(
        self,
        reader: TableReader,
        tables: Mapping[str, Partitions],
        workers: WorkerPool,
        snapshots: Mapping[str, Partitions] | None = None,
    ) -> None:
        """`snapshots` are the tables with their histories, where `tables` hold only resolved versions."""
        self._unmasked = tables
        self._snapshots = tables if snapshots is None else snapshots
        self._views: dict[tuple[View, str | None], TableCatalog] = {}
        self.reader, self.workers = reader, workers
        self.definition = reader.definition.without_features()
        self.tables = LazyMapping(tables, partial(mask_label_copies, reader, tables, workers))
        self.versioned_tables = LazyMapping(tables, self._load_whole_table)
        """Each table loaded into memory whole, at any size, for work that cannot be partitioned."""
        self._partitionings: dict[str, list[Partitions]] = {}
        self._join_partitions: dict[tuple[str, tuple[Column, ...]], Partitions] = {}

    def get_snapshots(self, table: str) -> SnapshotPartitions | None:
        snapshots = self._snapshots.get(table)
        return snapshots if isinstance(snapshots, InMemorySnapshot | SpilledSnapshot) else None

    def get_complete_until(self, table: str) -> int:
        """Return the last complete snapshot of `table` if its export is incomplete, else `MAX_TIMESTAMP`."""
        snapshots = self.get_snapshots(table)
        return log.complete_until if snapshots and (log := snapshots.assessment.log) else MAX_TIMESTAMP

    def select_view(self, view: View, table: str | None = None) -> TableCatalog:
        """Return the catalog with `table`, or by default every table, in another `view` of its history."""

        def select_table(name: str) -> Partitions:
            snapshots = self.get_snapshots(name) if table in (name, None) else None
            return snapshots.select_view(view) if snapshots else self._unmasked[name]

        if (view, table) not in self._views:
            self._views[view, table] = TableCatalog(
                self.reader, LazyMapping(self.tables, select_table), self.workers, {}
            )
        return self._views[view, table]

    def is_partitioned(self, table: str) -> bool:
        return self.workers.partitions_every_table or not isinstance(self.tables[table], InMemorySnapshot)

    def map_partitions[T](
        self, table: str, function: Callable[[VersionedTable], T], by: Sequence[str] = ()
    ) -> Iterator[T]:
        """Yield `function` of each partition of `table`, in any order. Versions equal in `by` share one."""
        partitions = self.tables[table]
        partitions = partitions if _is_partitioned_by(partitions, by) else self._get_partitions_by(table, by)
        if partitions.count == 1:
            yield function(partitions.load_partition(0))
            return
        for _, result in self.workers.map_unordered(
            lambda index: function(partitions.load_partition(index)), range(partitions.count)
        ):
            yield result

    def get_partitions_for_join(self, table: str, columns: Sequence[Column]) -> Partitions:
        """Return `table` with the join keys `columns`, named by `get_join_alias` and partitioned by them."""
        if (key := (table, tuple(columns))) not in self._join_partitions:
            self._join_partitions[key] = self._build_join_partitions(table, columns)
        return self._join_partitions[key]

    def _load_whole_table(self, table: str) -> VersionedTable:
        partitions = self.tables[table]
        return (
            partitions if partitions.count == 1 else self._shuffle_by_columns(partitions, (), 1)
        ).load_partition(0)

    def _get_partitions_by(self, table: str, columns: Sequence[str]) -> Partitions:
        """Return `table` on disk, partitioned by a subset of its own `columns`, which may be empty."""
        if table not in self._partitionings:
            self._partitionings[table] = [self._spill_table(table, tuple(columns))]
        partitionings = self._partitionings[table]
        if not any(_is_partitioned_by(partitioning, columns) for partitioning in partitionings):
            partitionings.append(self._shuffle_by_columns(partitionings[0], columns, partitionings[0].count))
        return next(
            partitioning for partitioning in partitionings if _is_partitioned_by(partitioning, columns)
        )

    def _spill_table(self, table: str, by: tuple[str, ...]) -> Partitions:
        if not isinstance(partitions := self.tables[table], InMemorySnapshot):
            return partitions
        versioned_table = partitions.load_partition(0)
        cost = estimate_memory_bytes(
            len(versioned_table.known_at), int(versioned_table.frame.memory_usage(deep=True).sum())
        )
        count = self.workers.choose_partition_count(cost) if self.is_partitioned(table) else 1
        return SpilledPartitions.from_table(versioned_table, by, count, self.workers)

    def _build_join_partitions(self, table: str, columns: Sequence[Column]) -> Partitions:
        graph = self.definition.graph
        partitions = self._get_partitions_by(table, [name for owner, name in columns if owner == table])
        for owner, name in columns:
            if owner != table:
                other = self._get_partitions_by(owner, graph.get_join_key(owner))
                if other.count > 1 and (partitions.by != other.by or partitions.count % other.count):
                    partitions = self._shuffle_by_columns(
                        partitions, other.by, max(partitions.count, other.count)
                    )
                partitions = LookupPartitions(
                    partitions, other, graph, owner, name, get_join_alias(table, (owner, name))
                )
        names = [get_join_alias(table, column) for column in columns]
        return (
            partitions
            if _is_partitioned_by(partitions, names)
            else self._shuffle_by_columns(partitions, names, partitions.count)
        )

    def _shuffle_by_columns(self, partitions: Partitions, by: Sequence[str], count: int) -> Partitions:
        return shuffle_partitions(
            partitions, partial(route_by_columns, tuple(by), count), count, self.workers, tuple(by)
        )


def get_join_alias(table: str, column: Column) -> str:
    """Return the name under which the partitions of `table` hold the join key `column`."""
    owner, name = column
    return name if owner == table else f"__by_{owner}_{name}".replace(".", "_")


def _is_partitioned_by(partitions: Partitions, columns: Sequence[str]) -> bool:
    """Return whether versions that are equal in `columns` always share one of `partitions`."""
    return (
        partitions.count == 1 or not columns or (bool(partitions.by) and set(partitions.by) <= set(columns))
    )
