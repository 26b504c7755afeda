"""A table's versions in partitions, each of which a worker can load as a `VersionedTable`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from featureproof.execution.spill import Spill, SpillFile, write_spill
from featureproof.execution.workers import WorkerPool
from featureproof.storage.parquet import to_arrow
from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.partitioning import hash_partition
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.joins import lookup_as_of
from featureproof.transforms.temporal.versioned_table import UNTIL_COLUMN, VersionedTable

Router = Callable[[VersionedTable], Indices]
"""Returns the partition index of each version."""


class Partitions(Protocol):
    @property
    def count(self) -> int: ...

    @property
    def by(self) -> tuple[str, ...]:
        """The columns whose values determine a version's partition; empty if none do."""

    def load_partition(self, index: int) -> VersionedTable: ...


@dataclass(frozen=True)
class SpilledPartitions:
    """Versions on disk with their end times resolved, so that one key may span several partitions."""

    name: str
    zone: str
    key: list[str]
    spill: Spill
    count: int
    by: tuple[str, ...] = ()

    @classmethod
    def from_table(
        cls, versioned_table: VersionedTable, by: tuple[str, ...], count: int, workers: WorkerPool
    ) -> SpilledPartitions:
        """Spill an in-memory table into `count` partitions by the columns `by`."""
        paths = workers.create_scratch_paths(count)
        boundaries = np.linspace(0, len(versioned_table.known_at), count + 1).astype(int)
        route = partial(route_by_columns, by, count)
        files = [
            _spill_versions(
                versioned_table.take_versions(np.arange(boundaries[index], boundaries[index + 1])),
                route,
                count,
                path,
            )
            for index, path in enumerate(paths)
        ]
        return cls(
            versioned_table.name,
            versioned_table.timezone,
            versioned_table.key,
            Spill.from_files(files),
            count,
            by,
        )

    def load_partition(self, index: int) -> VersionedTable:
        return self.load_partitions(range(index, index + 1))

    def load_partitions(self, indices: range) -> VersionedTable:
        frame = self.spill.read(indices)
        is_open_ended = (frame[UNTIL_COLUMN] == MAX_TIMESTAMP).all()
        return VersionedTable.from_frame(
            self.name, frame.drop(columns=UNTIL_COLUMN) if is_open_ended else frame, self.zone, self.key
        )


@dataclass(frozen=True)
class DerivedPartitions:
    """Partitions that are computed one to one from those of `source`."""

    source: Partitions

    @property
    def count(self) -> int:
        return self.source.count

    @property
    def by(self) -> tuple[str, ...]:
        return self.source.by


@dataclass(frozen=True)
class LookupPartitions(DerivedPartitions):
    """Versions with the extra column `alias`: `table.column` as known when each version arrived."""

    lookup_source: Partitions
    graph: FeatureGraph
    table: str
    column: str
    alias: str

    def load_partition(self, index: int) -> VersionedTable:
        source, tables = (
            self.source.load_partition(index),
            {self.table: self.lookup_source.load_partition(index % self.lookup_source.count)},
        )
        keys = {name: source.get_column(name) for name in self.graph.get_join_key(self.table)}
        values = lookup_as_of(self.graph, tables, self.table, self.column, keys, source.arrived_at + 1)
        tables[self.table].clear_cache()
        return replace(source, frame=source.frame.assign(**{self.alias: values}), _memo={})


@dataclass(frozen=True)
class FilteredPartitions(DerivedPartitions):
    """The versions that `filter_versions` returns for each partition of `source`."""

    filter_versions: Callable[[VersionedTable], VersionedTable]

    def load_partition(self, index: int) -> VersionedTable:
        return self.filter_versions(self.source.load_partition(index))


def route_by_columns(by: tuple[str, ...], count: int, versioned_table: VersionedTable) -> Indices:
    return hash_partition(
        [versioned_table.get_column(name) for name in by], len(versioned_table.known_at), count
    )


def shuffle_partitions(
    partitions: Partitions, route: Router, count: int, workers: WorkerPool, by: tuple[str, ...] = ()
) -> SpilledPartitions:
    """Redistribute the versions of `partitions` into `count` new partitions, as `route` assigns them."""
    results = workers.map_ordered(
        partial(_shuffle_partition, partitions, route, count),
        [*enumerate(workers.create_scratch_paths(partitions.count))],
    )
    return SpilledPartitions(*results[0][1], Spill.from_files([file for file, _ in results]), count, by)


def _shuffle_partition(
    partitions: Partitions, route: Router, count: int, task: tuple[int, Path]
) -> tuple[SpillFile, tuple[str, str, list[str]]]:
    versioned_table = partitions.load_partition(task[0])
    return _spill_versions(versioned_table, route, count, task[1]), (
        versioned_table.name,
        versioned_table.timezone,
        versioned_table.key,
    )


def _spill_versions(versioned_table: VersionedTable, route: Router, count: int, path: Path) -> SpillFile:
    return write_spill(path, to_arrow(to_spill_frame(versioned_table)), route(versioned_table), count)


def to_spill_frame(versioned_table: VersionedTable) -> pd.DataFrame:
    """Return the table as a frame that has the `UNTIL` column even if none of its versions ends."""
    frame = versioned_table.to_frame()
    return frame if UNTIL_COLUMN in frame else frame.assign(**{UNTIL_COLUMN: MAX_TIMESTAMP})
