"""Searches of request timestamps in time-sorted groups of events."""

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
from featureproof.transforms.core.threads import map_parallel, split_for_groups

STRIDE = 8


@compile_kernel
def find_last_before(
    offsets: Int64s, times: Int64s, groups: Int64s, timestamps: Int64s, indices: Int64s
) -> None:
    """Fill `indices` with each group's last event strictly before its timestamp, or -1."""
    for i in range(len(groups)):
        prefetch(offsets, groups[min(i + PREFETCH_DISTANCE, len(groups) - 1)])
        upcoming_group = groups[min(i + PREFETCH_DISTANCE // 4, len(groups) - 1)]
        first, size = offsets[upcoming_group], offsets[upcoming_group + 1] - offsets[upcoming_group]
        for quarter in range(1, 4):
            prefetch(times, first + (quarter * size >> 2))
        indices[i] = -1
        if groups[i] >= 0:
            start = offsets[groups[i]]
            index = _bisect_left(times, start, offsets[groups[i] + 1], timestamps[i])
            indices[i] = index - 1 if index > start else -1


def find_last_before_sorted(
    codes: Int64s, code_count: int, times: Int64s, groups: Int64s, timestamps: Int64s
) -> Int64s:
    """Return each group's last row strictly before its timestamp, or -1. Both time arrays must be sorted."""
    chunks, indices = split_for_groups(len(codes), code_count), np.empty(len(groups), np.int64)
    chunk_start_times = times[[chunk.start for chunk in chunks[1:]]]
    split_points = [0, *np.searchsorted(timestamps, chunk_start_times, side="right"), len(groups)]
    request_slices = [slice(*pair) for pair in pairwise(split_points)]
    latest = np.full((len(chunks), code_count + 1), -1, np.int32)  # last column: rows without a group

    def scan_chunk(i: int) -> None:
        rows, requests = chunks[i], request_slices[i]
        _merge_scan(
            codes,
            times,
            rows.start,
            rows.stop,
            groups[requests],
            timestamps[requests],
            latest[i],
            indices[requests],
        )

    map_parallel(scan_chunk, range(len(chunks)))
    for i in range(1, len(chunks)):
        # A group with no earlier row in this chunk takes its last row from the preceding chunks.
        unresolved = split_points[i] + np.flatnonzero(
            (indices[request_slices[i]] < 0) & (groups[request_slices[i]] >= 0)
        )
        indices[unresolved] = latest[i - 1, groups[unresolved]]
        np.maximum(latest[i], latest[i - 1], out=latest[i])
    return indices


@compile_kernel
def _merge_scan(
    codes: Int64s,
    times: Int64s,
    row: int,
    stop: int,
    groups: Int64s,
    timestamps: Int64s,
    latest: Int32s,
    indices: Int64s,
) -> None:
    for i in range(len(groups)):
        while row < stop and times[np.uint64(row)] < timestamps[i]:
            latest[codes[np.uint64(row)]] = row
            row += 1
        indices[i] = latest[groups[i]] if groups[i] >= 0 else -1
    for remaining_row in range(row, stop):
        latest[codes[remaining_row]] = remaining_row


@compile_kernel
def is_sorted(times: Int64s) -> bool:
    """Return whether `times` is non-decreasing."""
    for start in range(0, len(times), 1024):
        chunk, descent_count = times[start : start + 1025], 0
        for i in range(len(chunk) - 1):
            descent_count += chunk[i + 1] < chunk[i]
        if descent_count:
            return False
    return True


@compile_kernel
def link_longer_lived_versions(offsets: Int64s, until: Int64s, links: Int64s) -> None:
    """Fill `links` with each version's nearest predecessor in its group that has a later `until`, or -1."""
    for group in range(len(offsets) - 1):
        for i in range(offsets[group], offsets[group + 1]):
            link = i - 1 if i > offsets[group] else -1
            while link >= 0 and until[link] <= until[i]:
                link = links[link]
            links[i] = link


@compile_kernel
def rewind_to_valid_version(links: Int64s, until: Int64s, timestamps: Int64s, indices: Int64s) -> None:
    """Move each of `indices` back to the latest version that is still valid at its timestamp, or to -1."""
    for i in range(len(indices)):
        while indices[i] >= 0 and until[indices[i]] < timestamps[i]:
            indices[i] = links[indices[i]]


@compile_kernel
def compute_suffix_minimum(offsets: Int64s, available_at: Int64s, horizon: Int64s) -> None:
    """Fill `horizon` with the suffix minimum of `available_at` within each group."""
    for group in range(len(offsets) - 1):
        minimum = np.iinfo(np.int64).max
        for i in range(offsets[group + 1] - 1, offsets[group] - 1, -1):
            horizon[i] = minimum = min(minimum, available_at[i])


@compile_kernel
def count_before(
    offsets: Int64s,
    times: Int64s,
    groups: Int64s,
    request_offsets: Int64s,
    timestamps: Int64s,
    first_group: int,
    stop_group: int,
    counts: Int32s,
) -> None:
    """Fill `counts` with the number of events of each request's group strictly before its timestamp.

    The requests `request_offsets[g]:request_offsets[g + 1]` belong to `groups[g]`. Their timestamps are
    nearly sorted (a DST transition can move a window's start back), so one cursor traverses the group.
    """
    for group in range(first_group, stop_group):
        start, stop = offsets[groups[group]], offsets[groups[group] + 1]
        index = start
        for request in range(request_offsets[group], request_offsets[group + 1]):
            timestamp = timestamps[request]
            if index > start and times[index - 1] >= timestamp:
                index = _bisect_left(times, start, index, timestamp)
            elif index + STRIDE < stop and times[index + STRIDE] < timestamp:
                gallop = 4 * STRIDE
                while index + gallop < stop and times[index + gallop] < timestamp:
                    gallop *= 4
                index = _bisect_left(times, index + STRIDE, min(index + gallop, stop), timestamp)
            elif index < stop:
                passed_count = 0
                for step in range(STRIDE):  # a fixed count, so no branch is mispredicted
                    passed_count += times[np.uint64(min(index + step, stop - 1))] < timestamp
                index = min(index + passed_count, stop)
            counts[request] = index - start


@compile_inline
def _bisect_left(times: Int64s, start: int, stop: int, timestamp: int) -> int:
    """Return the first index in `start:stop` whose time is >= `timestamp`, or `stop`."""
    size = stop - start
    while size > 1:
        half = size >> 1
        start += half * (times[np.uint64(start + half - 1)] < timestamp)
        size -= half
    return start + (size > 0 and times[start] < timestamp)
