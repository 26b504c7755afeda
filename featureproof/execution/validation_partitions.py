"""A table's source rows in partitions, for validation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from featureproof.config.table import TableConfig
from featureproof.execution.snapshots import SnapshotPartitions
from featureproof.execution.spill import Spill, SpillFile, write_spill
from featureproof.execution.workers import WorkerPool
from featureproof.storage.parquet import to_arrow
from featureproof.transforms.core.partitioning import hash_partition
from featureproof.transforms.core.sql import evaluate_condition
from featureproof.transforms.temporal.versioning import add_derived_columns


@dataclass(frozen=True)
class ValidationPartitions:
    """The source rows that pass `where`, with derived columns: the `PartitionedRows` of `validate_table`."""

    name: str
    table: TableConfig
    zone: str
    snapshots: SnapshotPartitions
    workers: WorkerPool

    @property
    def count(self) -> int:
        return self.snapshots.count

    def map_partitions[T](self, function: Callable[[pd.DataFrame], T], by: str | None = None) -> list[T]:
        load_rows = partial(_load_rows, self.name, self.table, self.zone, self.snapshots)
        if by is None:
            return self.workers.map_partitions(self.count, lambda index: function(load_rows(index)))
        tasks = [*enumerate(self.workers.create_scratch_paths(self.count))]
        spill = Spill.from_files(
            self.workers.map_ordered(partial(_shuffle_partition, load_rows, by, self.count), tasks)
        )
        try:
            return self.workers.map_partitions(self.count, lambda index: function(spill.read([index])))
        finally:
            spill.delete()


def _load_rows(
    name: str, table: TableConfig, timezone: str, snapshots: SnapshotPartitions, index: int
) -> pd.DataFrame:
    frame = add_derived_columns(name, snapshots.read_source_rows(index), table, timezone)
    return (
        frame[evaluate_condition(table.where, frame, timezone, f"tables.{name}.where")]
        if table.where
        else frame
    )


def _shuffle_partition(
    load_rows: Callable[[int], pd.DataFrame], by: str, count: int, task: tuple[int, Path]
) -> SpillFile:
    frame = load_rows(task[0])
    return write_spill(task[1], to_arrow(frame), hash_partition([frame[by]], len(frame), count), count)
