"""Mergeable window statistics: count, sum, minimum, maximum, variance, trend and exponential decay.

Each group's events are split into blocks, with a segment tree of aggregates over the blocks. A window merges
O(log n) aggregates and never subtracts one, so a large value outside it causes no cancellation error. A late
row or a correction updates one value and its ancestors in the tree.

Only events inside some window are read. Blocks and nodes are still aligned to the group's first event, so a
row's result is bit-identical in every batch.
"""

from typing import NamedTuple

import numpy as np

from featureproof.transforms.core.descriptive_statistics import RELATIVE_TOLERANCE
from featureproof.transforms.core.kernels.compilation import (
    Floats,
    Int32s,
    Int64s,
    compile_inline,
    compile_kernel,
)

COUNT, SUM, MEAN, MIN, MAX, STD = range(6)
FIRST, LAST, SINCE_FIRST, SINCE_LAST, MEAN_GAP, TREND, DECAYED_COUNT, DECAYED_MEAN = range(6, 14)

BLOCK_SIZE = 8
DAY = 86_400e6
UNTIMED_FIELD_COUNT = 5


class Aggregate(NamedTuple):
    """Sufficient statistics of a range of events. Fields after `high` are computed only when needed."""

    n: float
    total: float
    low: float
    high: float
    sum_squares: float  # of the values about their mean
    first: float  # index in the group
    last: float
    mean_age: float  # mean days before the last event
    age_sum_squares: float
    cross_products: float  # of time and value about their means
    weight: float  # decayed to the last event
    weighted_sum: float


