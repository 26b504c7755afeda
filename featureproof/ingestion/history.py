"""Source history: every row that a table has held, with the snapshots between which it was there."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from featureproof.ingestion.column_types import align_columns, unify_types
from featureproof.ingestion.snapshot_log import SnapshotLog
from featureproof.io.dtypes import to_frame
from featureproof.storage.parquet import read_arrow, read_metadata
from featureproof.transforms.core.columns import Indices, Mask, take_values
from featureproof.transforms.core.row_hashes import hash_rows, match_hashes
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, Timestamps

SEEN, MISSED, GONE, ORIGIN, EDITED = "__seen", "__missed", "__gone", "__origin", "__edited"
ABSENCE = "__absence"
UNREAD = "__unread_"
"""With a column's name, a mark that is true in the rows for which that column was never read."""


class Absence(IntEnum):
    """Why a row left the source without a replacement. The values are stored."""

    NONE = 0
    PENDING = 1
    """Not assessed yet, or missing from an incomplete export."""
    EXPIRED = 2
    DELETED = 3


@dataclass(frozen=True)
class RowIdAllocator:
    """Allocates ids for new rows. Partitions interleave by `step`, so that their ids never collide."""

    first: int = 0
    step: int = 1

    def allocate_ids(self, count: int) -> np.ndarray:
        return self.first + self.step * np.arange(count)


def get_next_row_id(marks: pd.DataFrame | pa.Table, timestamp: int) -> int:
    """Return the lowest row id above those of the rows that were seen before `timestamp`."""
    return 1 + int(np.asarray(marks[ORIGIN]).max(where=np.asarray(marks[SEEN]) < timestamp, initial=-1))


