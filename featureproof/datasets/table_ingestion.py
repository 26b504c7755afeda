"""Ingestion of one table: validating its snapshot and merging it with its history, by partition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from featureproof.config.table import TableConfig
from featureproof.execution.resolution import ResolvedTable, resolve_table
from featureproof.execution.snapshots import (
    SnapshotPartitions,
    assess_snapshots,
    raise_on_key_conflicts,
)
from featureproof.execution.validation_partitions import ValidationPartitions
from featureproof.execution.workers import WorkerPool
from featureproof.expectations.report import RuleResult, ValidationReport
from featureproof.expectations.tables import validate_table
from featureproof.ingestion.column_types import MIN_NUMBER_SHARE, count_numbers, describe_value_type
from featureproof.ingestion.snapshot import TableSnapshot
from featureproof.ingestion.table_reader import TableReader
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.timestamps import NULL_TIMESTAMP, to_datetime
from featureproof.transforms.temporal.versioning import add_derived_columns, parse_declared_times


@dataclass(frozen=True)
class _RowSummary:
    """A row count, and an example value of each column that has a non-null one."""

    rows: int = 0
    examples: dict[str, pd.Series] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, frame: pd.DataFrame, rows: Mask) -> _RowSummary:
        non_null = {name: rows & frame[name].notna().to_numpy() for name in frame}
        examples = {name: frame[name].iloc[[mask.argmax()]] for name, mask in non_null.items() if mask.any()}
        return cls(int(rows.sum()), examples)

    def __add__(self, other: _RowSummary) -> _RowSummary:
        return _RowSummary(self.rows + other.rows, other.examples | self.examples)


@dataclass(frozen=True, eq=False)
class TableIngestion:
    """One table's snapshot, with its validation reports and resolved versions, each computed once."""

    reader: TableReader
    name: str
    snapshots: SnapshotPartitions
    workers: WorkerPool
    is_stored: bool = False
    """Whether `snapshots` were reopened from a stored history, and so are already checked and assessed."""
    _reports: dict[int | None, ValidationReport] = field(default_factory=dict, repr=False)

    @property
    def table(self) -> TableConfig:
        return self.reader.definition.tables[self.name]

    @property
    def row_count(self) -> int:
        """The number of rows in the source."""
        return self._row_summaries[1].rows

    @property
    def has_new_rows(self) -> bool:
        """Whether the source has a row that the history lacks."""
        return any(self._map_snapshots(_has_new_rows))

    def validate_table(self, timestamp: int) -> ValidationReport:
        """Return the results of the suite and the history checks, with `stale_after` as of `timestamp`."""
        cache_key = timestamp if self.table.stale_after else None
        if cache_key not in self._reports:
            self._reports[cache_key] = ValidationReport(
                (*self._run_suite(timestamp).results, *self.validate_against_history())
            )
        return self._reports[cache_key]

    def validate_changes(self, timestamp: int) -> ValidationReport:
        """Like `validate_table`, but run the suite only if the source is empty, or has checks and new rows.

        Great Expectations takes seconds to import, which scoring should not spend on rows that have passed.
        """
        if not self.row_count or (self.table.checks and self.has_new_rows):
            return self.validate_table(timestamp)
        return ValidationReport(tuple(self.validate_against_history()))

    @cached_property
    def assessed(self) -> SnapshotPartitions:
        return self.snapshots if self.is_stored else assess_snapshots(self.snapshots, self.workers)

    @cached_property
    def resolved(self) -> ResolvedTable:
        if not self.is_stored:
            raise_on_key_conflicts(self.reader, self.name, self.snapshots, self.workers)
        return resolve_table(self.name, self.reader.definition, self.assessed, self.workers)

    def _run_suite(self, timestamp: int) -> ValidationReport:
        name, table = self.name, self.table
        timezone, rows = self.reader.definition.timezone, self.reader.definition.question.rows
        newest = (
            max(self._map_snapshots(partial(_find_newest_timestamp, timestamp)))
            if table.stale_after
            else NULL_TIMESTAMP
        )
        return validate_table(
            ValidationPartitions(name, table, timezone, self.snapshots, self.workers),
            table=name,
            key=table.key or (),
            version=table.known_at or (table.happened_at if table.delay else None),
            tie_breakers=table.tie_breakers,
            required=[rows.as_of] if rows and rows.as_of and rows.table == name else [],
            checks=table.checks,
            stale_after=table.stale_after,
            newest=None if newest == NULL_TIMESTAMP else to_datetime(newest, timezone),
            now=to_datetime(timestamp, timezone),
        )

    def validate_against_history(self) -> Iterator[RuleResult]:
        """Yield a failure for each sign of a truncated or retyped export, to keep it out of the history."""
        name, table, (previous, current) = self.name, self.table, self._row_summaries
        if not current.rows:
            return
        if message := table.describe_row_loss(name, previous.rows, current.rows):
            yield RuleResult(
                name, None, "keeps_its_rows", False, False, previous.rows - current.rows, message
            )
        uses = self.reader.get_required_columns(name)
        exempt = {use.edge.column for use in uses if use.role != "value" or use.edge.is_join_key}
        compared = (previous.examples.keys() & current.examples.keys()) - {
            *exempt,
            *table.types,
            *table.time_formats,
        }
        for column in dict.fromkeys(str(use.edge.column) for use in uses if use.edge.column in compared):
            previous_type, current_type = (
                describe_value_type(previous.examples[column]),
                describe_value_type(current.examples[column]),
            )
            if previous_type != current_type and not (
                (previous_type, current_type) == ("text", "numbers") and self._was_mistyped(column)
            ):
                message = (
                    f"{name}.{column} held {previous_type} when last read, and now holds {current_type}, "
                    f'such as "{current.examples[column].iloc[0]}". '
                    "Export it as before, or declare it under `types`."
                )
                yield RuleResult(name, column, "keeps_its_type", False, False, current.rows, message)

    def _was_mistyped(self, column: str) -> bool:
        """Return whether the history holds `column` as text only because of a few bad values."""
        number_count, value_count = np.sum(
            self._map_snapshots(partial(_count_stored_numbers, column)), axis=0
        )
        return bool(MIN_NUMBER_SHARE * value_count < number_count < value_count)

    @cached_property
    def _row_summaries(self) -> tuple[_RowSummary, _RowSummary]:
        """The summaries of the previous snapshot and of this one."""
        previous, current = zip(*self._map_snapshots(_summarize_rows), strict=True)
        return sum(previous, _RowSummary()), sum(current, _RowSummary())

    def _map_snapshots[T](self, function: Callable[[TableSnapshot], T]) -> list[T]:
        snapshots = self.snapshots
        return self.workers.map_partitions(
            snapshots.count, lambda index: function(snapshots.load_snapshot(index))
        )


