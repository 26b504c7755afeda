"""Co-partitioned joins: routing rows to the partition that has their events, and reordering the results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from featureproof.execution.partitions import (
    FilteredPartitions,
    Partitions,
    SpilledPartitions,
    shuffle_partitions,
)
from featureproof.execution.spill import Spill, write_spill
from featureproof.execution.workers import WorkerPool
from featureproof.storage.parquet import to_arrow
from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.concatenation import concat_columns
from featureproof.transforms.core.partitioning import group_by_partition, hash_partition
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, Timestamps
from featureproof.transforms.temporal.versioned_table import VersionedTable

PartitionFunction = Callable[[VersionedTable, pd.DataFrame], pd.DataFrame]
"""Given one partition's versions and request rows, returns one result row per request row."""
TimeRangeFunction = Callable[[Indices], tuple[int, int]]
"""Given row indices, returns the first and the last event timestamp that those rows can read."""

HASH_BATCH_ROWS = 1_000_000


@dataclass(frozen=True)
class CopartitionedJoin:
    """A join of prediction rows with `count` table partitions."""

    load_partition: Callable[[int], VersionedTable]
    count: int
    partitions: Indices
    """The partition index of each row."""

    def map_partitions(
        self, function: PartitionFunction, rows: pd.DataFrame, workers: WorkerPool
    ) -> dict[str, pd.Series]:
        """Return the result columns of `function`, in the order of `rows`.

        Every partition is visited, so that invalid data in any of them raises, as it does in memory.
        """
        (path,) = workers.create_scratch_paths(1)
        spill = Spill.from_files([write_spill(path, to_arrow(rows), self.partitions, self.count)])
        try:
            results = workers.map_unordered(
                partial(_run_partition, function, self.load_partition, spill), range(self.count)
            )
            return _restore_row_order(results, *group_by_partition(self.partitions, self.count))
        finally:
            spill.delete()


@contextmanager
def partition_by_time(
    source: Partitions, as_of: Timestamps, get_time_range: TimeRangeFunction, workers: WorkerPool
) -> Iterator[CopartitionedJoin]:
    """Partition a join without keys: rows by `as_of`, each part with the versions in its time range."""
    order = np.argsort(as_of, kind="stable")
    parts = np.array_split(order, max(1, min(source.count, len(order))))
    spans = np.array([get_time_range(part) if len(part) else (0, 0) for part in parts])
    if (spans == spans[0]).all():  # each would load the same versions
        parts, spans = [order], spans[:1]
    partitions = np.empty(len(order), np.uint16)
    partitions[order] = np.repeat(np.arange(len(parts), dtype=np.uint16), list(map(len, parts)))
    del order, parts
    spans[:, 1] = np.minimum(spans[:, 1], MAX_TIMESTAMP - 1) + 1
    boundaries = np.unique(spans)
    versions = shuffle_partitions(
        FilteredPartitions(source, partial(_take_time_range, boundaries[0], boundaries[-1])),
        partial(_route_by_period, boundaries),
        len(boundaries) + 1,
        workers,
    )
    periods = [range(first, stop) for first, stop in np.searchsorted(boundaries, spans, "right")]
    try:
        yield CopartitionedJoin(partial(_load_periods, versions, periods), len(periods), partitions)
    finally:
        versions.spill.delete()


def _take_time_range(first: int, stop: int, versioned_table: VersionedTable) -> VersionedTable:
    is_in_range = (first <= versioned_table.happened_at) & (versioned_table.happened_at < stop)
    return versioned_table if is_in_range.all() else versioned_table.take_versions(is_in_range)


def _route_by_period(boundaries: Timestamps, versioned_table: VersionedTable) -> Indices:
    return np.searchsorted(boundaries, versioned_table.happened_at, "right")


def _load_periods(versions: SpilledPartitions, periods: list[range], index: int) -> VersionedTable:
    return versions.load_partitions(periods[index])


def assign_row_partitions(keys: pd.DataFrame, count: int) -> Indices:
    """Return `hash_partition` of `keys`, in batches, because keys are hashed as text, which is large."""
    partitions = np.empty(len(keys), np.uint16)
    for start in range(0, len(keys), HASH_BATCH_ROWS):
        batch = keys[start : start + HASH_BATCH_ROWS]
        partitions[start : start + len(batch)] = hash_partition(
            [batch[name] for name in batch], len(batch), count
        )
    return partitions


def _run_partition(
    function: PartitionFunction, load_partition: Callable[[int], VersionedTable], rows: Spill, index: int
) -> pd.DataFrame:
    versions = load_partition(index)
    result = function(versions, rows.read([index]))
    versions.clear_cache()
    return result


def _restore_row_order(
    results: Iterable[tuple[int, pd.DataFrame]], order: Indices, bounds: Indices
) -> dict[str, pd.Series]:
    """Merge the partitions' results. Floats are scattered as they arrive, so they are never held twice."""
    floats: dict[str, np.ndarray] = {}
    others: dict[str, dict[int, pd.Series]] = {}
    for index, result in results:
        for name, values in result.items():
            chunks = others.setdefault(name, {})
            if values.dtype != np.float64:
                chunks[index] = values
                continue
            if name not in floats:
                floats[name] = np.empty(len(order))
            floats[name][order[bounds[index] : bounds[index + 1]]] = values.to_numpy()

    def merge_column(name: str) -> pd.Series:
        if not (chunks := others.pop(name)):
            return pd.Series(floats[name], copy=False)
        parts = [
            chunks.pop(index) if index in chunks else pd.Series(floats[name][rows])
            for index, rows in enumerate(np.split(order, bounds[1:-1]))
        ]
        inverse_order = np.empty(len(order), np.int64)
        inverse_order[order] = np.arange(len(order))
        return concat_columns(parts).take(inverse_order).reset_index(drop=True)

    return {name: merge_column(name) for name in list(others)}
