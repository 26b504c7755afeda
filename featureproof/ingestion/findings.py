"""Findings: where a table's history contradicts its declaration of when rows become known."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from featureproof.config.table import TableConfig
from featureproof.ingestion.history import EDITED, GONE, ORIGIN, SEEN, TableHistory
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.durations import DAY, HOUR
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, Timestamps, to_datetime
from featureproof.transforms.temporal.versioning import ObservedValidity

SERIOUS_SHARE = 0.01
RECENT_SNAPSHOT_COUNT = 28
MIN_LATE_SNAPSHOTS = 3
MIN_LATE_STREAKS = 4
MIN_BACKFILLED_ROWS = 10


@dataclass(frozen=True)
class HistoryFinding:
    """Rows of one snapshot that contradict the declaration."""

    table: str
    column: str | None
    """The column that was edited; `None` for rows that arrived late as a whole."""
    at: int
    rows: int
    share: float
    """Of the rows that the snapshot brought or, for a static table, of all its rows."""
    message: str
    isolated: bool = False
    """Whether it is a one-off: a delayed export, or the correction of a few rows."""

    @property
    def serious(self) -> bool:
        """Whether rows from before the history began are likely to contradict the declaration too."""
        return self.share > SERIOUS_SHARE and not self.isolated


@dataclass(frozen=True)
class Lateness:
    """What one partition adds to a table's findings."""

    late: dict[tuple[int, str | None], list[tuple[int, int]]]
    """By snapshot and column, groups of rows: how many, and the earliest of their declared times."""
    row_counts: dict[int, int]
    """By snapshot, the number of rows of which those are a share."""


def get_observed_validity(
    history: TableHistory, table: TableConfig, declared: Timestamps, *, backdate_late: bool = False
) -> ObservedValidity:
    """Return when the history allows each row to be seen. With `backdate_late`, late rows have no limit."""
    marks = history.marks
    withheld = table.overwritten | marks[EDITED].notna().to_numpy()
    if not backdate_late:
        withheld |= _find_late_rows(history, table, declared)
    not_before = np.where(withheld, marks[SEEN], MIN_TIMESTAMP)
    gone = np.where(history.retained, MAX_TIMESTAMP, marks[GONE])
    return ObservedValidity(not_before, gone, marks[ORIGIN].to_numpy(), last_absent_at=history.last_missed)


def measure_lateness(history: TableHistory, table: TableConfig, declared: Timestamps) -> Lateness:
    marks, snapshots = history.marks, history.snapshots

    def count_per_snapshot(mark: str) -> np.ndarray:
        return np.bincount(np.searchsorted(snapshots, marks[mark]), minlength=len(snapshots) + 1)

    row_counts = (
        np.cumsum(count_per_snapshot(SEEN) - count_per_snapshot(GONE))
        if table.static
        else count_per_snapshot(SEEN)
    )
    edited_late = marks[EDITED].notna().to_numpy() & (declared < history.last_missed)
    suspect = np.flatnonzero(_find_late_rows(history, table, declared) | edited_late)
    late: dict[tuple[int, str | None], list[tuple[int, int]]] = {}
    groups = marks.iloc[suspect].fillna({EDITED: "[null]"}).groupby([SEEN, EDITED]).indices
    end_columns = {name.casefold() for name in table.end_columns}
    for (snapshot, columns), members in groups.items():
        for column in json.loads(columns):
            if column and column.casefold() in end_columns:
                continue
            late.setdefault((int(snapshot), column), []).append(
                (len(members), int(declared[suspect[members]].min()))
            )
    return Lateness(late, dict(zip(snapshots, row_counts[:-1].tolist(), strict=True)))


def build_findings(
    name: str, parts: Sequence[Lateness], table: TableConfig, timezone: str
) -> list[HistoryFinding]:
    """Return a finding for each snapshot's late rows and for each of its edited columns, oldest first."""
    findings, group_keys = [], {group_key for part in parts for group_key in part.late}
    for snapshot, column in sorted(
        group_keys, key=lambda group_key: (group_key[0], group_key[1] is None, group_key[1])
    ):
        counts, earliest = zip(
            *(group for part in parts for group in part.late.get((snapshot, column), ())), strict=True
        )
        rows = sum(counts)
        share = rows / sum(part.row_counts[snapshot] for part in parts)
        extent = f"{rows:,} row{'s' * (rows > 1)} ({share:.1%}) on {to_datetime(snapshot, timezone):%Y-%m-%d}"
        if table.static:
            message = f"{name} is declared static, but {name}.{column} changed in {extent}"
        else:
            description = (
                f"{name}.{column} was filled in or changed" if column else f"rows of {name} arrived late"
            )
            delay = _format_duration(snapshot - min(earliest))
            message = f"{description} in {extent}, up to {delay} after the declared time"
        findings.append(HistoryFinding(name, column, snapshot, rows, share, message))
    if table.static:
        return findings
    habitual = {
        column: _is_habitual(findings, parts, column) for column in {finding.column for finding in findings}
    }
    return [
        replace(finding, isolated=finding.column is None or finding.rows < MIN_BACKFILLED_ROWS)
        if not habitual[finding.column]
        else finding
        for finding in findings
    ]


def _is_habitual(findings: Sequence[HistoryFinding], parts: Sequence[Lateness], column: str | None) -> bool:
    """Whether `column` has findings in most recent snapshots that brought rows, or in several streaks."""
    late = {finding.at for finding in findings if finding.column == column and finding.share > SERIOUS_SHARE}
    with_rows = [
        snapshot
        for snapshot in list(parts[0].row_counts)[1:]
        if any(part.row_counts[snapshot] for part in parts)
    ]
    is_late = np.array([snapshot in late for snapshot in with_rows[-RECENT_SNAPSHOT_COUNT:]], int)
    streak_count = np.count_nonzero(np.diff(is_late, prepend=0) == 1)
    is_majority = is_late.sum() >= MIN_LATE_SNAPSHOTS and 2 * is_late.sum() > len(is_late)
    return bool(is_majority or streak_count >= MIN_LATE_STREAKS)


def _find_late_rows(history: TableHistory, table: TableConfig, declared: Timestamps) -> Mask:
    """Return the rows that a snapshot lacked although they were known. A static table has no late rows."""
    marks = history.marks
    return (not table.static) & marks[EDITED].isna().to_numpy() & (declared < history.last_missed)


def _format_duration(microseconds: int) -> str:
    return f"{-(-microseconds // HOUR)}h" if microseconds < 2 * DAY else f"{-(-microseconds // DAY)}d"
