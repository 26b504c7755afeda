"""Factorization of integers and strings in order of first appearance, with a reusable hash table."""

from collections.abc import Callable
from itertools import count

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from featureproof.transforms.core.kernels.compilation import (
    PREFETCH_DISTANCE,
    Int64s,
    compile_inline,
    compile_kernel,
    prefetch,
)
from featureproof.transforms.core.kernels.grouping import to_read_only
from featureproof.transforms.core.threads import map_parallel, split_per_thread

Words = NDArray[np.uint64]
StringBuffers = tuple[Int64s, Words]
"""The start offset of each string, and an unaligned 64-bit view at every byte of the data buffer."""
type Text = pa.Array | pa.ChunkedArray

VALUE, CODE = 0, 1
UNASSIGNED, NULL_CODE = -1, -2
BATCH_SIZE = 256


class IntegerIndex:
    """A hash index of int64 `values`. `codes` has a code below `size` per value, and -1 at `nulls`."""

    def __init__(self, values: Int64s, nulls: Int64s) -> None:
        values = to_read_only(values)
        self.codes = np.empty(len(values), np.int64)
        self.size = 0
        self._table = np.full((1024, 2), UNASSIGNED)
        first_indices = np.empty(len(values), np.int64)
        # Most values are repeats, which all threads can look up. One thread inserts the new values.
        start, stop = 0, min(len(values), 4096)
        while start < stop:
            self._lookup_codes(values[start:stop], self.codes[start:stop])
            self.codes[nulls[np.searchsorted(nulls, start) : np.searchsorted(nulls, stop)]] = NULL_CODE
            while start < stop:
                start, self.size = _assign_codes(
                    self._table, values, start, stop, self.size, self.codes, first_indices
                )
                if start < stop:
                    old_table, self._table = self._table, np.full((4 * len(self._table), 2), UNASSIGNED)
                    _rehash_table(old_table, self._table)
            stop = min(len(values), 4 * stop)
        self.codes[nulls] = -1
        self.first_indices = first_indices[: self.size].copy()
        self.distinct = values[self.first_indices]

    def find_codes(self, values: Int64s) -> Int64s:
        """Return the code of each of `values`, or -1 if it is not in the index."""
        codes = np.empty(len(values), np.int64)
        self._lookup_codes(to_read_only(values), codes)
        return codes

    def _lookup_codes(self, values: Int64s, codes: Int64s) -> None:
        map_parallel(
            lambda chunk_slice: _lookup_codes(self._table, values[chunk_slice], codes[chunk_slice]),
            split_per_thread(len(values)),
        )


class StringIndex:
    """`IntegerIndex` for Arrow large strings, which are hashed and then compared to detect collisions."""

    def __init__(self, values: Text) -> None:
        for seed in count():
            self._seed = seed
            self._hashes = IntegerIndex(self._compute_hashes(values), _find_null_indices(values))
            self.codes, self.size = self._hashes.codes, self._hashes.size
            distinct = values.take(self._hashes.first_indices)
            self.distinct = distinct.combine_chunks() if isinstance(distinct, pa.ChunkedArray) else distinct
            self._distinct_buffers = _get_string_buffers(self.distinct)
            if not self._reject_collisions(values, self.codes):
                break

    def find_codes(self, values: Text) -> Int64s:
        codes = self._hashes.find_codes(self._compute_hashes(values))
        codes[_find_null_indices(values)] = -1
        self._reject_collisions(values, codes)
        return codes

    def _compute_hashes(self, values: Text) -> Int64s:
        hashes = np.empty(len(values), np.uint64)
        _map_chunks(values, lambda strings, rows: _hash_strings(strings, self._seed, hashes[rows]))
        return hashes.view(np.int64)

    def _reject_collisions(self, values: Text, codes: Int64s) -> int:
        """Set `codes` to -1 where a string differs from the indexed one with its hash. Return the count."""
        return sum(
            _map_chunks(
                values, lambda strings, rows: _reject_collisions(strings, self._distinct_buffers, codes[rows])
            )
        )


def find_min_max(values: Int64s) -> tuple[int, int]:
    """Return the minimum and maximum of the non-empty `values`, in one pass."""
    values = to_read_only(values)
    lows, highs = zip(
        *map_parallel(lambda chunk_slice: _scan_min_max(values[chunk_slice]), split_per_thread(len(values))),
        strict=True,
    )
    return min(lows), max(highs)


@compile_kernel
def _scan_min_max(values: Int64s) -> tuple[int, int]:
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


def _find_null_indices(values: Text) -> Int64s:
    return np.flatnonzero(values.is_null()) if values.null_count else np.zeros(0, np.int64)


def _map_chunks(values: Text, function: Callable[[StringBuffers, slice], int]) -> list[int]:
    jobs, start = [], 0
    for chunk in values.chunks if isinstance(values, pa.ChunkedArray) else [values]:
        for chunk_slice in split_per_thread(len(chunk)):
            jobs.append(
                (
                    _get_string_buffers(chunk[chunk_slice]),
                    slice(start + chunk_slice.start, start + chunk_slice.stop),
                )
            )
        start += len(chunk)
    return map_parallel(lambda job: function(*job), jobs)


