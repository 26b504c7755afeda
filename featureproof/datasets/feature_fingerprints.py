"""Fingerprints that decide which cached feature values are still valid, per range of prediction rows."""

import zoneinfo
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from featureproof.datasets.dataset import Dataset
from featureproof.storage import incremental_frame as parts
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.row_hashes import Hashes, combine_hashes
from featureproof.transforms.core.timestamps import Timestamps, to_day_numbers
from featureproof.transforms.engine.graph import LABEL, Edge
from featureproof.transforms.temporal.fingerprints import (
    ChangeSet,
    hash_column,
    multiply_hashes,
    sum_hashes_before,
)
from featureproof.transforms.temporal.versioned_table import VersionedTable

ColumnFingerprints = dict[frozenset[str], tuple[Hashes, set[str]]]
"""For each set of a table's columns that a feature reads: a fingerprint per range, and their types."""

VALUE_REVISION = 2
"""Increment it with any change to the values that a feature gives, so that cached values are recomputed."""
VALUE_PACKAGES = ("featureproof", "duckdb", "holidays", "tzdata")
"""The packages whose upgrade can change a feature's values."""


class FeatureFingerprints:
    """Fingerprints per range of rows. A range is the rows of one day within one small cache file.

    Rows are sorted by `as_of`, so new rows leave old ranges unchanged. A row's value depends on the
    definition, the row's own columns, the versions known before its `as_of` and the labels settled before it.
    A range's fingerprint covers these, in the columns that the feature reads.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, scope = dataset, dataset.scope
        self._environment = fingerprint_environment()
        days = to_day_numbers(scope.as_of, scope.graph.timezone)
        starts = np.union1d(
            np.flatnonzero(days[1:] != days[:-1]) + 1, np.arange(0, len(days), parts.SMALL_FILE_ROW_COUNT)
        )
        self.bounds = np.append(starts, len(days))
        """The first row index of each range, followed by the row count."""
        self._range_ends = scope.as_of[self.bounds[1:] - 1]

    def fingerprint_feature(self, name: str) -> Hashes:
        """Return one fingerprint per range for the feature `name`."""
        definition, rows = self._dataset.definition, self._dataset.scope.rows
        source_edges = definition.graph.get_source_edges([name])
        row_columns = _match_columns(
            rows, [*definition.question.entity, "as_of", *_list_read_columns(source_edges, "row", "")]
        )
        fingerprints = [
            self._get_or_compute(("rows", row_columns), lambda: self._fingerprint_rows(row_columns))
        ]
        types = [str(rows[column].dtype) for column in row_columns]
        for table in sorted({edge.name for edge in source_edges if edge.source == "table"}):
            by_columns = self._dataset.scope.get_or_compute(
                (self, "table", table), partial(self._fingerprint_table, table)
            )
            fingerprint, table_types = by_columns[frozenset(_list_read_columns(source_edges, "table", table))]
            fingerprints.append(fingerprint)
            types += sorted(table_types)
        if LABEL in source_edges:
            fingerprints.append(
                self._get_or_compute(("labels", row_columns), lambda: self._fingerprint_labels(row_columns))
            )
        definition_hash = int(
            compute_digest(definition.fingerprint_feature(name), types, self._environment), 16
        )
        return combine_hashes(
            [np.full_like(fingerprints[0], definition_hash), *fingerprints], len(self._range_ends)
        )

    def _fingerprint_table(self, name: str) -> ColumnFingerprints:
        """Fingerprint the table `name` for all features in one pass. The partitions' fingerprints add up."""
        graph = self._dataset.definition.graph
        column_sets = {
            frozenset(_list_read_columns(graph.get_source_edges([feature]), "table", name))
            for feature in graph.features
        }
        results = list(
            self._dataset.catalog.map_partitions(
                name, partial(_fingerprint_partition, column_sets, self._range_ends)
            )
        )
        return {
            column_set: (
                np.sum([result[column_set][0] for result in results], axis=0, dtype=np.uint64),
                set().union(*(result[column_set][1] for result in results)),
            )
            for column_set in column_sets
        }

    def _fingerprint_rows(self, columns: tuple[str, ...]) -> Hashes:
        starts = self.bounds[:-1]
        offsets = np.arange(self.bounds[-1]) - np.repeat(starts, np.diff(self.bounds))
        return np.add.reduceat(self._hash_rows(columns) * (2 * offsets + 1).view(np.uint64), starts)

    def _fingerprint_labels(self, columns: tuple[str, ...]) -> Hashes:
        labels = self._dataset.labels
        label_hashes = [hash_column("label", labels.value), hash_column("settled", labels.settled)]
        range_indices = np.searchsorted(self._range_ends, labels.settled, "right")
        return sum_hashes_before(
            multiply_hashes([self._hash_rows(columns), *label_hashes]), range_indices, len(self._range_ends)
        )

    def _hash_rows(self, columns: tuple[str, ...]) -> Hashes:
        def get_column_hashes(name: str) -> Hashes:
            return self._get_or_compute(
                ("column", name), lambda: hash_column(name, self._dataset.scope.rows[name])
            )

        return multiply_hashes(map(get_column_hashes, columns))

    def _get_or_compute(self, key: Hashable, build: Callable[[], Hashes]) -> Hashes:
        return self._dataset.scope.get_or_compute((self, key), build)


@cache
def fingerprint_environment() -> str:
    """Return a digest of the code and reference data that determine values, computed once per process."""
    # `zoneinfo` prefers the system's database to the `tzdata` package. An upgrade rewrites all its files.
    system_files = [Path(directory, "UTC") for directory in zoneinfo.TZPATH]
    system_versions = [_read_timezone_version(file) for file in system_files if file.exists()]
    return compute_digest(VALUE_REVISION, [version(package) for package in VALUE_PACKAGES], system_versions)


def _read_timezone_version(timezone_file: Path) -> str:
    """Return the version of the database that contains `timezone_file`, or else its modification time."""
    for name in ("tzdata.zi", "+VERSION"):
        if (version_file := timezone_file.with_name(name)).exists():
            with version_file.open() as lines:
                return lines.readline()
    return str(timezone_file.stat().st_mtime_ns)


def _fingerprint_partition(
    column_sets: set[frozenset[str]], range_ends: Timestamps, versioned_table: VersionedTable
) -> ColumnFingerprints:
    changes, result = ChangeSet(versioned_table, range_ends), {}
    for column_set in column_sets:
        columns = _match_columns(versioned_table.frame, column_set)
        result[column_set] = (
            changes.compute_fingerprints(columns),
            {f"{name}: {versioned_table.get_column(name).dtype}" for name in columns},
        )
    return result


def _list_read_columns(edges: list[Edge], source: str, name: str) -> list[str]:
    return [edge.column for edge in edges if (edge.source, edge.name) == (source, name) and edge.column]


def _match_columns(present: Iterable[str], column_set: Iterable[str]) -> tuple[str, ...]:
    """Return the columns in `present` that `column_set` names. SQL matches names in any case."""
    folded = {name.casefold() for name in column_set}
    return tuple(sorted(name for name in present if name.casefold() in folded))
