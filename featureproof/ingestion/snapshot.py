"""A snapshot of one table, merged with its history and resolved into a `VersionedTable`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.config.table import TableConfig
from featureproof.ingestion.absences import (
    AbsenceSummary,
    Assessment,
    assess_absences,
    find_late_rows,
    release_replaced,
    summarize_absences,
)
from featureproof.ingestion.findings import Lateness, get_observed_validity, measure_lateness
from featureproof.ingestion.history import (
    ABSENCE,
    ORIGIN,
    SEEN,
    Absence,
    RowIdAllocator,
    TableHistory,
    get_next_row_id,
    is_mark,
)
from featureproof.ingestion.label_masking import list_hidden_columns, mask_label_columns
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.row_hashes import hash_rows
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, Timestamps
from featureproof.transforms.temporal.versioned_table import VersionedTable
from featureproof.transforms.temporal.versioning import (
    ObservedValidity,
    add_derived_columns,
    build_versions,
    filter_valid_versions,
    parse_declared_times,
)

ROW = "__row"
"""An extra column of the prediction rows' table: the row id of each version, for a table without a key."""


type View = Literal["features", "labels", "corrected"]
"""`labels` has late rows at their declared times. `corrected` has only the rows that the source still holds,
with every edit backdated; it sees the future, and serves only to tell what the source has corrected."""


