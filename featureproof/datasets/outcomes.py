"""Forward-looking windows, as labels and business outcomes use, and the times at which they settle."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from featureproof.config.prediction_task import OutcomeWindow
from featureproof.datasets.gaps import Gap, find_gaps, find_overlaps
from featureproof.datasets.stalls import DailyCounts, Watermark, count_daily_rows, find_watermark
from featureproof.execution.catalog import TableCatalog
from featureproof.execution.partitioned_provider import PartitionedProvider
from featureproof.transforms.core.columns import Floats, Mask, to_floats
from featureproof.transforms.core.durations import DAY, SECOND
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    Timestamps,
    from_local_time,
    shift_timestamps,
    to_local_time,
)
from featureproof.transforms.engine.joins import get_event_index
from featureproof.transforms.engine.scope import Intervals, Scope
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.event_index import get_join_keys
from featureproof.transforms.temporal.versioned_table import VersionedTable
from featureproof.transforms.temporal.window_sweep import WindowSweep


def compute_outcomes(
    scope: Scope,
    options: OutcomeWindow,
    events: Window,
    catalog: TableCatalog,
    *,
    exclude_as_of: bool = False,
) -> tuple[Floats, Timestamps]:
    """Return each row's statistic over `[as_of, as_of + within)` as known when it settled, and that time.

    An outcome that cannot settle yet has `MAX_TIMESTAMP`. `skip_now` excludes events at exactly `as_of`.
    """
    end = _compute_span_ends(scope, options)
    table = events.of.partition(".")[0]
    watermark, complete_until = get_watermark(catalog, table), catalog.get_complete_until(table)
    if (label_view := _select_label_view(catalog, table)) is not catalog:
        catalog = label_view
        inputs = replace(scope.world, tables=catalog.versioned_tables, provider=PartitionedProvider(catalog))
        scope = Scope(inputs, scope.rows)
    bare_dates, covered_at = _find_coverage_times(
        catalog, table, bool(scope.graph.get_table(table).delay), end
    )
    delayed_end = _add_settle_delay(scope, options, table, end, bare_dates)
    # The row that shows the table to have got past `end` may come in one load with others that count.
    known_before = np.where(
        covered_at == MAX_TIMESTAMP,
        delayed_end,
        np.maximum(delayed_end, np.minimum(covered_at, MAX_TIMESTAMP - 1) + 1),
    )
    settled = np.maximum(delayed_end, covered_at)
    settled[(end > watermark.timestamp) | (settled > complete_until)] = MAX_TIMESTAMP
    return aggregate_between(scope, events, scope.as_of + exclude_as_of, end, known_before), settled


def get_watermark(catalog: TableCatalog, table: str) -> Watermark:
    """Return the timestamp up to which `table` had rows when it was read."""
    return find_watermark(_list_daily_counts(catalog, table))


def list_gaps(catalog: TableCatalog, table: str) -> list[Gap]:
    """Return the gaps in `table` when it was read."""
    return find_gaps(_list_daily_counts(catalog, table))


def find_spans_with_gaps(scope: Scope, options: OutcomeWindow, table: str, catalog: TableCatalog) -> Mask:
    """Return whether each row's span overlaps a gap in `table`, so that some of its events are unknown."""
    return find_overlaps(list_gaps(catalog, table), scope.as_of, _compute_span_ends(scope, options))


def _compute_span_ends(scope: Scope, options: OutcomeWindow) -> Timestamps:
    return (
        shift_timestamps(scope.as_of, options.within, scope.graph.timezone) if options.within else scope.as_of
    )


def _list_daily_counts(catalog: TableCatalog, table: str) -> list[DailyCounts]:
    snapshots = catalog.get_snapshots(table)
    count_rows = partial(count_daily_rows, snapshots.observed_at if snapshots else MAX_TIMESTAMP - 1)
    return list(catalog.map_partitions(table, count_rows))


def _select_label_view(catalog: TableCatalog, table: str) -> TableCatalog:
    """A label states what happened, so it counts late rows at their declared times."""
    snapshots = catalog.get_snapshots(table)
    return (
        catalog.select_view("labels", table) if snapshots and snapshots.assessment.has_late_rows else catalog
    )


