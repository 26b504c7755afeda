"""Pruning of the versions that are too old for a feature to read from a batch of rows."""

from dataclasses import replace

from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.temporal.versioned_table import VersionedTable

MAX_COPIED_SHARE = 0.5
"""The largest share of a table that is copied in order to skip the rest."""


def prune_old_versions(scope: Scope, name: str) -> Scope:
    """Return a scope over the same rows with only the versions that the feature `name` can read.

    The caller provides the values of the feature's parents.
    """
    if not len(scope):
        return scope
    inputs, min_as_of = scope.world, int(scope.as_of.min())
    limits = scope.graph.features[name].earliest(scope.graph, min_as_of)
    if not all(map(inputs.provider.is_in_memory, limits)):
        return scope

    def build_scope() -> Scope:
        recent = {
            table: _take_versions_since(inputs.tables[table], timestamp)
            for table, timestamp in limits.items()
        }
        if all(versioned_table is inputs.tables[table] for table, versioned_table in recent.items()):
            return scope
        tables = LazyMapping(inputs.tables, lambda table: recent.get(table) or inputs.tables[table])
        return Scope(replace(inputs, tables=tables), scope.rows, scope.fit)

    return scope.get_or_compute(("pruned", *limits.items()), build_scope)


def _take_versions_since(versioned_table: VersionedTable, timestamp: int) -> VersionedTable:
    is_recent = versioned_table.happened_at >= timestamp
    return (
        versioned_table.take_versions(is_recent)
        if is_recent.sum() < MAX_COPIED_SHARE * len(is_recent)
        else versioned_table
    )
