"""Intervals in which a replaced version is valid again, because its successors left the source."""

import numpy as np

from featureproof.transforms.core.kernels.compilation import Int32s, Int64s, compile_cached
from featureproof.transforms.core.kernels.grouping import group_by_time, to_read_only
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP


def find_restorations(
    codes: Int64s, code_count: int, ranks: Int64s, known: Int64s, removed_at: Int64s, replaced: Int64s
) -> tuple[Int64s, Int64s, Int64s]:
    """Return the row index, start and end of each interval in which a `replaced` version is valid again.

    A version is in the source during `(known, removed_at]`. Among a code's versions in the source, the one
    with the highest of `ranks` is valid; on a tie, the one in the later row.
    """
    has_removed, has_replaced = np.zeros((2, code_count + 1), bool)
    has_removed[codes[removed_at != MAX_TIMESTAMP]] = True
    has_replaced[codes[replaced < removed_at]] = True
    rows = np.flatnonzero((has_removed & has_replaced)[codes] & (known < removed_at))
    if not len(rows):
        return rows, rows, rows
    grouped = group_by_time(codes[rows], ranks[rows], code_count)
    times = (to_read_only(values[rows]) for values in (known, removed_at, replaced))
    indices, starts, ends = _find_uncovered_intervals(grouped.offsets, grouped.order, *times)
    return rows[indices], starts, ends


@compile_cached()
def _find_uncovered_intervals(
    offsets: Int64s, order: Int32s, known: Int64s, removed_at: Int64s, replaced: Int64s
) -> Int64s:
    """Traverse each group backwards, keeping the union of the intervals so far in `lows` and `highs`.

    Each result closes a gap in that union or extends it, so there are at most two per version.
    """
    result, result_count = np.empty((3, 2 * len(order)), np.int64), 0
    lows, highs = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    for group in range(len(offsets) - 1):
        interval_count = 0
        for i in range(offsets[group + 1] - 1, offsets[group] - 1, -1):
            row = order[i]
            first = last = np.searchsorted(highs[:interval_count], known[row])
            low, start = known[row], known[row]
            while True:
                overlaps = last < interval_count and lows[last] <= removed_at[row]
                end = lows[last] if overlaps else removed_at[row]
                if replaced[row] <= start < end:
                    result[0, result_count], result[1, result_count], result[2, result_count] = (
                        row,
                        start,
                        end,
                    )
                    result_count += 1
                if not overlaps:
                    break
                low, start = min(low, lows[last]), highs[last]
                last += 1
            new_count = interval_count + 1 - (last - first)
            lows[first + 1 : new_count] = lows[last:interval_count].copy()
            highs[first + 1 : new_count] = highs[last:interval_count].copy()
            lows[first], highs[first], interval_count = low, max(start, removed_at[row]), new_count
    return result[:, :result_count].copy()
