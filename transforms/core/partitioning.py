"""Hash partitioning. Keys that are equal by value get the same partition in every process."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.kernels.compilation import compile_kernel
from featureproof.transforms.core.keys import to_key_text


def hash_partition(
    keys: Sequence[pd.Series], row_count: int, partition_count: int, *, hash_nulls: bool = False
) -> Indices:
    """Return each row's partition index. Modulo a divisor of `partition_count`, it is valid for that count.

    Null keys match nothing, so their rows are assigned round-robin, unless `pin_nulls` hashes them too.
    """
    hashes, is_null = np.full(row_count, 0xCBF29CE484222325, np.uint64), np.full(row_count, not keys)
    for values in keys:
        text = pa.chunked_array(pa.array(to_key_text(values))).fill_null("").combine_chunks()
        _, offsets, data = text.buffers()
        ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + row_count + 1]
        _update_fnv_hashes(hashes, ends.copy(), np.frombuffer(bytearray(data or b""), np.uint8))
        is_null |= values.isna().to_numpy()
    partitions = (pd.util.hash_array(hashes) % np.uint64(partition_count)).astype(np.int64)
    if not hash_nulls:
        partitions[is_null] = np.arange(is_null.sum()) % partition_count
    return partitions


def group_by_partition(partitions: Indices, partition_count: int) -> tuple[Indices, Indices]:
    """Return the row indices stably sorted by partition, and the `partition_count + 1` partition offsets."""
    order = np.argsort(partitions.astype(np.uint16), kind="stable")  # a radix sort, at 16 bits
    return order, np.append(0, np.cumsum(np.bincount(partitions, minlength=partition_count)))


@compile_kernel
def _update_fnv_hashes(
    hashes: NDArray[np.uint64], offsets: NDArray[np.int64], data: NDArray[np.uint8]
) -> None:
    """Update each row's FNV-1a hash (Fowler, Noll and Vo) with its string and a terminator byte."""
    prime = np.uint64(0x100000001B3)
    for row in range(len(hashes)):
        state = hashes[row]
        for index in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(data[index])) * prime
        hashes[row] = (state ^ np.uint64(0xFF)) * prime
