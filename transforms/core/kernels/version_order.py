"""Version replacement times, and the timestamps at which versions enter and leave windows."""

import numpy as np
from numpy.typing import NDArray

from featureproof.transforms.core.kernels.compilation import Int32s, Int64s, compile_kernel
from featureproof.transforms.core.kernels.grouping import group_by_time, split_by_workload, to_read_only
from featureproof.transforms.core.threads import map_parallel, split_for_groups
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, NULL_TIMESTAMP


def find_successors(
    codes: Int64s, code_count: int, declared: Int64s, known: Int64s
) -> tuple[Int64s | None, Int32s, Int32s]:
    """Return when each version's first successor became known (None if none has one), and the tied pairs.

    The versions of a code are ordered by `declared`; those that are never known are ignored. Tied pairs are
    adjacent versions with equal `declared` and `known`, as two arrays of earlier and later row indices.
    """
    is_known_as_declared = declared is known or np.array_equal(declared, known)
    codes, declared, known = to_read_only(codes), to_read_only(declared), to_read_only(known)
    if is_known_as_declared and are_versions_ordered(codes, code_count, known):
        return find_replacement_times(codes, code_count, known), np.zeros(0, np.int32), np.zeros(0, np.int32)
    grouped = group_by_time(
        np.where(known == MAX_TIMESTAMP, -1, codes) if known.max(initial=0) == MAX_TIMESTAMP else codes,
        declared,
        code_count,
    )
    replaced, ties = np.full(len(codes), MAX_TIMESTAMP), np.zeros(len(grouped.order), bool)
    columns = (
        grouped.order,
        grouped.times,
        grouped.times if is_known_as_declared else grouped.reorder_values(known),
    )
    map_parallel(
        lambda group_range: _find_group_successors(
            grouped.offsets[group_range[0] : group_range[1] + 1], *columns, replaced, ties
        ),
        split_by_workload(grouped.offsets),
    )
    indices = np.flatnonzero(ties)
    return (
        replaced if replaced.min(initial=MAX_TIMESTAMP) < MAX_TIMESTAMP else None,
        grouped.order[indices],
        grouped.order[indices + 1],
    )


def are_versions_ordered(codes: Int64s, code_count: int, known: Int64s) -> bool:
    """Return whether `known` is sorted, is never `MAX_TIMESTAMP`, and has no tie within a code."""
    if len(known) and known[-1] == MAX_TIMESTAMP:
        return False
    return _check_version_order(to_read_only(codes), to_read_only(known), np.zeros(code_count + 1, np.int32))


@compile_kernel
def _check_version_order(codes: Int64s, known: Int64s, latest: Int32s) -> bool:
    """Implement `are_versions_ordered`. `latest[code]` is the row after the code's last timestamp tie."""
    for start in range(0, len(known), 64):
        chunk, non_increasing_count = known[start : start + 65], 0
        for i in range(len(chunk) - 1):
            non_increasing_count += chunk[i + 1] <= chunk[i]
        for row in range(start + 1, start + len(chunk) if non_increasing_count else 0):
            if known[row] < known[row - 1]:
                return False
            if known[row] == known[row - 1]:
                latest[codes[row - 1]] = row
                if codes[row] >= 0 and latest[codes[row]] and known[latest[codes[row]]] == known[row]:
                    return False
    return True


def find_replacement_times(codes: Int64s, code_count: int, known: Int64s) -> Int64s | None:
    """Return the first result of `find_successors`, for versions that satisfy `are_versions_ordered`."""
    codes, known = to_read_only(codes), to_read_only(known)
    replaced, chunks = np.empty(len(codes), np.int64), split_for_groups(len(codes), code_count)
    next_known, last_rows = (
        np.full((len(chunks), code_count), MAX_TIMESTAMP),
        np.full((len(chunks) - 1, code_count), -1, np.int32),
    )

    def scan_chunk(i: int) -> bool:
        chunk_last_rows = last_rows[i] if i < len(last_rows) else np.zeros(0, np.int32)
        return _scan_backwards(
            codes, known, chunks[i].start, chunks[i].stop, next_known[i], chunk_last_rows, replaced
        )

    has_successor = any(map_parallel(scan_chunk, range(len(chunks))))
    for i in reversed(range(len(last_rows))):  # a chunk's last versions have successors in later chunks
        has_later_version = (last_rows[i] >= 0) & (next_known[i + 1] != MAX_TIMESTAMP)
        replaced[last_rows[i, has_later_version]] = next_known[i + 1, has_later_version]
        has_successor = has_successor or bool(has_later_version.any())
        np.minimum(next_known[i], next_known[i + 1], out=next_known[i])
    return replaced if has_successor else None


@compile_kernel
def _scan_backwards(
    codes: Int64s,
    known: Int64s,
    start: int,
    stop: int,
    next_known: Int64s,
    last_rows: Int32s,
    replaced: Int64s,
) -> bool:
    has_successor = False
    for offset in range(stop - start):
        row = np.uint64(stop - 1 - offset)
        replaced[row] = MAX_TIMESTAMP
        if codes[row] >= 0:
            code = np.uint64(codes[row])
            replaced[row] = timestamp = next_known[code]
            next_known[code] = known[row]
            has_successor |= timestamp != MAX_TIMESTAMP
            if len(last_rows) and timestamp == MAX_TIMESTAMP:
                last_rows[code] = row
    return has_successor


@compile_kernel
def _find_group_successors(
    offsets: Int64s, order: Int32s, declared: Int64s, known: Int64s, replaced: Int64s, ties: NDArray[np.bool_]
) -> None:
    for group in range(len(offsets) - 1):
        next_known = MAX_TIMESTAMP
        for i in range(offsets[group + 1] - 2, offsets[group] - 1, -1):
            replaced[order[i]] = next_known = min(next_known, known[i + 1])
            ties[i] = declared[i] == declared[i + 1] and known[i] == known[i + 1]


def collect_visibility_changes(
    offsets: Int64s, available_at: Int64s, horizon: Int64s, until: Int64s, since: Int64s
) -> tuple[Int64s, Int64s, Int32s]:
    """Return the group, timestamp and index of each change, unsorted. Fill `VisibilityChanges.since`."""
    capacity = np.count_nonzero(available_at > horizon) + np.count_nonzero(until != MAX_TIMESTAMP) + 1
    groups, timestamps, indices = (
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int32),
    )
    count = _fill_changes(offsets, available_at, horizon, until, since, groups, timestamps, indices)
    return groups[:count], timestamps[:count], indices[:count]


@compile_kernel
def _fill_changes(
    offsets: Int64s,
    available_at: Int64s,
    horizon: Int64s,
    until: Int64s,
    since: Int64s,
    groups: Int64s,
    timestamps: Int64s,
    indices: Int32s,
) -> int:
    count = 0
    for group in range(len(offsets) - 1):
        for i in range(offsets[group], offsets[group + 1]):
            is_ever_visible, is_late = available_at[i] < until[i], available_at[i] > horizon[i]
            since[i] = (available_at[i] if is_late else NULL_TIMESTAMP) if is_ever_visible else MAX_TIMESTAMP
            # Always write, and advance `count` only for a real change: a branch would be mispredicted.
            groups[count], timestamps[count], indices[count] = group, available_at[i], i
            count += is_ever_visible & is_late
            groups[count], timestamps[count], indices[count] = group, until[i], ~i
            count += is_ever_visible & (until[i] != MAX_TIMESTAMP)
    return count
