"""The partitioned `TableProvider`: windows and lookups one partition at a time, by the in-memory kinds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeGuard, cast

import pandas as pd

from featureproof.execution.catalog import Column, TableCatalog, get_join_alias
from featureproof.execution.copartitioned_join import (
    CopartitionedJoin,
    TimeRangeFunction,
    assign_row_partitions,
    partition_by_time,
)
from featureproof.execution.partitions import FilteredPartitions
from featureproof.transforms.core.columns import Floats, Indices
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, NULL_TIMESTAMP, Timestamps
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.joins import get_join_edges
from featureproof.transforms.engine.scope import (
    FeatureError,
    FeatureInputs,
    InMemoryProvider,
    Intervals,
    JoinKind,
    Scope,
)
from featureproof.transforms.kinds.lookup import Lookup
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.versioned_table import VersionedTable

type BuiltinJoin = Window | Lookup


@dataclass(frozen=True)
class JoinSpec:
    """An equi-join of prediction rows (`left_keys`, as references) to `table` (`right_keys`)."""

    table: str
    right_keys: tuple[Column, ...]
    left_keys: tuple[str, ...]

    @classmethod
    def from_kind(cls, graph: FeatureGraph, kind: BuiltinJoin) -> JoinSpec:
        table, by = kind.of.partition(".")[0], kind.get_join_columns(graph)
        edges = [get_join_edges(graph, table, {right_key: left_key})[1] for right_key, left_key in by.items()]
        right_keys = tuple((edge.name, str(edge.column)) for edge in edges)
        return cls(table, right_keys, tuple(map(graph.qualify_left_key, by.values())))

    def is_partitioned(self, catalog: TableCatalog) -> bool:
        return any(map(catalog.is_partitioned, [self.table, *(table for table, _ in self.right_keys)]))

    def get_request_rows(self, scope: Scope) -> pd.DataFrame:
        """Return the columns that a worker needs: `as_of`, and the left keys as `__0`, `__1` and so on."""
        keys = {f"__{index}": scope.column(reference) for index, reference in enumerate(self.left_keys)}
        return pd.DataFrame({"as_of": scope.rows["as_of"], **keys}, copy=False)

    def rewrite_kind[K: BuiltinJoin](self, kind: K) -> K:
        """Return `kind` as a join of `get_request_rows` to columns that the partitions themselves hold."""
        by = {
            get_join_alias(self.table, column): f"row.__{index}"
            for index, column in enumerate(self.right_keys)
        }
        return cast(K, kind.model_copy(update={"by": by}))

    @contextmanager
    def copartition_rows(
        self,
        catalog: TableCatalog,
        rows: pd.DataFrame,
        as_of: Timestamps,
        get_time_range: TimeRangeFunction,
        known_before: int | None = None,
    ) -> Iterator[CopartitionedJoin]:
        """Assign `rows` to the table's partitions: by key or, for a join without keys, by time."""
        partitions = catalog.get_partitions_for_join(self.table, self.right_keys)
        partitions = (
            partitions
            if known_before is None
            else FilteredPartitions(partitions, partial(VersionedTable.truncate_at, as_of=known_before))
        )
        if not self.right_keys and partitions.count > 1:
            with partition_by_time(partitions, as_of, get_time_range, catalog.workers) as join:
                yield join
            return
        names = [get_join_alias(self.table, column) for column in self.right_keys]
        keys = rows[[f"__{names.index(name)}" for name in partitions.by if partitions.count > 1]]
        yield CopartitionedJoin(
            partitions.load_partition, partitions.count, assign_row_partitions(keys, partitions.count)
        )


