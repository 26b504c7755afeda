"""Fingerprints that change only when the table data visible before a timestamp changes.

A row's fingerprint is the product of one odd hash per value, and a table's is the sum over its rows.
Each column is therefore hashed once, and row order does not affect the result.
"""

import zlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Indices, is_internal
from featureproof.transforms.core.row_hashes import Hashes, hash_rows
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, Timestamps
from featureproof.transforms.temporal.versioned_table import (
    ARRIVED_COLUMN,
    HAPPENED_COLUMN,
    KNOWN_COLUMN,
    SETTLES_COLUMN,
    UNTIL_COLUMN,
    VersionedTable,
)


def hash_column(name: str, values: pd.Series | np.ndarray) -> Hashes:
    """Return an odd hash per value, salted with the column `name`."""
    is_array = isinstance(values, np.ndarray)
    hashes = pd.util.hash_array(values) if is_array else hash_rows(pd.DataFrame({name: values}), [name])
    hashes += np.uint64(zlib.crc32(name.encode()) * 2)
    hashes |= np.uint64(1)
    return hashes


def multiply_hashes(columns: Iterable[Hashes]) -> Hashes:
    """Return the elementwise product of one or more hash arrays, modulo 2**64."""
    first, *others = columns
    hashes = first * others[0] if others else first
    for column_hashes in others[1:]:
        hashes *= column_hashes
    return hashes


def sum_hashes_before(hashes: Hashes, indices: Indices, timestamp_count: int) -> Hashes:
    """Return, for each `i < timestamp_count`, the sum of the `hashes` whose entry in `indices` is <= `i`."""
    sums = np.zeros(timestamp_count + 1, np.uint64)
    np.add.at(sums, indices, hashes)
    return np.cumsum(sums[:-1], dtype=np.uint64)


class ChangeSet:
    """The version arrivals and expirations of `table` before each of the ascending `timestamps`."""

    def __init__(self, table: VersionedTable, timestamps: Timestamps) -> None:
        self._table, self._timestamp_count = table, len(timestamps)
        self._arrival_indices = np.searchsorted(timestamps, table.known_at, "right")
        until = np.zeros(0, np.int64) if table.until is None else table.until
        self._expired_versions = np.flatnonzero(until != MAX_TIMESTAMP)
        self._until_hashes = hash_column(UNTIL_COLUMN, until[self._expired_versions])
        self._expiration_indices = np.searchsorted(timestamps, until[self._expired_versions], "right")

    def compute_fingerprints(self, columns: Iterable[str]) -> Hashes:
        """Return one fingerprint per timestamp, covering `columns`, the key and the version times."""
        hashes = _hash_versions(self._table, columns)
        expiration_sums = sum_hashes_before(
            hashes[self._expired_versions] * self._until_hashes,
            self._expiration_indices,
            self._timestamp_count,
        )
        return sum_hashes_before(hashes, self._arrival_indices, self._timestamp_count) + expiration_sums


def fingerprint_table(table: VersionedTable) -> int:
    """Return a fingerprint of all versions of `table`, independent of their order."""
    columns = [name for name in table.frame if not is_internal(name)]
    return int(ChangeSet(table, np.array([MAX_TIMESTAMP])).compute_fingerprints(columns)[0])


def _hash_versions(table: VersionedTable, columns: Iterable[str]) -> Hashes:
    """Return a hash per version of `columns`, its timestamps and the columns that break its ties."""
    identity_columns = [*table.key, *([ARRIVED_COLUMN] if SETTLES_COLUMN in table.frame else [])]

    def hash_identity() -> Hashes:
        times = [hash_column(HAPPENED_COLUMN, table.happened_at), hash_column(KNOWN_COLUMN, table.known_at)]
        if ARRIVED_COLUMN not in identity_columns and not table.is_known_on_arrival:
            is_restored = table.arrived_at != table.known_at
            times.append(np.where(is_restored, hash_column(ARRIVED_COLUMN, table.arrived_at), np.uint64(1)))
        return multiply_hashes(
            [*times, *(hash_column(name, table.get_column(name)) for name in identity_columns)]
        )

    def get_column_hashes(name: str) -> Hashes:
        return table.get_or_compute(
            ("column_hashes", name), lambda: hash_column(name, table.get_column(name))
        )

    return multiply_hashes(
        [
            table.get_or_compute("identity_hashes", hash_identity),
            *map(get_column_hashes, set(columns) - set(identity_columns)),
        ]
    )
