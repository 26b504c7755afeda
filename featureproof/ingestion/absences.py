"""Why rows are absent from a snapshot: retention, an incomplete export, or deletion.

The decision concerns a whole table, so each partition is summarized, and the summaries are assessed together.
docs/history.md states the rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featureproof.config.table import TableConfig
from featureproof.ingestion.history import ABSENCE, EDITED, GONE, MISSED, SEEN, Absence, TableHistory
from featureproof.ingestion.snapshot_log import SnapshotLog
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, NULL_TIMESTAMP, Timestamps

GRACE_PERIOD_DAYS = 7
MIN_EDGE_ROWS = 3
"""Fewer absent rows than this at either end of a table's time range are deletions."""
MIN_LOST_ROWS = 10
MAX_LOST_SHARE = 0.01
MAX_RETURNED_SHARE = 0.001
MIN_EXPIRED_RATIO = 9
"""Absent rows per remaining row, above which a table's oldest days count as expired."""


@dataclass(frozen=True)
class TimeColumnSummary:
    """One partition's rows by one of the table's times."""

    days: pd.DataFrame
    """Per UTC day: the counts of `present`, `absent` and `late` rows, and the `oldest` present timestamp."""
    newest: int
    """The latest timestamp of a present row, up to the snapshot's."""
    pending: Timestamps
    """The timestamp of each pending row."""


@dataclass(frozen=True)
class AbsenceSummary:
    """What one partition contributes to an `Assessment`."""

    log: SnapshotLog
    time_columns: list[TimeColumnSummary]
    present_count: int
    pending_count: int
    expired_count: int
    late_count: int
    """The rows that the last snapshot brought although the one before should have had them."""
    has_late_rows: bool
    returned: Timestamps


@dataclass(frozen=True)
class Assessment:
    """The classification of a table's pending rows. By default they were deleted."""

    cutoffs: tuple[int, ...] = ()
    """Per time column, the timestamp before which pending rows have expired."""
    log: SnapshotLog | None = None
    missing_count: int = 0
    """The rows that stay pending, because the export is incomplete."""
    has_late_rows: bool = False

    @classmethod
    def from_log(cls, log: SnapshotLog) -> Assessment:
        """The assessment of a stored history that gains no snapshot, and that may hold late rows."""
        return cls(log=log, has_late_rows=True)

    def apply(self, history: TableHistory, times: Sequence[Timestamps]) -> TableHistory:
        """Return `history` with its pending rows classified. `times` are as for `summarize_absences`."""
        absence = history.marks[ABSENCE].to_numpy(copy=True)
        pending = np.flatnonzero(absence == Absence.PENDING)
        expired = _find_expired([values[pending] for values in times], self.cutoffs, len(pending))
        absence[pending] = Absence.PENDING if self.missing_count else Absence.DELETED
        absence[pending[expired]] = Absence.EXPIRED
        return TableHistory(history.rows, history.marks.assign(**{ABSENCE: absence}), self.log or history.log)


