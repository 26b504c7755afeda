"""The window engine: statistics over each request's range of events, for many windows in one pass."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.kernels import aggregates, order_statistics, search
from featureproof.transforms.core.kernels.compilation import Int32s, Int64s
from featureproof.transforms.core.kernels.grouping import (
    gather_in_place,
    group_by_time,
    split_by_workload,
    to_read_only,
)
from featureproof.transforms.core.keys import Codes
from featureproof.transforms.core.threads import map_parallel, split_per_thread
from featureproof.transforms.core.timestamps import Timestamps
from featureproof.transforms.temporal.event_index import EventIndex

MERGEABLE_STATISTICS = {
    "count": aggregates.COUNT,
    "sum": aggregates.SUM,
    "mean": aggregates.MEAN,
    "min": aggregates.MIN,
    "max": aggregates.MAX,
    "std": aggregates.STD,
    "first": aggregates.FIRST,
    "last": aggregates.LAST,
    "since_first": aggregates.SINCE_FIRST,
    "since_last": aggregates.SINCE_LAST,
    "mean_gap": aggregates.MEAN_GAP,
    "trend": aggregates.TREND,
    "decayed_count": aggregates.DECAYED_COUNT,
    "decayed_mean": aggregates.DECAYED_MEAN,
}
ORDER_STATISTICS = {"median": 0.5, "distinct": order_statistics.DISTINCT, "mode": order_statistics.MODE}
ZERO_WHEN_EMPTY = {"count", "sum", "distinct", "decayed_count"}


class SweepValues:
    """One float per version, in the order of `events`. NaN is skipped. It can be cached with the index."""

    def __init__(self, events: EventIndex, version_values: Floats) -> None:
        self._offsets = events.grouped.offsets
        self.sorted_values = events.grouped.reorder_values(version_values.astype(np.float64, copy=False))

    @cached_property
    def ranked(self) -> tuple[Int32s, Int64s, Floats]:
        return order_statistics.rank_within_groups(self._offsets, self.sorted_values)


class WindowSweep:
    """Requests, each a group of `events` and an `as_of`, sorted so that kernels traverse each group once.

    Kernels receive four tuples. `events`: group offsets and event times. `changes`: see `VisibilityChanges`.
    `requests`: the requested groups, their offsets among the sorted requests, and each `as_of`. `bounds`: per
    request, the number of its group's changes that apply, the start index of each window, and the end index
    that all windows share.
    """

    def __init__(self, events: EventIndex, groups: Codes, as_of: Timestamps) -> None:
        self.events = events
        self._request_count = len(groups)
        if 8 * len(groups) < events.keys.size:  # a small batch must not cost O(groups)
            self._groups = np.unique(groups[groups >= 0])
            groups = np.where(groups < 0, -1, np.searchsorted(self._groups, groups))
        else:
            self._groups = np.arange(events.keys.size)
        self._requests = group_by_time(groups, as_of, len(self._groups))
        self._groups, self._request_offsets = _split_large_groups(self._groups, self._requests.offsets)
        self._group_ranges = split_by_workload(self._request_offsets)
        self._sorted_indices = np.full(self._request_count, self._request_count, np.int32)
        self._sorted_indices[self._requests.order] = np.arange(len(self._requests.order), dtype=np.int32)
        changes = events.changes.timed
        self._change_counts = (
            self._count_before(changes.offsets, changes.times, self.as_of)
            if len(events.changes.since)
            else changes.order
        )
        self._horizons = self._count_before(events.grouped.offsets, events.horizon, self.as_of)

    @property
    def as_of(self) -> Timestamps:
        """The requests' timestamps in sorted order, which is the order of all window bounds."""
        return self._requests.times

    def sort_like_requests(self, row_values: Timestamps) -> Timestamps:
        return row_values[self._requests.order]

    def count_events_before(self, timestamps: Timestamps) -> Int32s:
        """Return, per sorted request, the number of its group's events before its entry in `timestamps`."""
        return self._count_before(self.events.grouped.offsets, self.events.grouped.times, timestamps)

    def compute_statistics(
        self,
        values: Floats,
        stats: Sequence[str],
        starts: Sequence[Timestamps],
        end: Timestamps | None = None,
        half_life: float = np.inf,
    ) -> dict[str, list[Floats]]:
        """Return per statistic one array for each of `starts`: each request's value over `[start, end)`.

        `values` has one number per version, NaN to skip it. `end` defaults to `as_of`, and `half_life`
        is in days. A statistic is a name in `SUMMARIES` or `RANKS`, or a percentile such as `p90`.
        """
        start_indices, end_indices = (
            [self.count_events_before(start) for start in starts],
            None if end is None else self.count_events_before(end),
        )
        return self.aggregate_between(
            SweepValues(self.events, values), stats, start_indices, end_indices, half_life
        )

    def aggregate_between(
        self,
        values: SweepValues,
        stats: Sequence[str],
        start_indices: Sequence[Int32s],
        end_indices: Int32s | None,
        half_life: float,
    ) -> dict[str, list[Floats]]:
        """Like `compute_statistics`, with reusable `values` and indices from `count_events_before`."""
        grouped, changes = self.events.grouped, self.events.changes
        bounded_end_indices = (
            self._horizons if end_indices is None else np.minimum(self._horizons, end_indices)
        )
        inputs = (
            (grouped.offsets, grouped.times),
            (changes.since, changes.until, changes.timed.offsets, changes.indices),
            (self._groups, self._request_offsets, self.as_of),
            (self._change_counts, np.array(start_indices), bounded_end_indices),
        )
        results: dict[str, list[Floats]] = {}
        if mergeable_stats := [stat for stat in stats if stat in MERGEABLE_STATISTICS]:
            codes, decay = (
                np.array([MERGEABLE_STATISTICS[stat] for stat in mergeable_stats]),
                np.log(2) / half_life,
            )
            results |= self._run_kernel(
                aggregates.compute_aggregates,
                (*inputs, values.sorted_values, codes, decay),
                mergeable_stats,
                len(start_indices),
            )
        if order_stats := [stat for stat in stats if stat not in MERGEABLE_STATISTICS]:
            quantiles = np.array(
                [
                    ORDER_STATISTICS[stat] if stat in ORDER_STATISTICS else int(stat[1:]) / 100
                    for stat in order_stats
                ]
            )
            results |= self._run_kernel(
                order_statistics.compute_order_statistics,
                (*inputs, values.ranked, quantiles),
                order_stats,
                len(start_indices),
            )
        return results

    def _run_kernel(
        self, kernel: Callable[..., None], inputs: tuple, stats: list[str], window_count: int
    ) -> dict[str, list[Floats]]:
        out = np.empty(
            (len(stats) * window_count, self._request_count + 1)
        )  # last column: rows without a group
        out[:, -1] = np.array([0.0 if stat in ZERO_WHEN_EMPTY else np.nan for stat in stats]).repeat(
            window_count
        )
        map_parallel(lambda group_range: kernel(*inputs, *group_range, out), self._group_ranges)
        columns = gather_in_place(out, self._sorted_indices)
        return {stat: columns[i * window_count : (i + 1) * window_count] for i, stat in enumerate(stats)}

    def _count_before(self, offsets: Int64s, times: Timestamps, timestamps: Timestamps) -> Int32s:
        counts = np.empty(len(timestamps), np.int32)
        requests = (self._groups, self._request_offsets, to_read_only(timestamps))
        map_parallel(
            lambda group_range: search.count_before(offsets, times, *requests, *group_range, counts),
            self._group_ranges,
        )
        return counts


def _split_large_groups(groups: Codes, request_offsets: Int64s) -> tuple[Codes, Int64s]:
    """Return groups and request offsets, with a large group repeated so that threads can share it."""
    request_count = int(request_offsets[-1])
    chunk_count = 2 * len(split_per_thread(request_count))
    if chunk_count == 2:
        return groups, request_offsets
    split_points = np.arange(1, chunk_count) * request_count // chunk_count
    insert_indices = np.searchsorted(request_offsets, split_points, side="right")
    return np.insert(groups, insert_indices, groups[insert_indices - 1]), np.insert(
        request_offsets, insert_indices, split_points
    )