@dataclass(frozen=True)
class TableHistory:
    """The past and present rows of a table's source, or of one partition of it."""

    rows: pd.DataFrame
    marks: pd.DataFrame
    """Per row: the first snapshot with it (`SEEN`), the last one before that (`MISSED`), the first without it
    again (`GONE`), its `ORIGIN`, its `ABSENCE`, any `UNREAD` marks and, if it replaced another row, the
    columns `EDITED`, as JSON."""
    log: SnapshotLog
    returned: Timestamps = field(default_factory=lambda: np.zeros(0, np.int64))
    """For each unexpired row that the last snapshot restored, the first snapshot that had lacked it."""

    @classmethod
    def from_first_snapshot(cls, rows: pd.DataFrame, timestamp: int, row_ids: RowIdAllocator) -> TableHistory:
        return cls(
            rows,
            _build_arrival_marks(row_ids.allocate_ids(len(rows)), timestamp, MIN_TIMESTAMP),
            SnapshotLog([timestamp]),
        )

    @classmethod
    def read(cls, path: Path) -> TableHistory:
        log = SnapshotLog.from_dict(read_metadata(path))
        return cls.from_frame(to_frame(read_arrow(path)), log)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, log: SnapshotLog) -> TableHistory:
        """From rows that include their mark columns, as they are stored."""
        frame = frame.assign(
            **{ABSENCE: frame[ABSENCE].astype(np.int8) if ABSENCE in frame else np.int8(Absence.NONE)}
        )
        marks = [name for name in frame if is_mark(name)]
        return cls(frame.drop(columns=marks), frame[marks], log)

    def to_frame(self) -> pd.DataFrame:
        return pd.concat([self.rows, self.marks], axis=1)

    @property
    def snapshots(self) -> list[int]:
        return self.log.snapshots

    @property
    def present(self) -> Mask:
        return self.marks[GONE].to_numpy() == MAX_TIMESTAMP

    @property
    def retained(self) -> Mask:
        """The rows that still count although the source lacks them."""
        absence = self.marks[ABSENCE].to_numpy()
        return (absence == Absence.PENDING) | (self.log.has_retention & (absence == Absence.EXPIRED))

    @property
    def last_missed(self) -> Timestamps:
        """Per row, the last complete snapshot before the first that had it, or `MIN_TIMESTAMP`."""
        missed = self.marks[MISSED].to_numpy()
        if not self.log.incomplete:
            return missed
        complete = np.array(self.log.complete)
        return complete[np.searchsorted(complete, missed, "right") - 1]

    @property
    def last_change(self) -> int:
        """The last snapshot that brought a row."""
        return int(self.marks[SEEN].to_numpy().max(initial=self.snapshots[0]))

    def apply_snapshot(
        self,
        rows: pd.DataFrame,
        timestamp: int,
        identity: Sequence[str],
        ignored: Collection[str],
        row_ids: RowIdAllocator,
        *,
        is_only_record: bool = False,
    ) -> TableHistory:
        """Return the history after a snapshot of `rows` at `timestamp`. Rows that have left are `PENDING`.

        A new row with the `identity` columns of one that has left is an edit of it. Changes to `ignored`
        columns do not count. A snapshot that is no later than the last one replaces it. A column that `rows`
        lacks keeps its values.

        `is_only_record` means that nothing else says when values were known: a new column was then null until
        now, and a deleted row that returns is a new one.
        """
        if self.snapshots and timestamp <= self.snapshots[-1]:
            last = self.snapshots[-1]
            history = self._drop_last_snapshot().apply_snapshot(
                rows, last, identity, ignored, row_ids, is_only_record=is_only_record
            )
            return history._copy_unread_values(self)
        tracked = [name for name in rows if name not in ignored]
        unread = [name for name in self.rows if name not in rows]
        old, new = unify_types(self.rows, rows)
        old, old_marks = align_columns(old, new), self.marks
        if not is_only_record:
            added = {UNREAD + name: True for name in rows if name not in self.rows}
            dropped = {UNREAD + name: False for name in unread if UNREAD + name not in old_marks}
            old_marks = old_marks.assign(**added, **dropped)
        restorable = self.retained if is_only_record else old_marks[ABSENCE].to_numpy() != Absence.NONE
        source = _match_rows(old, old_marks, [self.present, restorable], new, tracked)

        is_matched = np.zeros(len(old), bool)
        is_matched[source[source >= 0]] = True
        left_at, absence = old_marks[GONE].to_numpy(), old_marks[ABSENCE].to_numpy()
        returned = left_at[is_matched & restorable & (absence != Absence.EXPIRED)]
        gone = np.flatnonzero(~is_matched)
        gone = gone[np.argsort(left_at[gone], kind="stable")]
        departed = left_at[gone] == MAX_TIMESTAMP
        gone_marks = old_marks.iloc[gone].assign(
            **{
                GONE: np.minimum(left_at[gone], timestamp),
                ABSENCE: np.where(departed, np.int8(Absence.PENDING), absence[gone]),
            }
        )

        arrived = np.flatnonzero(source < 0)
        arrivals = _build_arrival_marks(
            row_ids.allocate_ids(len(arrived)),
            timestamp,
            self.snapshots[-1] if self.snapshots else MIN_TIMESTAMP,
        )
        if len(gone) and len(arrived):
            compared = [name for name in tracked if not _get_unread(gone_marks, name)[departed].any()]
            identity = [name for name in identity if name in compared]
            newest_first = gone[::-1]
            previous_row_ids = old_marks[ORIGIN].to_numpy()[newest_first]
            arrivals = _mark_edits(
                arrivals, new.iloc[arrived], old.iloc[newest_first], previous_row_ids, identity, compared
            )
        flags = [name for name in old_marks if name.startswith(UNREAD)]
        arrivals = arrivals.assign(**dict.fromkeys(flags, True))
        indices = source.copy()
        indices[arrived] = len(old) + np.arange(len(arrived))
        marks = pd.concat([old_marks, arrivals], ignore_index=True).iloc[indices]
        now_read = {flag: False for flag in flags if flag.removeprefix(UNREAD) in rows}
        marks = marks.assign(**{GONE: MAX_TIMESTAMP, ABSENCE: np.int8(Absence.NONE)}, **now_read)
        marks = pd.concat([gone_marks, marks], ignore_index=True)
        stacked = pd.concat([old.iloc[gone], new], ignore_index=True) if len(gone) else rows.copy(deep=False)
        for name in unread:
            stacked[name] = take_values(self.rows[name], np.append(gone, source))
        log = replace(self.log, snapshots=[*self.snapshots, timestamp], unread_columns=unread)
        return TableHistory(stacked, marks, log, returned)._backfill_edited_rows(list(rows))

    def _drop_last_snapshot(self) -> TableHistory:
        *snapshots, last = self.snapshots
        is_earlier = (self.marks[SEEN] < last).to_numpy()
        marks = self.marks[is_earlier].reset_index(drop=True)
        marks.loc[marks[GONE] == last, [GONE, ABSENCE]] = MAX_TIMESTAMP, np.int8(Absence.NONE)
        incomplete = [snapshot for snapshot in self.log.incomplete if snapshot < last]
        log = replace(self.log, snapshots=snapshots, incomplete=incomplete)
        return TableHistory(self.rows[is_earlier].reset_index(drop=True), marks, log)

    def _copy_unread_values(self, previous: TableHistory) -> TableHistory:
        """Keep the values of unread columns that `previous` recorded in the snapshot that was replaced."""
        history, last = self, self.snapshots[-1]
        unread = [name for name in self.log.unread_columns if UNREAD + name in self.marks]
        if not unread:
            return self
        shared = [name for name in previous.rows if name not in self.log.unread_columns]
        donors, targets = (np.flatnonzero(member.marks[SEEN] == last) for member in (previous, self))
        matches = match_hashes(
            hash_rows(previous.rows.iloc[donors], shared), hash_rows(self.rows.iloc[targets], shared)
        )
        donors, targets = donors[matches[matches >= 0]], targets[matches >= 0]
        for name in unread:
            known = ~_get_unread(previous.marks, name)[donors]
            history = history._fill_values(name, targets[known], previous.rows[name].iloc[donors[known]])
        return history

    def _backfill_edited_rows(self, names: Sequence[str]) -> TableHistory:
        """Gives a row that was edited before a column was read the value that its replacement has.

        A null there would tell that the row is edited later.
        """
        history, row_ids = self, self.marks[ORIGIN].to_numpy()
        for name in names:
            if len(targets := np.flatnonzero(_get_unread(self.marks, name))):
                donors = np.flatnonzero(self.present & np.isin(row_ids, row_ids[targets]))
                by_origin = pd.Series(donors).groupby(row_ids[donors]).last()
                donors = by_origin.reindex(row_ids[targets], fill_value=-1).to_numpy()
                history = history._fill_values(
                    name, targets[donors >= 0], self.rows[name].iloc[donors[donors >= 0]]
                )
        return history

    def _fill_values(self, name: str, targets: Indices, values: pd.Series) -> TableHistory:
        if not len(targets):
            return self
        indices = np.arange(len(self.rows))
        indices[targets] = len(indices) + np.arange(len(targets))
        column = pd.concat([self.rows[name], values], ignore_index=True).array.take(indices)
        unread = _get_unread(self.marks, name) & (indices < len(indices))
        return replace(
            self, rows=self.rows.assign(**{name: column}), marks=self.marks.assign(**{UNREAD + name: unread})
        )