def _get_string_buffers(values: pa.Array) -> StringBuffers:
    _, offsets, data = values.buffers()
    if data is None or data.size < 16:
        data = bytes(data or b"").ljust(16)
    starts = (
        np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
        if len(values)
        else np.zeros(1, np.int64)
    )
    words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    words.flags.writeable = False
    return to_read_only(starts), words


@compile_inline
def _mix_bits(bits: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compile_inline
def _get_home_slot(table: Int64s, value: int) -> np.int64:
    return np.int64(_mix_bits(np.uint64(value)) & np.uint64(len(table) - 1))


@compile_inline
def _probe_slot(table: Int64s, value: int) -> np.uint64:
    """Return the slot that holds `value`, or the empty slot where it belongs, by linear probing."""
    slot, mask = np.uint64(_get_home_slot(table, value)), np.uint64(len(table) - 1)
    while table[slot, VALUE] != value and table[slot, CODE] != UNASSIGNED:
        slot = (slot + np.uint64(1)) & mask
    return slot


@compile_kernel
def _lookup_codes(table: Int64s, values: Int64s, codes: Int64s) -> None:
    """Fill `codes` in batches: prefetch the home slots, test them without branching, then probe misses."""
    for start in range(0, len(values), BATCH_SIZE):
        batch, batch_codes = values[start : start + BATCH_SIZE], codes[start : start + BATCH_SIZE]
        for i in range(len(batch)):
            batch_codes[i] = _get_home_slot(table, batch[i])
            prefetch(table, 2 * batch_codes[i])
        for i in range(len(batch)):
            slot = np.uint64(batch_codes[i])
            batch_codes[i] = table[slot, CODE] | -np.int64(table[slot, VALUE] != batch[i])
        for i in range(len(batch)):
            if batch_codes[i] < 0:
                batch_codes[i] = table[_probe_slot(table, batch[i]), CODE]


@compile_kernel
def _assign_codes(
    table: Int64s, values: Int64s, start: int, stop: int, size: int, codes: Int64s, first_indices: Int64s
) -> tuple[int, int]:
    """Assign codes to new values until `table` is half full. Return the next row and the new `size`."""
    for row in range(start, stop):
        if codes[row] == UNASSIGNED:
            prefetch(table, 2 * _get_home_slot(table, values[min(row + PREFETCH_DISTANCE, stop - 1)]))
            slot = _probe_slot(table, values[row])
            if table[slot, CODE] == UNASSIGNED:
                if 2 * size >= len(table):
                    return row, size
                table[slot, VALUE], table[slot, CODE], first_indices[size] = values[row], size, row
                size += 1
            codes[row] = table[slot, CODE]
    return stop, size


@compile_kernel
def _rehash_table(old_table: Int64s, table: Int64s) -> None:
    for old_slot in range(len(old_table)):
        prefetch(
            table,
            2
            * _get_home_slot(table, old_table[min(old_slot + PREFETCH_DISTANCE, len(old_table) - 1), VALUE]),
        )
        if old_table[old_slot, CODE] != UNASSIGNED:
            slot = _probe_slot(table, old_table[old_slot, VALUE])
            table[slot, VALUE], table[slot, CODE] = old_table[old_slot, VALUE], old_table[old_slot, CODE]


@compile_inline
def _load_word(words: Words, start: int, remaining: int) -> np.uint64:
    """Return the first min(8, `remaining`) bytes at `start` as one word."""
    index = min(start, len(words) - 1)
    word = words[np.uint64(index)] >> np.uint64(8 * (start - index))
    return word << np.uint64(64 - 8 * min(remaining, 8))


@compile_kernel
def _hash_strings(strings: StringBuffers, seed: int, hashes: Words) -> int:
    starts, words = strings
    for row in range(len(hashes)):
        size = starts[row + 1] - starts[row]
        bits = _mix_bits(np.uint64(size + (seed << 40)))
        for offset in range(0, size, 8):
            bits = _mix_bits(bits ^ _load_word(words, starts[row] + offset, size - offset))
        hashes[row] = bits
    return 0


@compile_kernel
def _reject_collisions(strings: StringBuffers, distinct: StringBuffers, codes: Int64s) -> int:
    (starts, words), (distinct_starts, distinct_words) = strings, distinct
    collision_count = 0
    for row in range(len(codes)):
        prefetch(distinct_starts, codes[min(row + 2 * PREFETCH_DISTANCE, len(codes) - 1)])
        prefetch(distinct_words, distinct_starts[codes[min(row + PREFETCH_DISTANCE, len(codes) - 1)]] >> 3)
        if codes[row] >= 0:
            size, distinct_start = starts[row + 1] - starts[row], distinct_starts[codes[row]]
            differs = distinct_starts[codes[row] + 1] - distinct_start != size
            for offset in range(0, 0 if differs else size, 8):
                differs |= _load_word(words, starts[row] + offset, size - offset) != _load_word(
                    distinct_words, distinct_start + offset, size - offset
                )
            if differs:
                codes[row] = -1
                collision_count += 1
    return collision_count
