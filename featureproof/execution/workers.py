"""The local worker pool, which processes partitions in threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from math import ceil, log2
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from featureproof.config.compute import ComputeOptions
from featureproof.execution.scratch import create_scratch_directory
from featureproof.transforms.core.threads import get_thread_count

MAX_CONCURRENT_PARTITIONS = 2
"""The number of partitions that a process holds at once. The kernels of each use every core."""
PARTITION_MEMORY_SHARE = 1 / 16
"""The share of `compute.memory` that one partition may use. The rows and their features need the rest."""
MAX_PARTITIONS = 4096


class WorkerPool:
    """Threads, and a scratch directory that is deleted with the pool."""

    def __init__(self, options: ComputeOptions, project_directory: Path) -> None:
        self.options, self._project_directory = options, project_directory

    @property
    def max_task_bytes(self) -> float:
        """The memory that one task may use."""
        return self.options.memory_bytes * PARTITION_MEMORY_SHARE

    @property
    def partitions_every_table(self) -> bool:
        """Whether `compute` forces partitioning, whatever a table's size."""
        return bool(self.options.partitions or self.options.dask)

    @cached_property
    def min_partition_count(self) -> int:
        """The number of partitions that keeps every worker busy."""
        return 1

    def choose_partition_count(self, cost: int) -> int:
        """Return the partition count for `cost` bytes: a power of two, so that partitionings nest."""
        min_count = max(cost / self.max_task_bytes, self.min_partition_count)
        return self.options.partitions or min(2 ** ceil(log2(min_count)), MAX_PARTITIONS)

    def map_unordered[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each item's index and result, in any order. `function` must be safe to retry."""
        pool = ThreadPoolExecutor(min(MAX_CONCURRENT_PARTITIONS, get_thread_count()))
        try:
            yield from enumerate(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
            pa.default_memory_pool().release_unused()

    def map_ordered[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        results = dict(self.map_unordered(function, items))
        return [results[index] for index in range(len(items))]

    def map_partitions[Result](self, count: int, function: Callable[[int], Result]) -> list[Result]:
        """Return `function` of each partition index. A single partition is processed in this process."""
        return [function(0)] if count == 1 else self.map_ordered(function, range(count))

    def create_scratch_paths(self, count: int) -> list[Path]:
        """Return `count` unused paths in the scratch directory."""
        name = uuid4().hex[:12]
        return [self._scratch_directory / f"{name}-{index}.arrow" for index in range(count)]

    @cached_property
    def _scratch_directory(self) -> Path:
        return self._create_scratch_directory()

    def _create_scratch_directory(self) -> Path:
        configured = self.options.scratch
        parent = (self._project_directory / Path(configured).expanduser()).absolute() if configured else None
        return create_scratch_directory(parent, self)
