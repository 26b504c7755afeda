"""Provenance of one prediction row's value: the table rows that it used, and those that it excluded."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from featureproof.transforms.core.columns import Indices, Mask
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.timestamps import NULL_TIMESTAMP
from featureproof.transforms.engine.joins import find_latest_versions, get_event_index, take_version_values
from featureproof.transforms.engine.scope import LabelledRows, Scope
from featureproof.transforms.temporal.event_index import get_join_keys
from featureproof.transforms.temporal.versioned_table import VersionedTable


@dataclass(frozen=True, eq=False)
class Provenance:
    """Indices of the versions of one table, each array oldest first."""

    versioned_table: VersionedTable
    used: Indices
    not_yet_known: Indices
    superseded: Indices
    """Known before `as_of`, but replaced or withdrawn."""
    skipped: Indices
    """Visible, but null, filtered out or too old."""


def trace_window(scope: Scope, table: str, by: Mapping[str, str], within: Mask, counted: Mask) -> Provenance:
    """Trace a window for a scope of one row.

    `within` marks the versions in the window's span, and `counted` those that have a value.
    """
    versioned_table = scope.world.tables[table]
    rows = _find_matching_versions(scope, table, by, versioned_table.happened_at)
    rows = rows[within[rows] & (versioned_table.happened_at[rows] != NULL_TIMESTAMP)]
    visible, known = (
        versioned_table.is_visible_at(scope.as_of[0])[rows],
        versioned_table.is_known_before(scope.as_of[0])[rows],
    )
    used = visible & counted[rows]
    return Provenance(
        versioned_table, rows[used], rows[~known], rows[known & ~visible], rows[visible & ~used]
    )


def trace_lookup(
    scope: Scope, table: str, column: str, by: Mapping[str, str], max_age: Duration | None
) -> Provenance:
    """Trace the lookup of `table.column` for a scope of one row."""
    graph, tables, as_of = scope.graph, scope.world.tables, scope.as_of
    versioned_table = tables[table]
    keys = {right_key: scope.column(graph.qualify_left_key(left_key)) for right_key, left_key in by.items()}
    latest = find_latest_versions(graph, tables, table, column, keys, as_of)
    is_null, is_null_at_any_age = (
        take_version_values(versioned_table, column, latest, as_of, age).isna()[0] for age in (max_age, None)
    )
    rows = _find_matching_versions(scope, table, by, versioned_table.known_at)
    is_latest, known, is_too_old = (
        rows == latest[0],
        versioned_table.is_known_before(as_of[0])[rows],
        is_null != is_null_at_any_age,
    )
    return Provenance(
        versioned_table,
        rows[is_latest & ~is_too_old],
        rows[~known],
        rows[known & ~is_latest],
        rows[is_latest & is_too_old],
    )


def trace_labels(scope: Scope, labelled: LabelledRows, name: str, matches: Mask) -> Provenance:
    """Trace the `labelled` rows that `matches` selects, as a table whose rows are known when they settle."""
    frame = labelled.rows[[*scope.graph.entity, "as_of"]].assign(label=labelled.label)
    versioned_table = VersionedTable(
        name, frame, scope.graph.timezone, [], labelled.settled, labelled.settled
    )
    rows = np.flatnonzero(matches)
    rows = rows[np.argsort(labelled.settled[rows], kind="stable")]
    known = versioned_table.is_known_before(scope.as_of[0])[rows]
    return Provenance(versioned_table, rows[known], rows[~known], rows[:0], rows[:0])


def trace_references(scope: Scope, references: list[str]) -> list[Provenance]:
    """Trace those `references` that are `table.column`, which are looked up by the table's key."""
    graph = scope.graph
    edges = [edge for edge in map(graph.resolve_reference, references) if edge.source == "table"]
    return [
        trace_lookup(
            scope,
            edge.name,
            str(edge.column),
            {key: f"row.{key}" for key in graph.get_join_key(edge.name)},
            None,
        )
        for edge in edges
    ]


def trace_join(scope: Scope, by: Mapping[str, str]) -> list[Provenance]:
    """Trace the left join keys in `by` that are themselves looked up."""
    return trace_references(scope, [scope.graph.qualify_left_key(left_key) for left_key in by.values()])


def _find_matching_versions(scope: Scope, table: str, by: Mapping[str, str], times: np.ndarray) -> Indices:
    """Return every version that the join matches, sorted by `times`."""
    keys = get_event_index(scope.graph, scope.world.tables, table, list(by)).keys
    (code,) = keys.find_codes(
        get_join_keys([scope.column(scope.graph.qualify_left_key(left_key)) for left_key in by.values()], 1)
    )
    rows = np.flatnonzero((keys.codes == code) & (code >= 0))
    return rows[np.argsort(times[rows], kind="stable")]
