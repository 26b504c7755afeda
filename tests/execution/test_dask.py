"""The same work on a real cluster."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import featureproof
from featureproof.config.compute import ComputeOptions
from featureproof.execution.cluster import create_workers
from featureproof.training.distributed import get_distributed_learner
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.models.learners import LightGBM
from featureproof.transforms.models.task import create_task
from tests.execution.cluster import start_cluster, wait_until
from tests.execution.warehouse import assert_frames_equal

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.fixture
def private_cluster(tmp_path):
    with start_cluster(tmp_path / "dask") as started:
        yield started


def count_executed_tasks(started):
    return started.client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_features_equal_those_of_one_process(warehouse, shared_cluster):
    rows, before = warehouse.sample_rows(), count_executed_tasks(shared_cluster)
    assert_frames_equal(
        warehouse.compute_features(rows, dask=shared_cluster.address), warehouse.compute_features(rows)
    )
    assert all(count > before[worker] for worker, count in count_executed_tasks(shared_cluster).items())


def test_an_error_on_a_worker_has_the_in_memory_message(warehouse, shared_cluster):
    orders = warehouse.tables["orders"]
    warehouse.tables["orders"] = pd.concat([orders, orders[-1:].assign(amount=-1.0)])
    warehouse.write_files()
    with pytest.raises(featureproof.FeatureproofError, match='has two versions that differ in "amount"'):
        warehouse.compute_features(warehouse.sample_rows(), dask=shared_cluster.address)


def test_without_dask_the_error_says_what_to_install(warehouse, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(featureproof.FeatureproofError, match=r'pip install "featureproof\[dask\]"'):
        warehouse.compute_features(warehouse.sample_rows(), dask="local")


def generate_matrix(size):
    random = np.random.default_rng(0)
    matrix = pd.DataFrame({"x": np.sort(random.normal(size=size)), "word": random.choice(list("abcd"), size)})
    truth = 1 / (1 + np.exp(-matrix["x"] - 2 * (matrix["word"] == "b")))
    return matrix, (random.random(size) < truth).to_numpy(float), truth


@slow
def test_distributed_training_matches_the_quality_of_one_process(shared_cluster, tmp_path):
    matrix, label, truth = generate_matrix(20_000)
    holdout, learner = np.arange(len(label)) % 5 == 0, LightGBM(params={"num_leaves": 4})

    def fit(memory):
        spread = get_distributed_learner(
            create_workers(ComputeOptions(dask=shared_cluster.address, memory=memory), tmp_path), learner
        )
        return spread.fit(matrix, label, create_task("log_loss"), holdout=holdout)

    before, alone = (
        count_executed_tasks(shared_cluster),
        learner.fit(matrix, label, create_task("log_loss"), holdout=holdout),
    )
    assert fit("1GB").text == alone.text
    assert count_executed_tasks(shared_cluster) == before
    together = fit("100KB")
    assert all(count == before[worker] + 1 for worker, count in count_executed_tasks(shared_cluster).items())
    assert 10 < together.rounds < learner.max_rounds
    errors = [np.abs(model.predict(matrix) - truth).mean() for model in (together, alone)]
    assert errors[0] < min(0.02, errors[1] * 1.2)
    assert fit("100KB").text == together.text


@slow
def test_nights_on_a_cluster_compute_the_same_and_train_there(shop, private_cluster, tmp_path):
    shop.config["features"]["rate"] = {"kind": "target_encode", "of": "customers.region"}
    shop.write_config()
    alone = shop.replay_nights(40, 41, home=tmp_path / "alone")[-1]
    shop.config["compute"] = {"dask": private_cluster.address, "memory": "100KB", "partitions": 3}
    shop.write_config()
    together = shop.replay_nights(40, 41, home=tmp_path / "together")[-1]
    feature_paths = list((tmp_path / "alone/artifacts/features").iterdir())
    assert feature_paths
    for path in feature_paths:
        actual = pd.read_parquet(tmp_path / "together/artifacts/features" / path.name)
        assert_frames_equal(actual, pd.read_parquet(path))
    models = [result.champion.model for result in (alone, together)]
    assert models[1].metadata.metrics == pytest.approx(models[0].metadata.metrics, rel=0.05, abs=0.01)
    assert all(private_cluster.client.run(lambda: "lightgbm" in sys.modules).values())


@slow
def test_a_worker_that_is_killed_in_mid_run_changes_nothing(warehouse, tmp_path):
    whole = warehouse.compute_features(None)
    with start_cluster(tmp_path / "dask") as private_cluster, ThreadPoolExecutor(1) as pool:
        victim = private_cluster.workers[0]
        (address,) = (
            address for address, pid in private_cluster.client.run(os.getpid).items() if pid == victim.pid
        )
        running = pool.submit(warehouse.compute_features, None, dask=private_cluster.address, partitions=8)
        wait_until(
            lambda: (
                count_executed_tasks(private_cluster)[address] > 20
                and private_cluster.client.processing()[address]
            )
        )
        victim.kill()
        assert not running.done()
        assert_frames_equal(running.result(), whole)


@slow
def test_a_worker_that_is_killed_in_training_stops_it_with_a_reason(tmp_path):
    matrix, label, _ = generate_matrix(20_000)
    with start_cluster(tmp_path / "dask") as private_cluster, ThreadPoolExecutor(1) as pool:
        learner = get_distributed_learner(
            create_workers(ComputeOptions(dask=private_cluster.address, memory="1KB"), tmp_path), LightGBM()
        )
        running = pool.submit(learner.fit, matrix, label, create_task("log_loss"), rounds=100_000)
        wait_until(lambda: all(private_cluster.client.run(lambda: "lightgbm.engine" in sys.modules).values()))
        private_cluster.workers[0].kill()
        with pytest.raises(RunFailedError, match="Restart the workers"):
            running.result(timeout=120)


@slow
def test_a_cluster_without_workers_and_then_without_a_scheduler_is_named(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr("featureproof.execution.cluster.CONNECT_TIMEOUT_SECONDS", 2)
    with (
        start_cluster(tmp_path / "dask", workers=0) as private_cluster,
        pytest.raises(RunFailedError, match="has no workers"),
    ):
        warehouse.compute_features(warehouse.sample_rows(), dask=private_cluster.address)
    with pytest.raises(RunFailedError, match="no scheduler answers at"):
        warehouse.compute_features(warehouse.sample_rows(), dask=private_cluster.address)


@slow
def test_the_command_starts_and_ends_local_workers_quietly(warehouse, shop):
    warehouse.sample_rows().to_parquet(warehouse.directory / "rows.parquet")
    whole = warehouse.compute_features(warehouse.directory / "rows.parquet")
    warehouse.write_config(compute={"dask": "local"})
    command = shop.build_command("features", "--rows", "rows.parquet", "--out", "out.parquet")
    done = subprocess.run(command, cwd=warehouse.directory, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert_frames_equal(pd.read_parquet(warehouse.directory / "out.parquet"), whole)
