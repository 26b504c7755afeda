"""The `lookup` kind: a point-in-time join of one table column."""

from typing import Any, ClassVar, Literal

import pandas as pd

from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.joins import By, find_latest_versions, get_join_edges, take_version_values
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.provenance import Provenance, trace_join, trace_lookup
from featureproof.transforms.engine.scope import Scope, State


class Lookup(Kind):
    """A column of a static or versioned table, from the latest matching version known before `as_of`.

    In a table of events without a `key`, that is the known event with the latest `happened_at`.
    """

    example: ClassVar[dict[str, Any]] = {"of": "customers.city", "max_age": "365d"}

    kind: Literal["lookup"] = "lookup"
    of: str
    """`table.column`."""
    by: By | None = None
    """The join columns; by default the table's key, or the entity where it has none."""
    max_age: Duration | None = None
    """Gives null where the version became known longer ago than this."""

    def get_join_columns(self, graph: FeatureGraph) -> dict[str, str]:
        """Return the join as `{table column: reference on the prediction row}`."""
        return (
            {name: name for name in graph.get_join_key(self.of.partition(".")[0])}
            if self.by is None
            else self.by
        )

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        table, _, column = self.of.partition(".")
        if table == "row" or not column:
            raise FeatureproofError(
                f'a lookup reads `table.column`, not "{self.of}". For the row\'s columns, use `kind: column`.'
            )
        graph.get_table(table)
        return [Edge("table", table, column), *get_join_edges(graph, table, self.get_join_columns(graph))]

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        return scope.world.provider.lookup_values(scope, name, self)

    def compute_from_tables(self, name: str, scope: Scope) -> pd.DataFrame:
        """Compute the output from the in-memory tables of `scope`. The `TableProvider` calls this."""
        graph = scope.graph
        table, _, column = self.of.partition(".")
        versioned_table, by = scope.world.tables[table], self.get_join_columns(graph)

        def find_versions() -> Indices:
            keys = {
                right_key: scope.column(graph.qualify_left_key(left_key))
                for right_key, left_key in by.items()
            }
            return find_latest_versions(graph, scope.world.tables, table, column, keys, scope.as_of)

        tie_column = None if versioned_table.is_identified_by(by) else column
        versions = scope.get_or_compute((versioned_table, tie_column, *by.items()), find_versions)
        return take_version_values(versioned_table, column, versions, scope.as_of, self.max_age).to_frame(
            name
        )

    def trace_provenance(self, scope: Scope) -> list[Provenance]:
        (table, _, column), by = self.of.partition("."), self.get_join_columns(scope.graph)
        return [trace_lookup(scope, table, column, by, self.max_age), *trace_join(scope, by)]
