"""Publication is idempotent, and recovers from crashes and from changes to the MLflow store."""

import shutil
import socket
import subprocess
import sys

import pytest

from featureproof.pipeline.run import run_pipeline
from featureproof.storage.records import ModelVersion, RunCompleted
from featureproof.tracking.target import TrackingServer
from featureproof.transforms.core.errors import RunFailedError
from tests.shop import HABIT, get_date
from tests.tracking.mlflow_queries import (
    create_client,
    get_aliases,
    get_deployed_versions,
    get_target,
    list_runs,
    publish_shop,
    read_store_contents,
)

_PUBLISH_UNTIL_KILLED = """
import os, signal, sys
from sqlalchemy import event
from sqlalchemy.engine import Engine
from featureproof.registry.project_state import ProjectState
from featureproof.tracking.target import TrackingTarget
from featureproof.tracking.publish import publish_ledger

state, commits = ProjectState.read(sys.argv[1]), iter(range(int(sys.argv[2]), -1, -1))
event.listen(Engine, "commit", lambda _: next(commits) or os.kill(os.getpid(), signal.SIGKILL))
publish_ledger(TrackingTarget(state.file.document, state.home))
"""


def reset_cursor(shop):
    get_target(shop).home.open_ledger().set_setting(get_target(shop).cursor_setting, None)


def test_republishing_is_idempotent(copied_shop, published_shop):
    reset_cursor(copied_shop)
    publish_shop(copied_shop)
    assert read_store_contents(copied_shop) == read_store_contents(published_shop)


@pytest.mark.slow
def test_repeatedly_killed_publication_converges_to_the_uninterrupted_result(
    unpublished_shop, published_shop
):
    kill_count = 0
    for commit_count in range(1, 400, 7):
        process = subprocess.run(
            [sys.executable, "-c", _PUBLISH_UNTIL_KILLED, unpublished_shop.path, str(commit_count)]
        )
        if process.returncode == 0:
            break
        assert process.returncode == -9
        kill_count += 1
    assert kill_count > 5
    assert read_store_contents(unpublished_shop) == read_store_contents(published_shop)


def test_manually_changed_aliases_and_versions_are_restored(copied_shop):
    mlflow, champion = create_client(copied_shop), get_deployed_versions(copied_shop)["champion"]
    mlflow.set_registered_model_alias("shop", "champion", "1")
    mlflow.set_registered_model_alias("shop", "challenger", "1")
    publish_shop(copied_shop)
    assert get_aliases(copied_shop) == get_deployed_versions(copied_shop)
    mlflow.delete_model_version("shop", str(champion))
    mlflow.delete_experiment(mlflow.get_experiment_by_name("shop").experiment_id)
    publish_shop(copied_shop)
    assert mlflow.get_model_version_by_alias("shop", "champion").tags["featureproof.version"] == str(champion)


def test_a_copied_home_writes_nothing_to_the_old_path(copied_shop, published_shop):
    def list_mtimes():
        return {path: path.stat().st_mtime_ns for path in published_shop.directory.rglob("*")}

    before = list_mtimes()
    copied_shop.run_night(80)
    publish_shop(copied_shop)
    assert list_mtimes() == before
    sources = [version.source for version in create_client(copied_shop).search_model_versions()]
    uris = [*sources, *(run.info.artifact_uri for run in list_runs(copied_shop))]
    assert all(uri.startswith(copied_shop.directory.as_uri()) for uri in uris)
    assert create_client(copied_shop).list_artifacts(list_runs(copied_shop, "night")[0].info.run_id)


