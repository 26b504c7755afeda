"""Thread-based parallelism.

Kernels release the GIL and run on plain threads, which survive forks and concurrent callers;
numba's own threading layers do not survive both.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

MIN_CHUNK_SIZE = 50_000


def get_thread_count() -> int:
    """Return Arrow's thread count, which `OMP_NUM_THREADS` and `pyarrow.set_cpu_count` set."""
    return int(pa.cpu_count())


def map_parallel[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to `items` in a thread pool, and return the results in order."""
    if len(items) <= 1 or get_thread_count() == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(get_thread_count()) as pool:
        return list(pool.map(function, items))


def split_per_thread(size: int) -> list[slice]:
    """Split `range(size)` into one slice per thread, or fewer to keep each at `MIN_CHUNK_SIZE` or more."""
    chunk_count = max(1, min(get_thread_count(), size // MIN_CHUNK_SIZE))
    return [slice(size * i // chunk_count, size * (i + 1) // chunk_count) for i in range(chunk_count)]


def split_into_chunks(size: int) -> list[slice]:
    """Split `range(size)` into one or more slices of `MIN_CHUNK_SIZE`, to bound memory use."""
    return [slice(start, start + MIN_CHUNK_SIZE) for start in range(0, max(size, 1), MIN_CHUNK_SIZE)]


def split_for_groups(size: int, group_count: int) -> list[slice]:
    """Split like `split_per_thread` for work with per-group state; into one slice if groups are many."""
    chunks = split_per_thread(size)
    return chunks if 4 * group_count * len(chunks) < size else [slice(0, size)]
