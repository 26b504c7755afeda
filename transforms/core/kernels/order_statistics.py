"""Non-mergeable window statistics: quantiles, the distinct count and the mode.

Each group's values are ranked, and a segment tree over the ranks counts the values in the sliding window.
Each insertion, removal and query costs O(log n).
"""

import numpy as np

from featureproof.transforms.core.kernels.compilation import (
    Floats,
    Int32s,
    Int64s,
    compile_inline,
    compile_kernel,
)
from featureproof.transforms.core.kernels.grouping import group_by_time

# A statistic from 0 to 1 is that quantile.
DISTINCT, MODE = -1.0, -2.0
TOTAL, MAX_COUNT, DISTINCT_COUNT = range(3)


def rank_within_groups(offsets: Int64s, column: Floats) -> tuple[Int32s, Int64s, Floats]:
    """Return each value's dense rank in its group (-1 for NaN), offsets, and distinct values.

    The sorted distinct values of group `g` lie between entries `g` and `g + 1` of the returned offsets.
    """
    groups = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    groups[np.isnan(column)] = -1
    bits = column.view(np.int64)
    sort_keys = np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)  # integers in the floats' order
    by_value = group_by_time(groups, sort_keys, len(offsets) - 1)
    ranks, starts = np.full(len(column), -1, np.int32), np.zeros(len(offsets), np.int64)
    representatives = np.empty(len(by_value.order), np.int32)
    _assign_ranks(by_value.offsets, by_value.order, by_value.times, ranks, starts, representatives)
    return ranks, starts, column[representatives[: starts[-1]]] + 0.0


@compile_kernel
def _assign_ranks(
    offsets: Int64s, order: Int32s, values: Int64s, ranks: Int32s, starts: Int64s, representatives: Int32s
) -> None:
    count = 0
    for group in range(len(offsets) - 1):
        for i in range(offsets[group], offsets[group + 1]):
            if i == offsets[group] or values[i] != values[i - 1]:
                representatives[count] = order[i]
                count += 1
            ranks[order[i]] = count - 1 - starts[group]
        starts[group + 1] = count


def compute_order_statistics(
    events: tuple[Int64s, Int64s],
    changes: tuple[Int64s, Int64s, Int64s, Int32s],
    requests: tuple[Int64s, Int64s, Int64s],
    bounds: tuple[Int32s, Int32s, Int32s],
    column: tuple[Int32s, Int64s, Floats],
    stats: Floats,
    first_group: int,
    stop_group: int,
    out: Floats,
) -> None:
    """Fill `out[stat * window_count + window, request]` for the groups `first_group:stop_group`.

    `column` is the result of `rank_within_groups`. `WindowSweep` describes the four input tuples.
    """
    groups, starts = requests[0][first_group:stop_group], column[1]
    max_distinct_count = int((starts[groups + 1] - starts[groups]).max(initial=1))
    tree_buffer = np.empty((2 << max_distinct_count.bit_length(), 3), np.int32)
    _slide_windows(
        events[0], changes, requests, bounds, column, stats, tree_buffer, first_group, stop_group, out
    )


@compile_kernel
def _slide_windows(
    offsets: Int64s,
    changes: tuple[Int64s, Int64s, Int64s, Int32s],
    requests: tuple[Int64s, Int64s, Int64s],
    bounds: tuple[Int32s, Int32s, Int32s],
    column: tuple[Int32s, Int64s, Floats],
    stats: Floats,
    tree_buffer: Int32s,
    first_group: int,
    stop_group: int,
    out: Floats,
) -> None:
    since, until, change_offsets, change_indices = changes
    groups, request_offsets, as_of = requests
    change_counts, lows, highs = bounds
    ranks, distinct_offsets, all_distinct_values = column
    window_count = lows.shape[0]
    for group in range(first_group, stop_group):
        start = offsets[groups[group]]
        distinct_values = all_distinct_values[
            distinct_offsets[groups[group]] : distinct_offsets[groups[group] + 1]
        ]
        leaf_count = 1
        while leaf_count < len(distinct_values):
            leaf_count *= 2
        tree = tree_buffer[: 2 * leaf_count]
        for window in range(window_count):
            low = high = start
            for request in range(request_offsets[group], request_offsets[group + 1]):
                visibility = since, until, as_of[request]
                new_high = start + highs[request]
                new_low = min(start + lows[window, request], new_high)
                if request == request_offsets[group]:
                    _build_tree(tree, ranks, visibility, new_low, new_high)
                else:
                    for change_number in (
                        range(change_counts[request - 1], change_counts[request]) if len(since) else range(0)
                    ):
                        change = change_indices[change_offsets[groups[group]] + change_number]
                        index = change if change >= 0 else ~change
                        if low <= index < high and ranks[index] >= 0:
                            _update_count(tree, ranks[index], 1 if change >= 0 else -1)
                    for begin, end, delta in (
                        (low, min(high, new_low), -1),
                        (max(low, new_high), high, -1),
                        (new_low, min(new_high, low), 1),
                        (max(new_low, high), new_high, 1),
                    ):
                        for index in range(begin, end):
                            if _is_included(ranks, visibility, index):
                                _update_count(tree, ranks[index], delta)
                low, high = new_low, new_high
                for i in range(len(stats)):
                    out[i * window_count + window, request] = _compute_statistic(
                        stats[i], tree, distinct_values
                    )