def test_renamed_project_is_published_in_full_despite_pruned_models(copied_shop):
    home = get_target(copied_shop).home
    (home.models_directory / home.open_ledger().get_model_version(1).file).unlink()
    copied_shop.config["name"] = "it's <b>: a/b@c, 店"
    copied_shop.config["candidates"] = {'=cmd, "日本" <i>\'/': HABIT | {"over": ["3d"]}}
    copied_shop.run_night(73)
    publish_shop(copied_shop)
    assert len(list_runs(copied_shop, "night")) == len(home.open_ledger().list_records(RunCompleted))
    assert list_runs(copied_shop, "ablation")[-1].info.run_name == next(
        iter(copied_shop.config["candidates"])
    )
    assert get_aliases(copied_shop) == get_deployed_versions(copied_shop)
    name = get_target(copied_shop).name
    assert len(create_client(copied_shop).search_model_versions(f"name = '{name}'")) == len(
        home.open_ledger().list_records(ModelVersion)
    )
    assert "pruned" in create_client(copied_shop).get_model_version(name, "1").description


def test_corrupt_store_is_reported_and_a_deleted_store_is_rebuilt(copied_shop, published_shop):
    directory = get_target(copied_shop).home.mlflow_directory
    (directory / "mlflow.db").write_text("This is no database, although it is long enough to be one." * 9)
    with pytest.raises(RunFailedError, match=r"mlflow cannot be used \(file is not a database\)"):
        publish_shop(copied_shop)
    shutil.rmtree(directory)
    publish_shop(copied_shop)
    assert read_store_contents(copied_shop) == read_store_contents(published_shop)


def test_unreachable_server_fails_the_run_without_data_loss(shop, monkeypatch):
    from featureproof.orchestration.runner import execute_live_run

    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        authority = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        monkeypatch.setenv("SHOP_MLFLOW", f"http://ann:hunter2@{authority}")
        shop.config["mlflow_env"] = "SHOP_MLFLOW"
        shop.config["question"]["rows"]["active_within"] = "14d"
        shop.config["candidates"] = {}
        shop.write_config()
        with pytest.raises(
            RunFailedError, match=f"{authority} .*refused.* night is recorded.* next run catches"
        ) as raised:
            execute_live_run(shop.path, None, None, lambda *arguments: None)
    assert "stopped" not in str(raised.value) and "hunter2" not in str(raised.value)
    assert (shop.get_status()["champion"]["version"], shop.get_status()["failure"]) == (1, None)
    assert not any(b"hunter2" in path.read_bytes() for path in shop.directory.rglob("*") if path.is_file())


def test_replay_uses_the_embedded_store_and_publishes_without_pending_runs(shop):
    shop.config["mlflow_env"] = "NOT_SET"
    shop.write_config()
    shop.replay_nights(60, 60)
    (night,) = list_runs(shop, "night")
    assert (night.info.run_name, night.data.tags["mode"]) == (str(get_date(60)), "replay")
    assert list_runs(shop, "live_test")[0].info.status == "RUNNING"
    create_client(shop).delete_registered_model_alias("shop", "champion")
    assert shop.replay_nights(60, 60) == []
    assert get_aliases(shop) == {"champion": 1, "challenger": 2, "challenger_habit": 2}


def test_resumed_replay_writes_and_logs_the_missing_report(shop):
    shop.config["candidates"] = {}
    shop.write_config()
    result = run_pipeline(shop.path, run_date=get_date(30), replay_to=get_date(30))

    assert shop.replay_nights(30, 30) == []

    assert f"The night of {get_date(30)}" in result.state.home.report_path.read_text()
    logged = create_client(shop).list_artifacts(list_runs(shop, "night")[0].info.run_id)
    assert "report.html" in [artifact.path for artifact in logged]


@pytest.mark.parametrize(
    "value", ["", "mlflow.example.com", "https://ann:hunter2/x@example.com", "http://[hunter2"]
)
def test_invalid_server_url_is_rejected_without_being_printed(value, monkeypatch):
    monkeypatch.setenv("SHOP_MLFLOW", value)
    with pytest.raises(RunFailedError, match="SHOP_MLFLOW does not hold") as raised:
        TrackingServer.from_environment("SHOP_MLFLOW")
    assert "hunter2" not in str(raised.value)
