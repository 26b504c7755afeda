"""Joins of prediction rows to a table: the `by` option, the event index and the as-of lookup."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from featureproof.transforms.core.columns import Indices, take_values
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.kernels.grouping import to_read_only
from featureproof.transforms.core.kernels.search import find_last_before_sorted, is_sorted
from featureproof.transforms.core.keys import Codes, KeyIndex, to_key_text
from featureproof.transforms.core.timestamps import (
    MIN_TIMESTAMP,
    NULL_TIMESTAMP,
    Timestamps,
    shift_timestamps,
)
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.temporal.event_index import EventIndex, get_join_keys
from featureproof.transforms.temporal.versioned_table import VersionedTable
from featureproof.transforms.temporal.versioning import find_differences
from featureproof.transforms.temporal.window_sweep import WindowSweep

MIN_BATCH_ROWS = 100
"""A smaller batch is treated as one of many serving requests, for which a full index pays off."""


def _normalize_by(by: Any) -> Any:
    if isinstance(by, str):
        return {by: by}
    if isinstance(by, list) and all(isinstance(item, str | dict) for item in by):
        return {right_key: left_key for item in by for right_key, left_key in _normalize_by(item).items()}
    return by


By = Annotated[
    dict[str, str],
    BeforeValidator(_normalize_by, json_schema_input_type=str | list[str | dict[str, str]] | dict[str, str]),
]
"""Join columns as `{right_key: left_key}`. A name, or a list of names, applies to both sides."""


def get_join_edges(graph: FeatureGraph, table: str, by: Mapping[str, str]) -> list[Edge]:
    """Return the columns that a join to `table` on `by` reads, on both sides."""
    edges = [Edge("table", table, is_join_key=True)]
    for right_key, left_key in by.items():
        other, column = _resolve_right_key(graph, table, right_key)
        edges.append(Edge("table", other, column, is_join_key=True))
        for name in graph.get_join_key(other) if other != table else []:
            edges += [
                Edge("table", other, name, is_join_key=True),
                Edge("table", table, name, is_join_key=True),
            ]
        edges += graph.get_reference_edges(graph.qualify_left_key(left_key), is_join_key=True)
    return edges


def get_event_index(
    graph: FeatureGraph,
    tables: Mapping[str, VersionedTable],
    table: str,
    by: Sequence[str],
    *,
    by_arrival: bool = False,
    tie_breaker: str | None = None,
    requested_keys: Sequence[pd.Series] = (),
) -> EventIndex:
    """Return the versions of `table` sorted by the join columns `by`, then by event or arrival time.

    The index is cached on the table. If its first use is one batch that requests a small share of the keys,
    as an incremental run does, only those keys are sorted and nothing is cached.
    """
    versioned_table = tables[table]
    key_columns = [_resolve_right_key(graph, table, name) for name in by]
    sources = tuple((tables[owner] if owner != table else None, column) for owner, column in key_columns)

    def get_key_column(owner: str, name: str) -> pd.Series:
        if owner == table:
            return versioned_table.get_column(name)
        # An event's key is looked up as of its arrival, so that no later change regroups it.
        keys = {key: versioned_table.get_column(key) for key in graph.get_join_key(owner)}
        return lookup_as_of(graph, tables, owner, name, keys, versioned_table.arrived_at + 1)

    def build_key_index() -> KeyIndex:
        if key_columns and all(owner == table for owner, _ in key_columns):
            return versioned_table.get_key_index([name for _, name in key_columns])
        return KeyIndex(
            get_join_keys(
                [get_key_column(*key_column) for key_column in key_columns], len(versioned_table.known_at)
            )
        )

    key_index, name = (
        versioned_table.get_or_compute(("keys", sources), build_key_index),
        (sources, by_arrival, tie_breaker),
    )
    times = versioned_table.arrived_at if by_arrival else versioned_table.happened_at
    is_first_use = next(versioned_table.get_or_compute(("uses", name), count)) == 0
    if is_first_use and requested_keys and MIN_BATCH_ROWS <= len(requested_keys[0]) < key_index.size // 8:
        return EventIndex(
            versioned_table, key_index, times, tie_breaker, key_codes=key_index.find_codes(requested_keys)
        )
    return versioned_table.get_or_compute(
        ("events", name), lambda: EventIndex(versioned_table, key_index, times, tie_breaker)
    )


def lookup_as_of(
    graph: FeatureGraph,
    tables: Mapping[str, VersionedTable],
    table: str,
    column: str,
    keys: Mapping[str, pd.Series],
    as_of: Timestamps,
    max_age: Duration | None = None,
) -> pd.Series:
    """Return `table.column` from the latest version that matches `keys` and is visible at each `as_of`.

    The value is null where there is none, or where it became known more than `max_age` before `as_of`.
    """
    versions = find_latest_versions(graph, tables, table, column, keys, as_of)
    return take_version_values(tables[table], column, versions, as_of, max_age)


def find_latest_versions(
    graph: FeatureGraph,
    tables: Mapping[str, VersionedTable],
    table: str,
    column: str,
    keys: Mapping[str, pd.Series],
    as_of: Timestamps,
) -> Indices:
    """Return the index of the version that `lookup_as_of` reads per row, or -1.

    `column` breaks ties, which a join on the table's key never has.
    """
    versioned_table = tables[table]
    by_key = versioned_table.is_identified_by(keys)
    if by_key and len(keys) == len(versioned_table.key) and _can_scan_in_order(versioned_table, as_of):
        return _scan_latest_versions(versioned_table, [keys[name] for name in versioned_table.key], as_of)
    events = get_event_index(
        graph, tables, table, list(keys), by_arrival=True, tie_breaker=None if by_key else column
    )
    groups, declaration = (
        events.keys.find_codes(get_join_keys(list(keys.values()), len(as_of))),
        graph.tables[table],
    )
    if not by_key and declaration.static:
        versioned_table.get_or_compute(
            ("one value", events, column), lambda: _require_one_value(events, column, keys)
        )
    elif declaration.happened_at and not versioned_table.key:
        by_event_time = versioned_table.get_or_compute(
            ("event order", events), lambda: _sort_by_event_time(events, column)
        )
        if by_event_time is not events:
            return _sweep_latest_versions(by_event_time, groups, as_of)
    return (
        events.find_latest_versions(groups, as_of)
        if versioned_table.is_known_on_arrival
        else _sweep_latest_versions(events, groups, as_of)
    )


def take_version_values(
    versioned_table: VersionedTable,
    column: str,
    versions: Indices,
    as_of: Timestamps,
    max_age: Duration | None,
) -> pd.Series:
    """Return `column` at the indices `versions`: null for -1, and for versions older than `max_age`."""
    if max_age and len(versioned_table.known_at):
        known, oldest = (
            versioned_table.arrived_at[versions],
            shift_timestamps(as_of, max_age, versioned_table.timezone, -1),
        )
        versions = np.where((known != MIN_TIMESTAMP) & (known < oldest), -1, versions)
    return take_values(versioned_table.get_column(column), versions)


def _can_scan_in_order(versioned_table: VersionedTable, as_of: Timestamps) -> bool:
    """Return whether one pass over the table answers the batch. Of small batches, only the first does."""
    if (
        len(as_of) < MIN_BATCH_ROWS
        or not versioned_table.is_known_on_arrival
        or not is_sorted(to_read_only(as_of))
    ):
        return False
    if 8 * len(as_of) < len(versioned_table.known_at) and next(
        versioned_table.get_or_compute("passes", count)
    ):
        return False
    return versioned_table.is_only_replaced or is_sorted(to_read_only(versioned_table.known_at))


def _scan_latest_versions(
    versioned_table: VersionedTable, key: Sequence[pd.Series], as_of: Timestamps
) -> Indices:
    keys = versioned_table.get_key_index(versioned_table.key)
    codes, *columns = map(to_read_only, (keys.codes, versioned_table.known_at, keys.find_codes(key), as_of))
    versions = find_last_before_sorted(codes, keys.size, *columns)
    versions[
        versioned_table.find_expired(versions, keys, as_of)
    ] = -1  # no earlier version of a key outlasts a later
    return versions


def _sort_by_event_time(events: EventIndex, column: str) -> EventIndex:
    """Return `events` in order of `happened`: the same object if that is their order of arrival."""
    happened, grouped = events.table.happened_at, events.grouped
    sorted_happened = grouped.reorder_values(happened)
    if np.isin(np.flatnonzero(sorted_happened[1:] < sorted_happened[:-1]) + 1, grouped.offsets).all():
        return events
    # Ranks that precede every `as_of`: a lookup also sees an event that is known before it happens.
    ranks = pd.factorize(happened, sort=True)[0] + MIN_TIMESTAMP // 2
    return EventIndex(events.table, events.keys, ranks, column)


def _sweep_latest_versions(events: EventIndex, groups: Codes, as_of: Timestamps) -> Indices:
    """Return the last visible version of each group, where versions become known out of index order."""
    versions = np.arange(len(events.table.known_at), dtype=float)
    sweep = WindowSweep(events, groups, as_of)
    (last_versions,) = sweep.compute_statistics(
        versions, ["last"], [np.full(len(sweep.as_of), NULL_TIMESTAMP)]
    )["last"]
    return np.nan_to_num(last_versions, nan=-1).astype(np.int64)


def _resolve_right_key(graph: FeatureGraph, table: str, name: str) -> tuple[str, str]:
    """Return the table that contains the right join key `name`, and the column's name in it."""
    head, dot, column = name.partition(".")
    if dot and head in graph.tables:
        return head, column
    return table, column if dot and head == "row" else name


def _require_one_value(events: EventIndex, column: str, by: Mapping[str, pd.Series]) -> None:
    """Raise if a key matches several values of `column`: a static table has no time to order them by."""
    versioned_table, order = events.table, events.grouped.order
    order = order[versioned_table.known_at[order] == MIN_TIMESTAMP]
    pairs = np.flatnonzero(events.keys.codes[order[1:]] == events.keys.codes[order[:-1]])
    values = versioned_table.get_column(column)
    conflicts = pairs[
        find_differences(take_values(values, order[pairs]), take_values(values, order[pairs + 1]))
    ]
    if len(conflicts):
        row = order[conflicts[:1]]
        key = ", ".join(
            f"{name} = {to_key_text(take_values(versioned_table.frame[name], row))[0]}"
            for name in by
            if name in versioned_table.frame
        )
        raise FeatureproofError(
            f'{versioned_table.name} is static and has several values of "{column}" for {key or "one row"}. '
            "Join `by` columns that identify one row, or declare when each row became known."
        )