@compile_inline
def _is_included(ranks: Int32s, visibility: tuple[Int64s, Int64s, int], index: int) -> bool:
    since, until, as_of = visibility
    return ranks[index] >= 0 and (len(since) == 0 or since[index] < as_of <= until[index])


@compile_inline
def _build_tree(
    tree: Int32s, ranks: Int32s, visibility: tuple[Int64s, Int64s, int], start: int, stop: int
) -> None:
    """Build the count tree of the events `start:stop`, in linear time."""
    leaf_count = len(tree) // 2
    for node in range(leaf_count, len(tree)):
        tree[node, TOTAL] = tree[node, MAX_COUNT] = tree[node, DISTINCT_COUNT] = 0
    for index in range(start, stop):
        if _is_included(ranks, visibility, index):
            node = leaf_count + ranks[index]
            tree[node, TOTAL] += 1
            tree[node, MAX_COUNT], tree[node, DISTINCT_COUNT] = tree[node, TOTAL], 1
    for node in range(leaf_count - 1, 0, -1):
        tree[node, TOTAL] = tree[2 * node, TOTAL] + tree[2 * node + 1, TOTAL]
        tree[node, DISTINCT_COUNT] = tree[2 * node, DISTINCT_COUNT] + tree[2 * node + 1, DISTINCT_COUNT]
        tree[node, MAX_COUNT] = max(tree[2 * node, MAX_COUNT], tree[2 * node + 1, MAX_COUNT])


@compile_inline
def _update_count(tree: Int32s, rank: int, delta: int) -> None:
    """Add `delta` (1 or -1) to the count of `rank`, and update its ancestors."""
    node = len(tree) // 2 + rank
    count = tree[node, TOTAL] + delta
    distinct_delta = min(count, 1) - tree[node, DISTINCT_COUNT]
    tree[node, TOTAL], tree[node, MAX_COUNT], tree[node, DISTINCT_COUNT] = count, count, min(count, 1)
    while node > 1:
        node >>= 1
        tree[node, TOTAL] += delta
        tree[node, DISTINCT_COUNT] += distinct_delta
        tree[node, MAX_COUNT] = max(tree[2 * node, MAX_COUNT], tree[2 * node + 1, MAX_COUNT])


@compile_inline
def _compute_statistic(stat: float, tree: Int32s, distinct_values: Floats) -> float:
    if stat == DISTINCT:
        return float(tree[1, DISTINCT_COUNT])
    if tree[1, TOTAL] == 0:
        return np.nan
    if stat == MODE:
        node = 1
        while node < len(tree) // 2:
            node = 2 * node + (tree[2 * node, MAX_COUNT] < tree[node, MAX_COUNT])
        return distinct_values[node - len(tree) // 2]
    position = stat * (tree[1, TOTAL] - 1)
    below = int(position)
    value = distinct_values[_select_rank(tree, below)]
    return (
        value
        if position == below
        else value + (position - below) * (distinct_values[_select_rank(tree, below + 1)] - value)
    )


@compile_inline
def _select_rank(tree: Int32s, n: int) -> int:
    """Return the rank of the `n`-th smallest value in the window, counting from 0."""
    node = 1
    while node < len(tree) // 2:
        node *= 2
        if n >= tree[node, TOTAL]:
            n -= tree[node, TOTAL]
            node += 1
    return node - len(tree) // 2
