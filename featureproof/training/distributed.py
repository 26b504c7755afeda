"""LightGBM's data-parallel trainer on Dask workers, for a matrix that exceeds one worker's memory.

`lightgbm.dask` starts the same trainer, but has no early stopping, and probes ports on every interface.
"""

import socket
import time
from dataclasses import replace
from typing import Any
from urllib.parse import urlparse

import numpy as np
from pydantic import PrivateAttr

from featureproof.execution.cluster import DaskWorkers, OpaqueTask, run_task
from featureproof.execution.workers import WorkerPool
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError
from featureproof.transforms.models.learners import Learner, LightGBM
from featureproof.transforms.models.learners.base import TrainingData
from featureproof.transforms.models.learners.boosting import BoosterResult, train_booster

NETWORK_TIMEOUT_MINUTES = 10
"""The timeout of the sockets between workers."""


def get_distributed_learner(workers: WorkerPool, learner: Learner) -> Learner:
    """Return `learner`, made distributed if it is LightGBM and `workers` is a non-local Dask cluster."""
    if (
        not (isinstance(learner, LightGBM) and isinstance(workers, DaskWorkers))
        or workers.options.dask == "local"
    ):
        return learner
    distributed_learner = DistributedLightGBM.model_construct(**dict(learner))
    distributed_learner._workers = workers
    return distributed_learner


class DistributedLightGBM(LightGBM):
    """Each worker trains on a partition of the rows, and uses all holdout rows for early stopping."""

    _workers: DaskWorkers = PrivateAttr()

    def _train_booster(self, params: dict[str, Any], training: TrainingData, rounds: int) -> BoosterResult:
        rows, workers = training.rows, self._workers
        if 8 * rows.row_count * len(rows.columns) <= workers.options.memory_bytes:
            return super()._train_booster(params, training, rounds)
        with workers.connect_client() as client:
            thread_counts = dict(sorted(client.nthreads().items())[: rows.row_count])
            if len(thread_counts) < 2:
                return super()._train_booster(params, training, rounds)
            ports = {worker: _find_worker_port(client, worker) for worker in thread_counts}
            network_params = {
                "tree_learner": "data",
                "machines": ",".join(f"{urlparse(worker).hostname}:{port}" for worker, port in ports.items()),
                "num_machines": len(ports),
                "time_out": NETWORK_TIMEOUT_MINUTES,
            }
            futures = {}
            for index, worker in enumerate(thread_counts):
                partition_mask = np.arange(rows.row_count) % len(thread_counts) == index
                partition = replace(
                    training, rows=rows.filter_rows(partition_mask), label=training.label[partition_mask]
                )
                worker_params = {"local_listen_port": ports[worker], "num_threads": thread_counts[worker]}
                task = OpaqueTask(
                    _train_partition,
                    (params | network_params | worker_params, partition, rounds, self.patience),
                )
                task_future = client.scatter(task, workers=[worker], hash=False)
                futures[worker] = client.submit(run_task, task_future, workers=[worker], pure=False)
            return _wait_for_booster(client, futures)


def _train_partition(arguments: tuple[dict[str, Any], TrainingData, int, int]) -> BoosterResult:
    return train_booster(*arguments)


def _find_worker_port(client: Any, worker: str) -> int:
    return client.run(_find_free_port, urlparse(worker).hostname, workers=[worker])[worker]


def _find_free_port(host: str) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


def _wait_for_booster(client: Any, futures: dict[str, Any]) -> BoosterResult:
    """Return the booster, which is identical on all workers. Raises if a worker is lost."""
    while True:
        time.sleep(0.2)
        # A lost worker's task is done too, as cancelled, so the workers are counted after the tasks.
        finished_futures = [future for future in futures.values() if future.done()]
        if lost_workers := futures.keys() - client.nthreads().keys():
            raise RunFailedError(
                f"compute.dask: the worker at {min(lost_workers)} was lost during training, and LightGBM "
                "leaves the others waiting for it. Restart the workers, and run again."
            )
        results = [future.result() for future in finished_futures]
        for result in results:
            if isinstance(result, FeatureproofError):
                raise result
        if len(results) == len(futures):
            return results[0]
