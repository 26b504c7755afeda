"""Masking a label's copies in other tables until it settles, in memory or partition by partition."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.execution.partitions import FilteredPartitions, Partitions
from featureproof.execution.snapshots import InMemorySnapshot, SnapshotPartitions, read_snapshots
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.label_masking import compute_settle_times, list_hidden_columns
from featureproof.ingestion.table_reader import TableReader
from featureproof.transforms.core.columns import is_internal, take_values
from featureproof.transforms.core.concatenation import concat_frames
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.row_hashes import hash_rows
from featureproof.transforms.core.sql import get_referenced_columns
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, NULL_TIMESTAMP, is_finite_timestamp
from featureproof.transforms.temporal.label_copies import (
    MIN_OVERLAP,
    OVERLAP_SAMPLE_SIZE,
    LabelCopy,
    LabelRows,
    detect_label_copy,
    hash_values,
    normalize_times,
)
from featureproof.transforms.temporal.versioned_table import SETTLES_COLUMN, VersionedTable
from featureproof.transforms.temporal.versioning import add_derived_columns, mask_until_settled

DETECTION_SAMPLE_SIZE = 200_000

_logger = logging.getLogger("featureproof")


@dataclass(frozen=True, eq=False)
class LabelMask:
    """How to mask one table. Its versions are matched to `settle_times` by the hash of `match_columns`."""

    columns: list[str]
    hides_rows: bool
    """Whether a row's presence reveals the label, so that the whole row waits."""
    match_columns: list[str]
    settle_times: pd.Series
    max_wait: int
    """For a version without a match: how long after it happened its label is taken to settle."""

    def apply(self, versioned_table: VersionedTable) -> VersionedTable:
        """Return the versions, with null in `columns` until their label has settled."""
        frame, row_count = versioned_table.frame, len(versioned_table.known_at)
        is_bounded = is_finite_timestamp(versioned_table.happened_at) & (self.max_wait != MAX_TIMESTAMP)
        unmatched = np.where(is_bounded, versioned_table.happened_at + self.max_wait, MAX_TIMESTAMP)
        indices = self.settle_times.index.get_indexer(hash_rows(frame, self.match_columns))
        settles = np.where(
            indices < 0, unmatched, np.append(self.settle_times.to_numpy(), MAX_TIMESTAMP)[indices]
        )
        unmasked = frame.assign(**{SETTLES_COLUMN: settles})
        masked_frame = unmasked.assign(
            **{name: take_values(frame[name], np.full(row_count, -1)) for name in self.columns}
        )
        split = mask_until_settled(
            replace(versioned_table, frame=unmasked, ends=versioned_table.until, _memo={}),
            settles,
            masked_frame,
        )
        is_visible = split.known_at < (MAX_TIMESTAMP if split.until is None else split.until)
        is_visible[:row_count] &= not self.hides_rows
        return split.take_versions(is_visible)


@dataclass(frozen=True)
class _MaskedSnapshot(InMemorySnapshot):
    masked: VersionedTable | None = None

    def load_partition(self, index: int) -> VersionedTable:
        return self.masked or super().load_partition(index)


def mask_label_copies(
    reader: TableReader, tables: Mapping[str, Partitions], workers: WorkerPool, name: str
) -> Partitions:
    """Return `tables[name]`, with every copy of a label column masked until that label has settled."""
    definition, partitions = reader.definition, tables[name]
    rows = definition.question.rows
    if not (rows and definition.get_masked_columns(rows.table)) or definition.get_masked_columns(name):
        return partitions
    try:
        label_partitions = tables[rows.table]
    except FeatureproofError as error:
        # A run fails on the label's table anyway, and scoring may have no other need of it.
        _logger.warning("%s is not compared with the label in %s. %s", name, rows.table, error)
        return partitions
    detector = _LabelCopyDetector(reader, workers, name, partitions, label_partitions)
    if not isinstance(partitions, InMemorySnapshot):
        mask = detector.build_mask()
        return FilteredPartitions(partitions, mask.apply) if mask else partitions
    versioned_table = partitions.load_partition(0)

    def build_masked() -> VersionedTable | None:
        mask = detector.build_mask()
        return mask.apply(versioned_table) if mask else None

    if isinstance(label_partitions, InMemorySnapshot):  # the runs of a replay share both tables
        masked = versioned_table.get_or_compute(
            ("label mask", label_partitions.load_partition(0)), build_masked
        )
    else:
        masked = build_masked()
    return _MaskedSnapshot(partitions.snapshot, masked=masked) if masked else partitions


