"""Stable sort of rows by group and time, in linear time if each group is already sorted."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from featureproof.transforms.core.kernels.compilation import (
    PREFETCH_DISTANCE,
    Int32s,
    Int64s,
    compile_inline,
    compile_kernel,
    prefetch,
)
from featureproof.transforms.core.kernels.search import is_sorted
from featureproof.transforms.core.threads import map_parallel, split_per_thread

MAX_INSERTION_SORT_SIZE, MAX_BUCKETS = 12, 2048


@dataclass(frozen=True)
class SortedGroups:
    """Rows sorted by group and time. Group `g` is `order[offsets[g]:offsets[g + 1]]`."""

    offsets: Int64s
    order: Int32s
    times: Int64s

    def reorder_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, one 64-bit value per source row, in sorted order."""
        bits, out = to_read_only(values).view(np.int64), np.empty(len(self.order), np.int64)
        map_parallel(
            lambda chunk: _gather_values(bits, self.order[chunk], out[chunk]), split_per_thread(len(out))
        )
        return out.view(values.dtype)


def to_read_only(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, since numba recompiles a kernel for each array layout and flag."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def group_by_time(codes: Int64s, times: Int64s, group_count: int) -> SortedGroups:
    """Stably sort the rows by `codes`, then `times`. Rows with code -1 are omitted."""
    codes, times = to_read_only(codes), to_read_only(times)
    chunks = split_per_thread(len(codes))
    counts = np.zeros((len(chunks), group_count), np.int32)
    map_parallel(lambda i: _count_codes(codes[chunks[i]], counts[i]), range(len(chunks)))
    offsets = np.empty(group_count + 1, np.int64)
    _compute_offsets(counts, offsets)
    order, sorted_times = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int64)
    map_parallel(
        lambda i: _scatter_rows(
            codes, times, chunks[i].start, chunks[i].stop, counts[i], order, sorted_times
        ),
        range(len(chunks)),
    )
    if not is_sorted(times):
        map_parallel(
            lambda group_range: _sort_groups(offsets, *group_range, order, sorted_times),
            split_by_workload(offsets),
        )
    return SortedGroups(offsets, order, sorted_times)


def gather_in_place(matrix: np.ndarray, indices: Int32s) -> list[np.ndarray]:
    """Return `row[indices]` for each row of the 64-bit `matrix`. The results overwrite `matrix`."""
    rows = list(matrix.view(np.int64)[:, : len(indices)])
    thread_count = min(len(split_per_thread(matrix.size)), len(matrix))
    buffers = [*np.empty((thread_count, len(indices)), np.int64), *rows]

    def gather_rows(first: int) -> None:
        for i in range(first, len(matrix), thread_count):  # reuses a row that this thread has read
            _gather_values(to_read_only(matrix[i]).view(np.int64), indices, buffers[i])

    map_parallel(gather_rows, range(thread_count))
    return [buffer.view(matrix.dtype) for buffer in buffers[: len(matrix)]]


def split_by_workload(cumulative_work: Int64s) -> list[tuple[int, int]]:
    """Return `(first, stop)` group ranges of about equal work. Several ranges per thread reduce skew."""
    count = len(split_per_thread(int(cumulative_work[-1])))
    if count == 1:
        return [(0, len(cumulative_work) - 1)]
    split_points = np.searchsorted(cumulative_work, np.linspace(0, cumulative_work[-1], 8 * count + 1)[1:-1])
    return list(pairwise(np.unique([0, *split_points, len(cumulative_work) - 1]).tolist()))


@compile_kernel
def _gather_values(values: Int64s, order: Int32s, out: Int64s) -> None:
    for i in range(len(order)):
        prefetch(values, order[np.uint32(min(i + PREFETCH_DISTANCE, len(order) - 1))])
        out[i] = values[np.uint32(order[i])]


@compile_kernel
def _count_codes(codes: Int64s, counts: Int32s) -> None:
    for code in codes:
        if code >= 0:
            counts[code] += 1


@compile_kernel
def _compute_offsets(counts: Int32s, offsets: Int64s) -> None:
    """Fill the group `offsets`, and replace `counts` by each chunk's first write index in each group."""
    total = 0
    for group in range(counts.shape[1]):
        offsets[group] = total
        for chunk in range(counts.shape[0]):
            count = counts[chunk, group]
            counts[chunk, group] = total
            total += count
    offsets[-1] = total