def summarize_absences(
    history: TableHistory, times: Sequence[Timestamps], declared: Timestamps
) -> AbsenceSummary:
    """`times` holds each row's `happened_at` and `known_at`, as far as the table has them."""
    marks, snapshot = history.marks, history.snapshots[-1]
    absence, present = marks[ABSENCE].to_numpy(), history.present
    pending = absence == Absence.PENDING
    ever_late = find_late_rows(history, declared)
    late = ever_late & (marks[SEEN].to_numpy() == snapshot)

    def summarize_time_column(values: Timestamps) -> TimeColumnSummary:
        dated = _is_dated(values)
        columns = {
            "present": present,
            "absent": absence != Absence.NONE,
            "late": late,
            "oldest": np.where(present, values, MAX_TIMESTAMP),
        }
        days = _aggregate_days(pd.DataFrame(columns, index=values // DAY)[dated])
        return TimeColumnSummary(
            days,
            int(values.max(where=present & (values <= snapshot), initial=NULL_TIMESTAMP)),
            values[pending],
        )

    return AbsenceSummary(
        history.log,
        [summarize_time_column(values) for values in times],
        int(present.sum()),
        int(pending.sum()),
        int((absence == Absence.EXPIRED).sum()),
        int(late.sum()),
        bool(ever_late.any()),
        history.returned,
    )


def find_late_rows(history: TableHistory, declared: Timestamps) -> Mask:
    """Return the unedited rows that a snapshot lacked although it was taken after their `declared` time."""
    return history.marks[EDITED].isna().to_numpy() & (declared < history.marks[MISSED].to_numpy())


def assess_absences(parts: Sequence[AbsenceSummary], table: TableConfig) -> Assessment:
    """Classify the pending rows of a table, given a summary of each of its partitions."""
    log = parts[0].log
    snapshot, present_count = log.snapshots[-1], sum(part.present_count for part in parts)
    columns = [
        _merge_summaries(column) for column in zip(*(part.time_columns for part in parts), strict=True)
    ]
    cutoffs = tuple(_find_retention_cutoff(column.days) for column in columns)
    expired = _find_expired(
        [column.pending for column in columns], cutoffs, sum(part.pending_count for part in parts)
    )
    has_retention = (
        log.has_retention or sum(part.expired_count for part in parts) + expired.sum() >= MIN_EDGE_ROWS
    )

    lost_count = int((~expired).sum())
    net_count = lost_count - sum(part.late_count for part in parts)
    is_bulk_loss = not table.may_shrink and _exceeds_share(
        net_count, present_count + net_count, MAX_LOST_SHARE
    )
    lacks_newest = False
    if columns:
        lost = columns[0].pending[~expired]
        is_bulk_loss = is_bulk_loss or _has_lost_day(columns[0].days, lost)
        newer_count = int(((lost > columns[0].newest) & (lost <= snapshot)).sum())
        lacks_newest = not (table.static or table.overwritten) and newer_count >= MIN_EDGE_ROWS

    incomplete = set(log.incomplete)
    last_complete = log.complete[-2]  # the last entry is the snapshot under assessment
    streak = [snapshot for snapshot in log.incomplete if snapshot > last_complete]
    is_overdue = bool(streak) and snapshot - streak[0] >= GRACE_PERIOD_DAYS * DAY
    is_incomplete = lacks_newest or (is_bulk_loss and not is_overdue)
    if is_incomplete:
        incomplete.add(snapshot)
    elif is_bulk_loss:  # the rows were deleted, so the exports that lacked them were complete
        incomplete -= set(streak)
    returned = np.sort(np.concatenate([part.returned for part in parts]))
    lacked_counts = np.searchsorted(returned, log.snapshots[:-1], "right")
    incomplete.update(
        np.array(log.snapshots[:-1])[lacked_counts > MAX_RETURNED_SHARE * present_count].tolist()
    )

    return Assessment(
        cutoffs,
        replace(log, incomplete=sorted(incomplete), has_retention=bool(has_retention)),
        lost_count if is_incomplete else 0,
        not (table.static or table.overwritten) and any(part.has_late_rows for part in parts),
    )


def release_replaced(history: TableHistory, replaced: Mask) -> TableHistory:
    """Return `history` with the `replaced` rows no longer absent. One that still counted ends now."""
    marks = history.marks
    gone = np.where(replaced & history.retained, history.snapshots[-1], marks[GONE])
    absence = np.where(replaced, np.int8(Absence.NONE), marks[ABSENCE])
    return replace(history, marks=marks.assign(**{GONE: gone, ABSENCE: absence}))


def _is_dated(timestamps: Timestamps) -> Mask:
    return (timestamps > MIN_TIMESTAMP) & (timestamps < MAX_TIMESTAMP)


def _aggregate_days(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby(level=0).agg({"present": "sum", "absent": "sum", "late": "sum", "oldest": "min"})


def _merge_summaries(parts: Sequence[TimeColumnSummary]) -> TimeColumnSummary:
    return TimeColumnSummary(
        _aggregate_days(pd.concat([part.days for part in parts])),
        max(part.newest for part in parts),
        np.concatenate([part.pending for part in parts]),
    )


def _find_retention_cutoff(days: pd.DataFrame) -> int:
    """The timestamp of the oldest present row, ignoring the few that remain in expired days."""
    balance = np.append(0, np.cumsum(days["absent"] - MIN_EXPIRED_RATIO * days["present"]))
    oldest = days["oldest"].to_numpy()
    for first_day in (balance.argmax(), 0):
        if (cutoff := int(oldest[first_day:].min(initial=MAX_TIMESTAMP))) < MAX_TIMESTAMP:
            return cutoff
    return NULL_TIMESTAMP


def _find_expired(times: Sequence[Timestamps], cutoffs: Sequence[int], row_count: int) -> Mask:
    expired = np.zeros(row_count, bool)
    for values, cutoff in zip(times, cutoffs, strict=False):
        expired |= _is_dated(values) & (values < cutoff)
    return expired


def _has_lost_day(days: pd.DataFrame, lost: Timestamps) -> bool:
    lost_counts = pd.Series(lost // DAY).value_counts().reindex(days.index, fill_value=0) - days["late"]
    return bool(_exceeds_share(lost_counts, lost_counts + days["present"], 0.5).any())


def _exceeds_share[Count: (int, pd.Series)](lost_count: Count, total_count: Count, share: float) -> Count:
    return (lost_count >= MIN_LOST_ROWS) & (lost_count > share * total_count)
