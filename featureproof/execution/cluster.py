"""A worker pool that runs on a Dask cluster."""

import atexit
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from featureproof.config.compute import ComputeOptions
from featureproof.execution.workers import WorkerPool
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError
from featureproof.transforms.core.threads import get_thread_count

CONNECT_TIMEOUT_SECONDS = 30
"""Seconds to wait for the scheduler, and then for a worker."""
MAX_LOCAL_WORKERS = 4
LOOPBACK = "127.0.0.1"


def create_workers(options: ComputeOptions, project_directory: Path) -> WorkerPool:
    return (DaskWorkers if options.dask else WorkerPool)(options, project_directory)


class DaskWorkers(WorkerPool):
    """Tasks exchange rows through the scratch directory, so the loss of a worker loses no data."""

    @cached_property
    def min_partition_count(self) -> int:
        with self.connect_client() as client:
            return max(sum(client.nthreads().values()), 1)

    def map_unordered[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result]]:
        with self.connect_client() as client:
            futures = client.map(run_task, [OpaqueTask(function, item) for item in items], pure=False)
            indices = {future.key: index for index, future in enumerate(futures)}
            for future in _import_distributed().as_completed(futures, loop=client.loop):
                result = future.result()
                future.release()
                if isinstance(result, FeatureproofError):
                    raise result
                yield indices[future.key], result

    @contextmanager
    def connect_client(self) -> Iterator[Any]:
        """Yield a client whose tasks end with the block. Cluster failures become `RunFailedError`."""
        distributed, address = _import_distributed(), self.options.dask
        error_prefix = f"compute.dask: the cluster at {address}"
        try:
            target = _get_local_cluster().scheduler_address if address == "local" else address
            client = distributed.Client(target, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except OSError:
            raise RunFailedError(
                f"compute.dask: no scheduler answers at {address}. Start one with `dask scheduler`, "
                "or correct the address."
            ) from None
        try:
            with closing(client):
                client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
                yield client
        except distributed.KilledWorker:
            raise RunFailedError(
                f"{error_prefix} lost one worker after another to the same partition. They may be out of "
                "memory: lower `compute.memory`, or raise `compute.partitions`."
            ) from None
        except TimeoutError:
            raise RunFailedError(f"{error_prefix} has no workers. Start some, and run again.") from None
        except (CancelledError, ConnectionError, distributed.comm.CommClosedError) as error:
            raise RunFailedError(f"{error_prefix} was lost ({error}). Restart it, and run again.") from None

    def _create_scratch_directory(self) -> Path:
        directory = super()._create_scratch_directory()

        def probe_worker() -> tuple[bool, str]:  # pickled by value, so it needs no featureproof
            import os
            from importlib.metadata import version

            return os.access(directory, os.W_OK), version("featureproof")

        with self.connect_client() as client:
            probes = client.run(probe_worker, on_error="return")
        for worker, probe in probes.items():
            if isinstance(probe, OSError):  # the worker is shutting down
                continue
            if isinstance(probe, ImportError) or probe[1] != version("featureproof"):
                raise FeatureproofError(
                    f"compute.dask: the worker at {worker} lacks featureproof {version('featureproof')}. "
                    "Install it there."
                )
            if not probe[0]:
                raise FeatureproofError(
                    f"compute.dask: the worker at {worker} cannot write to {directory}. "
                    "Set `compute.scratch` to a directory that every machine mounts at the same path, "
                    "and run workers as this user."
                )
        return directory


class OpaqueTask:
    """A wrapper that stops Dask from searching `function` and `item` for nested tasks."""

    def __init__(self, function: Callable[[Any], Any], item: Any) -> None:
        self.function, self.item = function, item


def run_task(task: OpaqueTask) -> Any:
    """Run `task`, and return a `FeatureproofError` as its result: Dask logs a raised one as a crash."""
    try:
        return task.function(task.item)
    except FeatureproofError as error:
        return error


def _import_distributed() -> Any:
    try:
        return import_module("distributed")
    except ImportError:
        raise FeatureproofError(
            'compute.dask: Dask is not installed. Run `pip install "featureproof[dask]"`.'
        ) from None


@cache
def _get_local_cluster() -> Any:
    """Return the process's local cluster, which the runs of a replay share."""
    cluster = _import_distributed().LocalCluster(
        n_workers=min(get_thread_count(), MAX_LOCAL_WORKERS),
        threads_per_worker=1,
        host=LOOPBACK,
        memory_limit=None,
        silence_logs=logging.ERROR,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    )
    atexit.register(cluster.close)
    return cluster