def _summarize_rows(snapshot: TableSnapshot) -> tuple[_RowSummary, _RowSummary]:
    previous_history, raw = snapshot.previous_history, snapshot.raw
    previous = (
        _RowSummary.from_rows(previous_history.rows, previous_history.present)
        if previous_history
        else _RowSummary()
    )
    return previous, _RowSummary.from_rows(raw, np.ones(len(raw), bool))


def _count_stored_numbers(column: str, snapshot: TableSnapshot) -> tuple[int, int]:
    """Return how many stored values of `column` are numbers, and how many are not null."""
    values = (snapshot.previous_history or snapshot.merged).rows[column]
    return count_numbers(values), values.count()


def _has_new_rows(snapshot: TableSnapshot) -> bool:
    """A lake table's commit can bring rows between the stored snapshot and this one."""
    history, previous_history = snapshot.merged, snapshot.previous_history
    return previous_history is None or history.last_change >= min(
        history.snapshots[-1], previous_history.snapshots[-1] + 1
    )


def _find_newest_timestamp(timestamp: int, snapshot: TableSnapshot) -> int:
    """Return the newest row's timestamp up to `timestamp`; without time columns, that of the last change."""
    name, raw, table, timezone = snapshot.name, snapshot.raw, snapshot.table, snapshot.definition.timezone
    if not table.time_columns:
        return min(snapshot.merged.last_change, timestamp)
    happened, known = parse_declared_times(
        name, raw, add_derived_columns(name, raw, table, timezone), table, timezone
    )
    timestamps = known if happened is None or table.known_at or table.delay else happened
    return int(timestamps.max(where=timestamps <= timestamp, initial=NULL_TIMESTAMP))