@compile_kernel
def _scatter_rows(
    codes: Int64s,
    times: Int64s,
    first: int,
    last: int,
    write_indices: Int32s,
    order: Int32s,
    sorted_times: Int64s,
) -> None:
    for row in range(first, last):
        prefetch(write_indices, codes[min(row + 2 * PREFETCH_DISTANCE, last - 1)])
        upcoming_code = codes[min(row + PREFETCH_DISTANCE, last - 1)]
        if upcoming_code >= 0:
            prefetch(order, write_indices[upcoming_code])
            prefetch(sorted_times, write_indices[upcoming_code])
        code = codes[row]
        if code >= 0:
            index = write_indices[code]
            write_indices[code] = index + 1
            order[index] = row
            sorted_times[index] = times[row]


def _sort_groups(offsets: Int64s, first: int, last: int, order: Int32s, times: Int64s) -> None:
    max_group_size = np.diff(offsets[first : last + 1]).max(initial=0)
    buffers = (
        np.empty(max_group_size, np.int64),
        np.empty(max_group_size, np.int32),
        np.empty(MAX_BUCKETS + 1, np.int64),
    )
    stack = np.empty((max_group_size // MAX_INSERTION_SORT_SIZE + 1, 2), np.int64)
    _bucket_sort_groups(offsets[first : last + 1], order, times, *buffers, stack)


@compile_kernel
def _bucket_sort_groups(
    offsets: Int64s,
    order: Int32s,
    times: Int64s,
    times_buffer: Int64s,
    order_buffer: Int32s,
    bucket_ends: Int64s,
    stack: Int64s,
) -> None:
    """Stably sort each group: split long ranges into equal-width buckets, then run insertion sort."""
    for group in range(len(offsets) - 1):
        stack[0, 0], stack[0, 1] = offsets[group], offsets[group + 1]
        stack_size = int(offsets[group + 1] - offsets[group] > MAX_INSERTION_SORT_SIZE)
        while stack_size:
            stack_size -= 1
            start, stop = stack[stack_size, 0], stack[stack_size, 1]
            bucket_count, begin = (
                _distribute_to_buckets(
                    times[start:stop], order[start:stop], times_buffer, order_buffer, bucket_ends
                ),
                0,
            )
            for bucket in range(bucket_count):
                if bucket_ends[bucket] - begin > MAX_INSERTION_SORT_SIZE:
                    stack[stack_size, 0], stack[stack_size, 1] = start + begin, start + bucket_ends[bucket]
                    stack_size += 1
                begin = bucket_ends[bucket]
        _insertion_sort(
            times[offsets[group] : offsets[group + 1]], order[offsets[group] : offsets[group + 1]]
        )


@compile_inline
def _distribute_to_buckets(
    times: Int64s, order: Int32s, times_buffer: Int64s, order_buffer: Int32s, bucket_ends: Int64s
) -> int:
    """Distribute a range into buckets and fill `bucket_ends`. Return their count; 0 if already sorted."""
    low, high, descent_count = times[0], times[0], 0
    for i in range(len(times) - 1):
        low, high = min(low, times[i + 1]), max(high, times[i + 1])
        descent_count += times[i + 1] < times[i]
    if not descent_count:
        return 0
    max_buckets, shift, time_range = (
        np.uint64(min(2 * len(times), MAX_BUCKETS)),
        np.uint64(0),
        np.uint64(high) - np.uint64(low),
    )
    while time_range >> shift >= max_buckets:
        shift += np.uint64(1)
    bucket_count = np.int64(time_range >> shift) + 1
    for bucket in range(bucket_count + 1):
        bucket_ends[bucket] = 0
    for i in range(len(times)):
        times_buffer[i], order_buffer[i] = times[i], order[i]
        bucket_ends[((np.uint64(times[i]) - np.uint64(low)) >> shift) + np.uint64(1)] += 1
    for bucket in range(bucket_count):
        bucket_ends[bucket + 1] += bucket_ends[bucket]
    for i in range(len(times)):
        bucket_index = (np.uint64(times_buffer[i]) - np.uint64(low)) >> shift
        index = np.uint64(bucket_ends[bucket_index])
        times[index], order[index] = times_buffer[i], order_buffer[i]
        bucket_ends[bucket_index] += 1
    return int(bucket_count)


@compile_inline
def _insertion_sort(times: Int64s, order: Int32s) -> None:
    for i in range(1, len(times)):
        time, row, j = times[i], order[i], i
        while j > 0 and times[j - 1] > time:
            times[j], order[j] = times[j - 1], order[j - 1]
            j -= 1
        times[j], order[j] = time, row