def aggregate_between(
    scope: Scope, events: Window, start: Timestamps, end: Timestamps, known: Timestamps
) -> Floats:
    """Return each row's statistic over the events in `[start, end)` that were known before `known`."""
    return scope.world.provider.aggregate_intervals(
        scope, events, Intervals(start, end, known), _aggregate_intervals
    )


def _find_coverage_times(
    catalog: TableCatalog, table: str, delayed: bool, end: Timestamps
) -> tuple[bool, Timestamps]:
    """Return whether `table` has bare dates, and when it first had a row at or after each `end`."""
    end_codes, ends = pd.factorize(end)
    bare_dates, covered_at = False, np.full(len(ends), MAX_TIMESTAMP)
    for has_dates, first_known in catalog.map_partitions(
        table, partial(_find_partition_coverage, delayed, ends)
    ):
        bare_dates, covered_at = bare_dates or has_dates, np.minimum(covered_at, first_known)
    return bare_dates, covered_at[end_codes]


def _find_partition_coverage(
    delayed: bool, end: Timestamps, versioned_table: VersionedTable
) -> tuple[bool, Timestamps]:
    bare_dates = versioned_table.get_or_compute(
        "bare dates", lambda: _has_bare_dates(versioned_table, delayed)
    )
    return bare_dates, _find_first_known_from(versioned_table, end)


def _aggregate_intervals(scope: Scope, events: Window, intervals: Intervals) -> Floats:
    start, end, known_before = intervals
    graph, (table, _, column), (stat,) = scope.graph, events.of.partition("."), events.stats
    by = events.get_join_columns(graph)
    index = get_event_index(
        graph, scope.world.tables, table, list(by), tie_breaker=column if stat in ("first", "last") else None
    )
    left_keys = [scope.column(graph.qualify_left_key(name)) for name in by.values()]
    sweep = WindowSweep(index, index.keys.find_codes(get_join_keys(left_keys, len(scope))), known_before)
    (values,), dictionary = events.encode_values(scope.world.tables[table], column)
    if dictionary is not None and stat in ("first", "last", "mode"):
        numbers = to_floats(
            scope.world.tables[table].get_column(column), events.of
        )  # instead of dictionary codes
        values = np.where(np.isnan(values), np.nan, numbers)
    return sweep.compute_statistics(
        values, [stat], [sweep.sort_like_requests(start)], sweep.sort_like_requests(end)
    )[stat][0]


def _add_settle_delay(
    scope: Scope, options: OutcomeWindow, table: str, end: Timestamps, bare_dates: bool
) -> Timestamps:
    """Return `end` plus the longer of `settles_after` and the table's `delay`."""
    timezone, delay = scope.graph.timezone, scope.graph.get_table(table).delay
    if bare_dates:
        end = from_local_time(
            -(-to_local_time(end, timezone) // DAY) * DAY, timezone
        )  # a day's rows are known when it ends
    waits = [wait for wait in (options.settles_after, delay) if wait]
    return np.max([end, *(shift_timestamps(end, wait, timezone) for wait in waits)], axis=0)


def _has_bare_dates(versioned_table: VersionedTable, delayed: bool) -> bool:
    """Return whether any row is known from the last microsecond of a day, or a delay after it."""
    last_instants = (versioned_table.known_at + 1) % SECOND == 0
    if delayed:
        return bool((versioned_table.happened_at[last_instants] % SECOND == 0).any())
    return bool(
        (
            to_local_time(versioned_table.known_at[last_instants] + 1, versioned_table.timezone) % DAY == 0
        ).any()
    )


def _find_first_known_from(versioned_table: VersionedTable, end: Timestamps) -> Timestamps:
    """Return when the table first had a row at or after each `end`. Until then, data may be missing."""

    def build_index() -> tuple[Timestamps, Timestamps]:
        order = np.argsort(versioned_table.happened_at, kind="stable")
        first_known = np.minimum.accumulate(versioned_table.known_at[order][::-1])[::-1]
        return versioned_table.happened_at[order], np.append(first_known, MAX_TIMESTAMP)

    happened, first_known = versioned_table.get_or_compute("reached", build_index)
    return first_known[np.searchsorted(happened, end)]