@dataclass(frozen=True)
class PartitionedProvider(InMemoryProvider):
    """The `TableProvider` that joins one partition at a time, and in memory where the tables fit.

    Only joins are partitioned. Every other kind sees all rows at once, so encoder statistics stay global.
    """

    catalog: TableCatalog
    known_before: int | None = None
    _in_memory_features: set[str] = field(default_factory=set)

    def aggregate_windows(self, scope: Scope, name: str, window: JoinKind) -> pd.DataFrame:
        frame = self._compute_partitioned(scope, name, window)
        return super().aggregate_windows(scope, name, window) if frame is None else frame

    def lookup_values(self, scope: Scope, name: str, lookup: JoinKind) -> pd.DataFrame:
        frame = self._compute_partitioned(scope, name, lookup)
        return super().lookup_values(scope, name, lookup) if frame is None else frame

    def lookup_column(self, scope: Scope, table: str, column: str) -> pd.Series:
        if self.is_in_memory(table):
            return super().lookup_column(scope, table, column)
        reference = f"{table}.{column}"
        kind = Lookup(of=reference, by={name: f"row.{name}" for name in scope.graph.get_join_key(table)})
        join = JoinSpec.from_kind(scope.graph, kind)
        try:
            (values,) = self._execute_join(scope, join, {reference: kind}).values()
        except FeatureError as error:  # the error belongs to the feature that reads the column
            raise FeatureproofError(error.problem) from None
        return values

    def aggregate_intervals[K: JoinKind](
        self,
        scope: Scope,
        window: K,
        intervals: Intervals,
        aggregate: Callable[[Scope, K, Intervals], Floats],
    ) -> Floats:
        catalog = self.catalog
        if not _is_builtin_join(window):
            return aggregate(scope, window, intervals)
        if not (join := JoinSpec.from_kind(scope.graph, window)).is_partitioned(catalog):
            return aggregate(scope, cast(K, window), intervals)

        def get_time_range(indices: Indices) -> tuple[int, int]:
            return int(intervals.start[indices].min()), int(intervals.end[indices].max())

        rows = join.get_request_rows(scope).assign(**intervals._asdict())
        function = partial(
            _aggregate_partition, catalog.definition.graph, join.rewrite_kind(window), aggregate
        )
        with join.copartition_rows(catalog, rows, scope.as_of, get_time_range, self.known_before) as joined:
            return joined.map_partitions(function, rows, catalog.workers)["value"].to_numpy()

    def map_partitions[T](
        self, scope: Scope, table: str, function: Callable[[VersionedTable], T], by: Sequence[str] = ()
    ) -> Iterator[T]:
        if (as_of := self.known_before) is None:
            return self.catalog.map_partitions(table, function, by)
        return self.catalog.map_partitions(table, lambda part: function(part.truncate_at(as_of)), by)

    def is_in_memory(self, table: str) -> bool:
        return not self.catalog.is_partitioned(table)

    def truncate_at(self, as_of: int) -> PartitionedProvider:
        return replace(self, known_before=as_of)

    def _compute_partitioned(self, scope: Scope, name: str, kind: object) -> pd.DataFrame | None:
        """Return the columns of the feature `name`, or `None` if it is to be computed in memory.

        Every feature with the same join is computed too and stored in `scope`, because loading a partition
        is most of the work.
        """
        graph = scope.graph
        if name in self._in_memory_features or graph.features.get(name) is not kind:
            return None
        if not _is_builtin_join(kind):
            return None
        if not (join := JoinSpec.from_kind(graph, kind)).is_partitioned(self.catalog):
            self._in_memory_features.add(name)
            return None
        kinds = {
            feature: other
            for feature, other in graph.features.items()
            if _is_builtin_join(other)
            and JoinSpec.from_kind(graph, other) == join
            and (feature == name or self._has_loaded_columns(graph, feature))
        }
        columns = self._execute_join(scope, join, kinds)
        frames = {
            feature: pd.DataFrame(
                {output: columns[f"{feature}.{output}"] for output in other.outputs(feature) or ()},
                copy=False,
            )
            for feature, other in kinds.items()
        }
        for feature, frame in frames.items():
            if not scope.has_feature_values(feature):
                scope.set_feature_values(feature, frame)
        return frames[name]

    def _has_loaded_columns(self, graph: FeatureGraph, name: str) -> bool:
        """Scoring defines every feature of the project file, but loads only the serving models' columns."""
        loaded = {use.edge for use in self.catalog.reader.uses}
        return all(edge in loaded for edge in graph.get_edges(name) if edge.source == "table" and edge.column)

    def _execute_join(
        self, scope: Scope, join: JoinSpec, kinds: Mapping[str, BuiltinJoin]
    ) -> dict[str, pd.Series]:
        """Return the output columns of `kinds`, each named `<feature>.<output>`."""
        catalog, rows = self.catalog, join.get_request_rows(scope)
        rewritten = {name: join.rewrite_kind(kind) for name, kind in kinds.items()}
        graph = replace(scope.graph, features=rewritten)

        def get_time_range(indices: Indices) -> tuple[int, int]:
            first, last = int(scope.as_of[indices].min()), int(scope.as_of[indices].max())
            earliest = min(
                kind.earliest(graph, first).get(join.table, NULL_TIMESTAMP) for kind in rewritten.values()
            )
            return earliest, MAX_TIMESTAMP if earliest == NULL_TIMESTAMP else last

        with join.copartition_rows(catalog, rows, scope.as_of, get_time_range, self.known_before) as joined:
            return joined.map_partitions(partial(_compute_partition, graph), rows, catalog.workers)


def _compute_partition(graph: FeatureGraph, table: VersionedTable, rows: pd.DataFrame) -> pd.DataFrame:
    scope = Scope(FeatureInputs(graph, {table.name: table}), rows)
    return pd.concat([scope.compute_feature(name).add_prefix(f"{name}.") for name in graph.features], axis=1)


def _aggregate_partition(
    graph: FeatureGraph,
    window: BuiltinJoin,
    aggregate: Callable[[Scope, Any, Intervals], Floats],
    table: VersionedTable,
    rows: pd.DataFrame,
) -> pd.DataFrame:
    scope = Scope(FeatureInputs(graph, {table.name: table}), rows)
    intervals = Intervals(*(rows[name].to_numpy() for name in Intervals._fields))
    return pd.DataFrame({"value": aggregate(scope, window, intervals)})


def _is_builtin_join(kind: object) -> TypeGuard[BuiltinJoin]:
    """A user's subclass may read more than its join declares, so it is computed in memory."""
    return type(kind) in (Window, Lookup)