class _LabelCopyDetector:
    """Compares the table `name` with the label's table."""

    def __init__(
        self,
        reader: TableReader,
        workers: WorkerPool,
        name: str,
        partitions: Partitions,
        label_partitions: Partitions,
    ) -> None:
        self._reader, self._workers, self._name = reader, workers, name
        self._partitions, self._label_partitions = partitions, label_partitions
        self._definition, self._rows = reader.definition, reader.definition.question.required_rows
        self._table = self._definition.tables[name]

    def build_mask(self) -> LabelMask | None:
        """Return `None` if the table reveals nothing. The sources are read again only if it might."""
        loaded = self._sample_loaded_columns()
        candidates = self._find_candidates(loaded)
        if candidates is None:
            return None
        sample_size = DETECTION_SAMPLE_SIZE // self._source.count + 1
        sample = concat_frames([_sample_rows(frame, sample_size) for frame in self._read_frames()])
        sample = self._normalize_times(self._name, sample)
        candidates = [name for name in candidates if name in sample]
        copy = detect_label_copy(self._read_label_rows(list(sample)), sample, self._table, candidates)
        return self._to_mask(copy, list(loaded)) if copy else None

    def _sample_loaded_columns(self) -> pd.DataFrame:
        sample_size = OVERLAP_SAMPLE_SIZE // self._partitions.count + 1
        frames = (self._partitions.load_partition(index).frame for index in range(self._partitions.count))
        sample = concat_frames([_sample_rows(frame, sample_size) for frame in frames])
        return self._normalize_times(self._name, sample[[name for name in sample if not is_internal(name)]])

    def _find_candidates(self, loaded: pd.DataFrame) -> list[str] | None:
        """Return the columns of `loaded` whose values could be a hidden column's.

        `None` if there are none, and the table's rows are not dated like those of the label's table either.
        """
        hashes = {name: hash_values(values.dropna()) for name, values in loaded.items()}
        is_found = {name: np.zeros(len(values), bool) for name, values in hashes.items()}
        has_flag, label_table = False, self._definition.tables[self._rows.table]
        for index in range(self._label_partitions.count):
            frame = self._label_partitions.load_partition(index).frame
            hidden = list_hidden_columns(self._definition, self._rows.table, frame)
            times = [str(self._rows.as_of), *label_table.time_columns]
            frame = self._normalize_times(self._rows.table, frame[list(dict.fromkeys([*hidden, *times]))])
            for label_column, values in frame.items():
                distinct = pd.Index(pd.unique(hash_values(values.dropna())))
                has_flag |= label_column in hidden and len(distinct) <= 2
                for name in hashes if label_column in hidden else hashes.keys() & self._table.time_columns:
                    is_found[name] |= distinct.get_indexer(hashes[name]) >= 0
        overlapping = [
            name
            for name, values in hashes.items()
            if is_found[name].sum() >= MIN_OVERLAP * len(values) or (has_flag and len(pd.unique(values)) <= 2)
        ]
        identifying = {*(self._table.key or []), *self._table.end_columns}
        return [name for name in overlapping if name not in identifying] or None

    @cached_property
    def _source(self) -> SnapshotPartitions:
        """With all columns, since those that link the two tables may not be in use."""
        return read_snapshots(self._reader, self._name, 0, None, self._workers, all_columns=True)

    def _read_frames(self) -> Iterator[pd.DataFrame]:
        for index in range(self._source.count):
            yield add_derived_columns(
                self._name, self._source.read_source_rows(index), self._table, self._timezone
            )

    def _read_label_rows(self, other_columns: list[str]) -> LabelRows:
        """Read the label table's columns that are hidden, identify a row, or are in `other_columns`."""
        definition, name, as_of = self._definition, self._rows.table, str(self._rows.as_of)
        table, question = definition.tables[name], definition.question
        identifying = [*(table.key or []), *table.time_columns, *question.entity, as_of]
        selected = {
            column.casefold() for column in [*identifying, *other_columns]
        } | definition.get_masked_columns(name)
        source = read_snapshots(self._reader, name, 0, None, self._workers, all_columns=True)
        frames, settle_times = [], []
        for raw in map(source.read_source_rows, range(source.count)):
            frame = add_derived_columns(name, raw, table, self._timezone)
            frames.append(frame[[column for column in frame if column.casefold() in selected]])
            settle_times.append(compute_settle_times(definition, raw))
        frame = self._normalize_times(name, concat_frames(frames))
        label, hidden = (
            str(question.label and question.label.column),
            list_hidden_columns(definition, name, frame),
        )
        return LabelRows(frame, np.concatenate(settle_times), table, question.entity, as_of, label, hidden)

    def _to_mask(self, copy: LabelCopy, loaded: list[str]) -> LabelMask:
        table, copied = self._table, {name.casefold() for name in copy.columns}

        def reads_copy(names: list[str]) -> bool:
            return any(name.casefold() in copied for name in table.get_upstream_columns(names))

        columns = [name for name in loaded if reads_copy([name])]
        readable = [
            name
            for name in loaded
            if name not in columns and table.end_columns.isdisjoint(table.get_upstream_columns([name]))
        ]
        match_columns = copy.link.columns if set(copy.link.columns) <= set(readable) else readable
        parts = []
        for frame in self._read_frames():
            settles = copy.link.find_settle_times(self._normalize_times(self._name, frame[copy.link.columns]))
            parts.append(pd.Series(settles, hash_rows(frame, match_columns))[settles != NULL_TIMESTAMP])
        filters = [
            *filter(None, [table.deleted]),
            *(get_referenced_columns(table.where) if table.where else []),
        ]
        hides_rows = copy.is_selected_by_label or reads_copy(filters)
        settle_times = pd.concat(parts).groupby(level=0).max()
        return LabelMask(columns, hides_rows, match_columns, settle_times, copy.link.labels.max_settle_delay)

    @property
    def _timezone(self) -> str:
        return self._definition.timezone

    def _normalize_times(self, name: str, frame: pd.DataFrame) -> pd.DataFrame:
        return normalize_times(frame, self._definition.tables[name].timezone or self._timezone)


def _sample_rows(frame: pd.DataFrame, min_size: int) -> pd.DataFrame:
    """Return evenly spaced rows: all of them, or at least `min_size`."""
    return frame.iloc[:: max(1, len(frame) // min_size)].reset_index(drop=True)