@dataclass(frozen=True, eq=False)
class TableSnapshot:
    """The source rows `raw` of a whole table, or of one partition, with their previous history."""

    name: str
    definition: ModelDefinition
    raw: pd.DataFrame
    observed_at: int
    """The timestamp at which the source was read."""
    previous_history: TableHistory | None = None
    row_id_allocator: RowIdAllocator | None = None
    """Set if the snapshot is one partition of several."""
    table_assessment: Assessment | None = None
    """Set if the snapshot is one partition of several."""
    view: View = "features"
    is_stored_only: bool = False
    """Whether it failed its checks, or was reopened: `previous_history` is then used unchanged."""
    commits: Sequence[tuple[int, Callable[[], pd.DataFrame]]] = ()
    """The timestamp and a loader of the rows of each lake table commit that `previous_history` lacks."""

    @property
    def table(self) -> TableConfig:
        return self.definition.tables[self.name]

    @cached_property
    def merged(self) -> TableHistory:
        """The history with this snapshot in it, before its absent rows are assessed."""
        if self.previous_history and self.is_stored_only:
            return self.previous_history
        if reserved := next(filter(is_mark, self.raw), None):
            raise FeatureproofError(
                f'{self.name}: the column name "{reserved}" is reserved for the table\'s history. '
                "Rename the column in the source, or leave it out of the export."
            )
        if self.commits:
            return self._replay_commits().merged
        if self.previous_history is None:
            return TableHistory.from_first_snapshot(self.raw, self.observed_at, self._row_id_allocator)
        identity = self._get_identity_columns()
        hidden = list_hidden_columns(self.definition, self.name, self.raw)
        ignored = [name for name in hidden if name not in identity]
        return self.previous_history.apply_snapshot(
            self.raw,
            self.observed_at,
            identity,
            ignored,
            self._row_id_allocator,
            is_only_record=self.table.overwritten,
        )

    def to_stored(self, columns: Collection[str]) -> TableSnapshot:
        """Return the snapshot that adds nothing to the stored history, restricted to `columns`."""
        history = self.previous_history or self.history
        rows = history.rows.loc[history.present, history.rows.columns.isin(columns)]
        return replace(self, raw=rows.reset_index(drop=True), is_stored_only=True)

    def assess_stored(self) -> Assessment:
        """Return the assessment that the stored history was written with, as far as its rows show it."""
        history, table = self.merged, self.table
        has_late_rows = not (table.static or table.overwritten) and len(history.snapshots) > 1
        return Assessment(
            log=history.log,
            missing_count=int((history.marks[ABSENCE] == Absence.PENDING).sum()),
            has_late_rows=has_late_rows and bool(find_late_rows(history, self.declared_known).any()),
        )

    def summarize_absences(self) -> AbsenceSummary:
        return summarize_absences(self._unassessed_history, self._time_columns, self.declared_known)

    @cached_property
    def assessment(self) -> Assessment:
        if self.previous_history and self.is_stored_only:
            return self.table_assessment or Assessment.from_log(self.previous_history.log)
        if not (self.previous_history or self.commits):
            return Assessment()
        return self.table_assessment or assess_absences([self.summarize_absences()], self.table)

    @cached_property
    def history(self) -> TableHistory:
        if self.is_stored_only or not (self.previous_history or self.commits):
            return self.merged
        return self.assessment.apply(self._unassessed_history, self._time_columns)

    @cached_property
    def versioned_table(self) -> VersionedTable:
        """The table by the time rule. Where the history contradicts the declaration, the history counts."""
        if self.previous_history is None and not self.table.overwritten:
            return self._build_versioned_table(self.raw, None)
        history = self.history
        observed = get_observed_validity(
            history, self.table, self.declared_known, backdate_late=self.view == "labels"
        )
        if self.view == "corrected":
            first_seen = history.marks.groupby(ORIGIN)[SEEN].transform("min").to_numpy()
            not_before = np.where(self.table.overwritten, first_seen, MIN_TIMESTAMP)
            observed = replace(observed, not_before=np.where(history.present, not_before, MAX_TIMESTAMP))
        return self._build_versioned_table(self._history_rows, observed)

    @property
    def lateness(self) -> Lateness:
        if self.previous_history is None or self.table.overwritten:
            return Lateness({}, {})
        return measure_lateness(self.history, self.table, self.declared_known)

    @property
    def _row_id_allocator(self) -> RowIdAllocator:
        if self.row_id_allocator or not self.previous_history:
            return self.row_id_allocator or RowIdAllocator()
        return RowIdAllocator(
            get_next_row_id(
                self.previous_history.marks, max(self.observed_at, self.previous_history.snapshots[-1])
            )
        )

    @property
    def has_repeats(self) -> bool:
        """Whether the source has a version twice. The first then ends as soon as it is known."""
        versions = self._declared_versions
        if versions.is_only_replaced or versions.until is None:
            return False
        return bool(((versions.until == versions.known_at) & (versions.known_at != MAX_TIMESTAMP)).any())

    @cached_property
    def _declared_versions(self) -> VersionedTable:
        return build_versions(self.name, self.raw, self.table, self.definition.timezone)

    def _replay_commits(self) -> TableSnapshot:
        """Return the snapshot with its commits in the history. Rows that a commit lacks are deleted."""
        snapshot = replace(self, commits=())
        for timestamp, load_rows in self.commits:
            commit = replace(snapshot, raw=load_rows(), observed_at=timestamp, table_assessment=Assessment())
            row_id_allocator = snapshot.row_id_allocator
            row_id_allocator = row_id_allocator and RowIdAllocator(
                row_id_allocator.first + row_id_allocator.step * len(commit.raw), row_id_allocator.step
            )
            snapshot = replace(snapshot, previous_history=commit.history, row_id_allocator=row_id_allocator)
        return snapshot

    @property
    def _history_rows(self) -> pd.DataFrame:
        """The history's rows, without the stored columns that are not read now."""
        rows = self.merged.rows
        return (
            rows if self.table.overwritten else rows.drop(columns=rows.columns.difference(self.raw.columns))
        )

    @cached_property
    def _declared_times(self) -> tuple[Timestamps | None, Timestamps]:
        rows, timezone = self._history_rows, self.definition.timezone
        derived = self.table.get_upstream_columns(self.table.time_columns) & self.table.columns.keys()
        frame = add_derived_columns(self.name, rows, self.table, timezone) if derived else rows
        return parse_declared_times(self.name, rows, frame, self.table, timezone)

    @property
    def declared_known(self) -> Timestamps:
        return self._declared_times[1]

    @property
    def _time_columns(self) -> list[Timestamps]:
        happened, known = self._declared_times
        return [*([] if happened is None else [happened]), *([known] if self.table.known_at else [])]

    @cached_property
    def _unassessed_history(self) -> TableHistory:
        return release_replaced(self.merged, self._find_replaced())

    def _find_replaced(self) -> Mask:
        """Return the absent rows that have an edit or a later version in the source, or were never known."""
        history, declared = self.merged, self.declared_known
        absent = history.marks[ABSENCE].to_numpy() != Absence.NONE
        if not absent.any():
            return absent
        row_ids, present = history.marks[ORIGIN], history.present
        replaced = row_ids.isin(row_ids[present]).to_numpy() | (declared == MAX_TIMESTAMP)
        if self.table.key and (self.table.known_at or self.table.delay):
            keys = hash_rows(
                history.rows, self.table.get_upstream_columns(self.table.key).intersection(self.raw)
            )
            latest = pd.Series(
                np.where(present & (declared < MAX_TIMESTAMP), declared, MIN_TIMESTAMP)
            ).groupby(keys, sort=False)
            replaced |= latest.transform("max").to_numpy() > declared
        return absent & replaced

    def _get_identity_columns(self) -> list[str]:
        """Return the source columns that distinguish an edited row from a new one."""
        table = self.table
        versioned = [*(table.key or []), table.known_at, table.sequence]
        versioned += [table.happened_at] if table.delay and table.valid_to else []
        named = versioned if table.key else [*table.time_columns, *self.definition.question.entity]
        edges = (use.edge for use in self.definition.iter_uses() if use.edge.source == "table")
        joined = (edge.column for edge in edges if edge.is_join_key and edge.name == self.name)

        def to_source_columns(names: Iterable[str | None]) -> list[str]:
            return sorted(table.get_upstream_columns(filter(None, names)).intersection(self.raw))

        return to_source_columns(named) or to_source_columns(joined)

    def _build_versioned_table(self, raw: pd.DataFrame, observed: ObservedValidity | None) -> VersionedTable:
        rows, timezone = self.definition.question.rows, self.definition.timezone
        versions = (
            build_versions(self.name, raw, self.table, timezone, observed)
            if observed
            else self._declared_versions
        )
        if rows and rows.as_of and rows.table == self.name:
            with_row_ids = versions.frame.assign(
                **{ROW: observed.origin_ids if observed else self._row_id_allocator.allocate_ids(len(raw))}
            )
            versions = replace(versions, frame=with_row_ids, _memo={})
        return filter_valid_versions(mask_label_columns(self.definition, raw, versions), self.table)