def is_mark(name: str) -> bool:
    """Whether a stored column is one of `TableHistory.marks`."""
    return name in (SEEN, MISSED, GONE, ORIGIN, EDITED, ABSENCE) or name.startswith(UNREAD)


def _get_unread(marks: pd.DataFrame, name: str) -> Mask:
    return marks[UNREAD + name].to_numpy(bool) if UNREAD + name in marks else np.zeros(len(marks), bool)


def _match_rows(
    old: pd.DataFrame, marks: pd.DataFrame, candidates: Sequence[Mask], new: pd.DataFrame, columns: list[str]
) -> Indices:
    """For each row of `new`, the index of an equal row of `old`, or -1. Earlier `candidates` are preferred.

    A row of `old` is compared on those `columns` that were read for it.
    """
    source = np.full(len(new), -1)
    for mask in candidates:
        groups = [(np.flatnonzero(mask), columns)]
        for name in (name for name in columns if UNREAD + name in marks):
            unread, others = _get_unread(marks, name), set(columns) - {name}
            groups = [
                group
                for members, compared in groups
                for group in (
                    (members[~unread[members]], compared),
                    (members[unread[members]], sorted(others.intersection(compared))),
                )
                if len(group[0])
            ]
        for members, compared in groups:
            if len(members) and len(unmatched := np.flatnonzero(source < 0)):
                matches = match_hashes(
                    _hash_rows(old, members, compared), _hash_rows(new, unmatched, compared)
                )
                source[unmatched] = np.append(members, -1)[matches]
    return source


def _hash_rows(frame: pd.DataFrame, indices: Indices, columns: list[str]) -> np.ndarray:
    """Copies the rows first only where they are a minority of `frame`."""
    if 2 * len(indices) < len(frame):
        return hash_rows(frame.iloc[indices], columns)
    return hash_rows(frame, columns)[indices]


def _build_arrival_marks(row_ids: np.ndarray, timestamp: int, missed: int) -> pd.DataFrame:
    unedited = take_values(pd.Series([], dtype="str"), np.full(len(row_ids), -1))
    return pd.DataFrame(
        {
            SEEN: timestamp,
            MISSED: missed,
            GONE: MAX_TIMESTAMP,
            ORIGIN: row_ids,
            EDITED: unedited,
            ABSENCE: np.int8(Absence.NONE),
        }
    )


def _mark_edits(
    marks: pd.DataFrame,
    new: pd.DataFrame,
    gone: pd.DataFrame,
    row_ids: np.ndarray,
    identity: list[str],
    tracked: list[str],
) -> pd.DataFrame:
    """Return the new rows' `marks`, with the row id and edited columns of those that replace a `gone` row."""

    def is_among_gone(rows: pd.DataFrame, columns: list[str]) -> Mask:
        return pd.Series(hash_rows(rows, columns)).isin(hash_rows(gone, columns)).to_numpy()

    edits = np.flatnonzero(is_among_gone(new, identity))
    if not len(edits):
        return marks
    edited = new.iloc[edits]
    differs = np.column_stack([~is_among_gone(edited, list({*identity, name})) for name in tracked])
    patterns, pattern = np.unique(differs, axis=0, return_inverse=True)
    edited_columns = pd.Series(
        [json.dumps(np.array(tracked)[member].tolist()) for member in patterns], dtype="str"
    )
    pattern_indices = np.full(len(new), -1)
    pattern_indices[edits] = pattern
    predecessors = match_hashes(hash_rows(gone, identity), hash_rows(new, identity))
    origin = np.where(predecessors < 0, marks[ORIGIN], row_ids[predecessors])
    return marks.assign(**{EDITED: take_values(edited_columns, pattern_indices), ORIGIN: origin})