def compute_aggregates(
    events: tuple[Int64s, Int64s],
    changes: tuple[Int64s, Int64s, Int64s, Int32s],
    requests: tuple[Int64s, Int64s, Int64s],
    bounds: tuple[Int32s, Int32s, Int32s],
    column: Floats,
    stats: Int64s,
    decay: float,
    first_group: int,
    stop_group: int,
    out: Floats,
) -> None:
    """Fill `out[stat * window_count + window, request]` for the groups `first_group:stop_group`.

    `decay` is the decay rate per day. `WindowSweep` describes the four input tuples.
    """
    offsets, groups = events[0], requests[0][first_group:stop_group]
    max_group_size, needs_times = (offsets[groups + 1] - offsets[groups]).max(initial=0), stats.max() > STD
    buffers = (
        np.empty(max_group_size),
        np.empty(
            (
                2 * (max_group_size // BLOCK_SIZE),
                len(Aggregate._fields) if needs_times else UNTIMED_FIELD_COUNT,
            )
        ),
    )
    # numba prunes the time-dependent branches when `decay` is None, so it compiles and runs faster.
    options = stats, stats.max() >= STD, decay if needs_times else None
    _aggregate_windows(
        events, changes, requests, bounds, column, *options, *buffers, first_group, stop_group, out
    )


@compile_kernel
def _aggregate_windows(
    events: tuple[Int64s, Int64s],
    changes: tuple[Int64s, Int64s, Int64s, Int32s],
    requests: tuple[Int64s, Int64s, Int64s],
    bounds: tuple[Int32s, Int32s, Int32s],
    column: Floats,
    stats: Int64s,
    needs_variance: bool,
    decay: float | None,
    values: Floats,
    tree: Floats,
    first_group: int,
    stop_group: int,
    out: Floats,
) -> None:
    offsets, event_times = events
    since, until, change_offsets, change_indices = changes
    groups, request_offsets, as_of = requests
    change_counts, lows, highs = bounds
    window_count = lows.shape[0]
    for group in range(first_group, stop_group):
        if request_offsets[group] == request_offsets[group + 1]:
            continue
        start = offsets[groups[group]]
        times = event_times[start:]
        min_start, max_end, max_width = len(values), 0, 0
        for request in range(request_offsets[group], request_offsets[group + 1]):
            max_end = max(max_end, highs[request])
            for window in range(window_count):
                min_start = min(min_start, lows[window, request])
                max_width = max(max_width, highs[request] - lows[window, request])
        for i in range(min_start, max_end):
            is_visible = len(since) == 0 or (since[start + i] < as_of[request_offsets[group]]) & (
                as_of[request_offsets[group]] <= until[start + i]
            )
            values[i] = column[start + i] if is_visible else np.nan
        low_block, high_block = (
            (min_start + BLOCK_SIZE - 1) // BLOCK_SIZE,
            max_end // BLOCK_SIZE if max_width > 2 * BLOCK_SIZE else 0,
        )
        for block in range(low_block, high_block):
            _update_block(tree, block, low_block, block + 1, values, times, needs_variance, decay)

        for request in range(request_offsets[group], request_offsets[group + 1]):
            if len(since) and request > request_offsets[group]:
                for change_number in range(change_counts[request - 1], change_counts[request]):
                    change = change_indices[change_offsets[groups[group]] + change_number]
                    index = (change if change >= 0 else ~change) - start
                    values[index] = column[change] if change >= 0 else np.nan
                    if low_block <= index // BLOCK_SIZE < high_block:
                        _update_block(
                            tree,
                            index // BLOCK_SIZE,
                            low_block,
                            high_block,
                            values,
                            times,
                            needs_variance,
                            decay,
                        )
            aggregate, covered_start = _make_empty_aggregate(), highs[request]
            for window in range(window_count):
                low = min(lows[window, request], highs[request])
                if low > covered_start:
                    aggregate, covered_start = _make_empty_aggregate(), highs[request]
                earlier = _aggregate_range(tree, low, covered_start, values, times, needs_variance, decay)
                aggregate, covered_start = (
                    _merge_aggregates(earlier, aggregate, times, needs_variance, decay),
                    low,
                )
                for i in range(len(stats)):
                    value = _compute_statistic(stats[i], aggregate, values, times, as_of[request], decay)
                    out[i * window_count + window, request] = value


@compile_inline
def _get_node_index(level: int, index: int) -> int:
    """Return the tree index of the aggregate of the blocks `index << level` to `(index + 1) << level`."""
    return ((2 * index + 1) << level) - 1


@compile_inline
def _aggregate_range(
    tree: Floats,
    low: int,
    high: int,
    values: Floats,
    times: Int64s,
    needs_variance: bool,
    decay: float | None,
) -> Aggregate:
    i, j, level = (low + BLOCK_SIZE - 1) // BLOCK_SIZE, high // BLOCK_SIZE, 0
    is_short = high - low <= 2 * BLOCK_SIZE
    left = _scan_range(values, times, low, high if is_short else i * BLOCK_SIZE, needs_variance, decay)
    if is_short:
        return left
    right = _scan_range(values, times, j * BLOCK_SIZE, high, needs_variance, decay)
    while i < j:
        if i & 1:
            left = _merge_aggregates(
                left, _load_node(tree, _get_node_index(level, i), decay), times, needs_variance, decay
            )
        if j & 1:
            right = _merge_aggregates(
                _load_node(tree, _get_node_index(level, j - 1), decay), right, times, needs_variance, decay
            )
        i, j, level = (i + 1) >> 1, j >> 1, level + 1
    return _merge_aggregates(left, right, times, needs_variance, decay)


@compile_inline
def _update_block(
    tree: Floats,
    block: int,
    low: int,
    high: int,
    values: Floats,
    times: Int64s,
    needs_variance: bool,
    decay: float | None,
) -> None:
    """Recompute the aggregate of `block`, and of its ancestors that lie within the blocks `low:high`."""
    aggregate, level = (
        _scan_range(values, times, block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE, needs_variance, decay),
        0,
    )
    while True:
        _store_node(tree, _get_node_index(level, block >> level), aggregate, decay)
        left = (block >> level) & ~1
        if left << level < low or (left + 2) << level > high:
            return
        a, b = (
            _load_node(tree, _get_node_index(level, left), decay),
            _load_node(tree, _get_node_index(level, left + 1), decay),
        )
        aggregate, level = _merge_aggregates(a, b, times, needs_variance, decay), level + 1


@compile_inline
def _make_untimed_aggregate(n: float, total: float, low: float, high: float, sum_squares: float) -> Aggregate:
    return Aggregate(n, total, low, high, sum_squares, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@compile_inline
def _make_empty_aggregate() -> Aggregate:
    return _make_untimed_aggregate(0.0, 0.0, np.inf, -np.inf, 0.0)


@compile_inline
def _store_node(tree: Floats, i: int, aggregate: Aggregate, decay: float | None) -> None:
    for field in range(UNTIMED_FIELD_COUNT if decay is None else len(aggregate)):
        tree[i, field] = aggregate[field]


@compile_inline
def _load_node(tree: Floats, i: int, decay: float | None) -> Aggregate:
    n, total, low, high, sum_squares = tree[i, 0], tree[i, 1], tree[i, 2], tree[i, 3], tree[i, 4]
    if decay is None:
        return _make_untimed_aggregate(n, total, low, high, sum_squares)
    first, last, mean_age, age_sum_squares = tree[i, 5], tree[i, 6], tree[i, 7], tree[i, 8]
    cross_products, weight, weighted_sum = tree[i, 9], tree[i, 10], tree[i, 11]
    return Aggregate(
        n,
        total,
        low,
        high,
        sum_squares,
        first,
        last,
        mean_age,
        age_sum_squares,
        cross_products,
        weight,
        weighted_sum,
    )


@compile_inline
def _scan_range(
    values: Floats, times: Int64s, start: int, stop: int, needs_variance: bool, decay: float | None
) -> Aggregate:
    """Aggregate `values[start:stop]` with the two-pass algorithm. NaN marks a null or invisible version."""
    n, total, low, high = 0.0, 0.0, np.inf, -np.inf
    for i in range(np.uint64(start), np.uint64(stop)):
        value = values[i]
        n += 1.0 if value == value else 0.0
        total += value if value == value else 0.0
        low = value if value < low else low
        high = value if value > high else high
    if not needs_variance or n == 0:
        return _make_untimed_aggregate(n, total, low, high, 0.0)
    mean, sum_squares, first, last = total / n, 0.0, -1, -1
    for i in range(start, stop):
        if not np.isnan(values[i]):
            sum_squares += (values[i] - mean) ** 2
            first, last = i if first < 0 else first, i
    if decay is None:
        return _make_untimed_aggregate(n, total, low, high, sum_squares)
    mean_age = age_sum_squares = cross_products = weight = weighted_sum = 0.0
    for i in range(first, last + 1):
        if not np.isnan(values[i]):
            mean_age += (times[last] - times[i]) / DAY / n
    for i in range(first, last + 1):
        if not np.isnan(values[i]):
            days = (times[last] - times[i]) / DAY
            age_sum_squares += (mean_age - days) ** 2
            cross_products += (mean_age - days) * (values[i] - mean)
            event_weight = np.exp(-decay * days) if decay else 1.0
            weight, weighted_sum = weight + event_weight, weighted_sum + event_weight * values[i]
    return Aggregate(
        n,
        total,
        low,
        high,
        sum_squares,
        float(first),
        float(last),
        mean_age,
        age_sum_squares,
        cross_products,
        weight,
        weighted_sum,
    )


@compile_inline
def _merge_aggregates(
    a: Aggregate, b: Aggregate, times: Int64s, needs_variance: bool, decay: float | None
) -> Aggregate:
    """Merge `a` with the range `b` that follows it, by the update of Chan, Golub and LeVeque (1979)."""
    n, total = a.n + b.n, a.total + b.total
    low, high = a.low if a.low < b.low else b.low, a.high if a.high > b.high else b.high
    if not needs_variance:
        return _make_untimed_aggregate(n, total, low, high, 0.0)
    if a.n == 0 or b.n == 0:
        return b if a.n == 0 else a
    mean_delta, pair_weight = b.total / b.n - a.total / a.n, a.n * b.n / n
    sum_squares = a.sum_squares + b.sum_squares + mean_delta * mean_delta * pair_weight
    if decay is None:
        return _make_untimed_aggregate(n, total, low, high, sum_squares)
    gap = (times[int(b.last)] - times[int(a.last)]) / DAY
    time_delta = a.mean_age + gap - b.mean_age
    decay_factor = np.exp(-decay * abs(gap))
    return Aggregate(
        n,
        total,
        low,
        high,
        sum_squares,
        a.first,
        b.last,
        b.mean_age + time_delta * a.n / n,
        a.age_sum_squares + b.age_sum_squares + time_delta * time_delta * pair_weight,
        a.cross_products + b.cross_products + time_delta * mean_delta * pair_weight,
        a.weight * decay_factor + b.weight,
        a.weighted_sum * decay_factor + b.weighted_sum,
    )


@compile_inline
def _compute_statistic(
    stat: int, aggregate: Aggregate, values: Floats, times: Int64s, as_of: int, decay: float | None
) -> float:
    if stat == COUNT:
        return aggregate.n
    if stat == SUM:
        return aggregate.total
    if aggregate.n == 0:
        return 0.0 if stat == DECAYED_COUNT else np.nan
    if stat == MEAN:
        return aggregate.total / aggregate.n
    if stat == MIN:
        return aggregate.low
    if stat == MAX:
        return aggregate.high
    if decay is None:
        return _compute_std(aggregate)
    if stat == STD:
        return _compute_std(aggregate)
    first, last = int(aggregate.first), int(aggregate.last)
    if stat == FIRST:
        return values[first]
    if stat == LAST:
        return values[last]
    if stat == SINCE_FIRST:
        return (as_of - times[first]) / DAY
    if stat == SINCE_LAST:
        return (as_of - times[last]) / DAY
    if stat == MEAN_GAP:
        return (times[last] - times[first]) / DAY / (aggregate.n - 1)
    if stat == TREND:
        cross_products = aggregate.cross_products if _has_spread(aggregate) else 0.0
        return cross_products / aggregate.age_sum_squares if times[first] < times[last] else np.nan
    if stat == DECAYED_COUNT:
        return aggregate.weight * np.exp(-decay * (as_of - times[last]) / DAY)
    return aggregate.weighted_sum / aggregate.weight


@compile_inline
def _compute_std(aggregate: Aggregate) -> float:
    return np.sqrt((aggregate.sum_squares if _has_spread(aggregate) else 0.0) / (aggregate.n - 1))


@compile_inline
def _has_spread(aggregate: Aggregate) -> bool:
    """Return whether the values differ by more than rounding error: the negation of `is_constant`."""
    tolerance = RELATIVE_TOLERANCE * max(-aggregate.low, aggregate.high)
    return aggregate.low < aggregate.high and (
        aggregate.high - aggregate.low > tolerance or tolerance == np.inf
    )
