"""A table's watermark, ignoring the few rows that arrive or are dated after its export stalls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.timestamps import MIN_TIMESTAMP, NULL_TIMESTAMP
from featureproof.transforms.temporal.versioned_table import VersionedTable

STALLED_SHARE = 0.15
"""The share of its usual daily row count below which a table is stalled."""
MIN_EXPECTED_ROWS = 30
MAX_STALLED_DAYS = 90
"""A low rate that has brought rows on this many days is the table's new rate."""
WEEK_DAYS, BASELINE_DAYS = 7, 28


@dataclass(frozen=True)
class DailyCounts:
    """The rows of one partition that had happened, and were known, when it was read."""

    counts: pd.Series
    """By UTC day number."""
    newest: int


@dataclass(frozen=True)
class Watermark:
    timestamp: int
    """No label whose span ends later may settle."""
    is_stalled: bool = False


def count_daily_rows(read_at: int, versioned_table: VersionedTable) -> DailyCounts:
    def count_rows() -> DailyCounts:
        happened = versioned_table.happened_at
        happened = happened[
            (happened > MIN_TIMESTAMP) & (happened <= read_at) & (versioned_table.known_at <= read_at)
        ]
        return DailyCounts(
            pd.Series(happened // DAY).value_counts(), int(happened.max(initial=NULL_TIMESTAMP))
        )

    return versioned_table.get_or_compute(("daily counts", read_at), count_rows)


def merge_daily_counts(parts: Sequence[DailyCounts]) -> pd.Series:
    """Return the row count of each UTC day that has rows, in order."""
    return pd.concat([part.counts for part in parts]).groupby(level=0).sum()


def find_watermark(parts: Sequence[DailyCounts]) -> Watermark:
    """Return the newest row's timestamp or, in a stalled table, the start of the day before the stall."""
    newest = max(part.newest for part in parts)
    if newest == NULL_TIMESTAMP:
        return Watermark(NULL_TIMESTAMP)
    counts = merge_daily_counts(parts)
    earliest_stall = counts.index[-MAX_STALLED_DAYS:][0] + 1
    first_day = max(counts.index[0], earliest_stall - BASELINE_DAYS - WEEK_DAYS)
    counts = counts.reindex(range(first_day, counts.index[-1] + 1), fill_value=0)
    usual = counts.rolling(WEEK_DAYS).mean().rolling(BASELINE_DAYS, min_periods=1).median().shift()
    remaining_days = np.arange(len(counts), 0, -1)
    stalled = (
        (counts.index >= earliest_stall)
        & (remaining_days > 1)
        & (usual * remaining_days >= MIN_EXPECTED_ROWS)
    )
    # The shorter windows keep a weekend or a holiday before the stall from being taken as its start.
    for window_days in (1, WEEK_DAYS, BASELINE_DAYS, len(counts)):
        mean_ahead = counts[::-1].rolling(window_days, min_periods=1).mean()[::-1]
        stalled &= mean_ahead < STALLED_SHARE * usual
    return Watermark(int(stalled.idxmax() - 1) * DAY, is_stalled=True) if stalled.any() else Watermark(newest)
