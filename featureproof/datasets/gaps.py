"""Gaps in an export: runs of days with almost no rows, after which the table continues."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featureproof.datasets.stalls import (
    BASELINE_DAYS,
    MAX_STALLED_DAYS,
    MIN_EXPECTED_ROWS,
    STALLED_SHARE,
    WEEK_DAYS,
    DailyCounts,
    merge_daily_counts,
)
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.timestamps import Timestamps

MIN_GAP_DAYS = 3
"""A shorter run of days that usually have rows is taken to be a holiday."""
MIN_BASELINE_WEEKS = 2
MIN_RECURRENCE_COUNT, RECURRENCE_DAYS = 3, 100
"""This many gaps that start within this many days are the table's own calendar, such as a monthly cycle."""


class Gap(NamedTuple):
    """The half-open interval of timestamps from the first UTC day of a gap to the day after its last."""

    start: int
    end: int


def find_gaps(parts: Sequence[DailyCounts]) -> list[Gap]:
    """Return the gaps of a table, in order, from the daily row counts of its partitions."""
    daily = merge_daily_counts(parts)
    if daily.empty:
        return []
    first_day = daily.index[0]
    counts = daily.reindex(range(first_day, daily.index[-1] + 1), fill_value=0).to_numpy()
    usual = _compute_usual_counts(counts)
    gaps, end = [], 0
    for start in np.flatnonzero(counts < STALLED_SHARE * usual).tolist():
        if start < end:
            continue
        # The counts of the week before the gap stay the reference, or a long gap would become usual.
        following = counts[start:]
        week = usual[start : start + WEEK_DAYS]
        expected = np.resize(week, len(following))
        is_resumed = (following > 0) & (following >= STALLED_SHARE * np.maximum(expected, week.mean()))
        length = int(is_resumed.argmax()) if is_resumed.any() else len(following)
        end = start + length
        if (
            is_resumed.any()
            and np.count_nonzero(following[:length]) < MAX_STALLED_DAYS
            and np.count_nonzero(expected[:length] > STALLED_SHARE * week.mean()) >= MIN_GAP_DAYS
            and expected[:length].sum() >= MIN_EXPECTED_ROWS
        ):
            gaps.append(Gap(int(first_day + start) * DAY, int(first_day + end) * DAY))
    return _drop_recurring_gaps(gaps)


def find_overlaps(gaps: Sequence[Gap], start: Timestamps, end: Timestamps) -> Mask:
    """Return whether each interval `[start, end)` overlaps one of `gaps`, or a partial day beside it."""
    overlaps = np.zeros(len(start), bool)
    for gap in gaps:
        overlaps |= (start < gap.end + DAY) & (end > gap.start - DAY)
    return overlaps


def _compute_usual_counts(counts: np.ndarray) -> np.ndarray:
    """Return the lower median count of each day's weekday in the `BASELINE_DAYS` before it, or 0."""
    padded = np.append(np.full(BASELINE_DAYS, np.nan), counts[:-1])
    earlier = sliding_window_view(padded, BASELINE_DAYS)[:, ::WEEK_DAYS]
    week_counts = np.isfinite(earlier).sum(axis=1)
    medians = np.sort(earlier, axis=1)[np.arange(len(counts)), (week_counts - 1) // 2]
    return np.where(week_counts >= MIN_BASELINE_WEEKS, medians, 0)


def _drop_recurring_gaps(gaps: list[Gap]) -> list[Gap]:
    groups = (
        gaps[index : index + MIN_RECURRENCE_COUNT] for index in range(len(gaps) - MIN_RECURRENCE_COUNT + 1)
    )
    recurring = {
        gap for group in groups if group[-1].start - group[0].start <= RECURRENCE_DAYS * DAY for gap in group
    }
    return [gap for gap in gaps if gap not in recurring]
