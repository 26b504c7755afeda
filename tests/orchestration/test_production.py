"""The set-up of docs/production.md: Dagster's storage on PostgreSQL, an MLflow server and a webhook."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from featureproof.orchestration.servers import start_server
from tests.orchestration.dagster_api import list_dagster_runs, start_ui, wait_for_run
from tests.orchestration.waiting import find_free_ports, wait_until
from tests.shop import NOISE
from tests.tracking.mlflow_queries import get_aliases, list_runs
from tests.webhook_receiver import start_receiver

pytestmark = pytest.mark.slow

_STORAGE = """
storage:
  postgres:
    postgres_url: {env: DAGSTER_POSTGRES_URL}
"""
_SCORE = """
import featureproof, mlflow, pandas as pd
rows, project = pd.DataFrame({"customer_id": range(50), "as_of": "2024-04-01"}), featureproof.load()
model = mlflow.pyfunc.load_model("models:/shop@champion")
assert (model.predict(project.features(rows)) == project.score(rows).score).all()
"""


@pytest.fixture
def small_shop(shop):
    shop.config["question"]["rows"]["active_within"] = "14d"
    shop.write_config()
    return shop


def install_dagster_postgres(directory):
    """Install into `directory`, since dagster-postgres pins a release of Dagster that may not be ours."""
    uv = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    install = [uv, "pip", "install", "--quiet", "--python", sys.executable, "--target", directory]
    subprocess.run([*install, "dagster-postgres>=0.29", "dagster-webserver"], check=True)


@contextmanager
def start_mlflow(directory, port):
    directory.mkdir(exist_ok=True)
    command = ["mlflow", "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with start_server("MLflow", command, port, directory, environment) as server:
        server.wait_until_ready("/health")
        yield


def test_a_scheduled_run_reaches_postgresql_an_mlflow_server_and_a_webhook(
    small_shop, postgres_url, tmp_path
):
    shop, (mlflow_port,) = small_shop, find_free_ports(1)
    shop.config |= {"mlflow_env": "SHOP_MLFLOW", "webhook_env": "SHOP_WEBHOOK"}
    shop.config["candidates"] = {"noise": NOISE}
    install_dagster_postgres(tmp_path / "packages")
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE dagster")
    database_url, mlflow_uri = f"{postgres_url.rpartition('/')[0]}/dagster", f"http://127.0.0.1:{mlflow_port}"
    (directory := shop.directory / ".featureproof" / "dagster").mkdir(parents=True)
    (directory / "dagster.yaml").write_text("telemetry: {enabled: false}" + _STORAGE)

    with start_receiver("hook") as receiver, start_mlflow(tmp_path / "server", mlflow_port):
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(tmp_path / "packages"), os.getenv("PYTHONPATH")])
            ),
            "DAGSTER_POSTGRES_URL": database_url.replace("postgresql:", "postgresql+psycopg2:"),
            "SHOP_MLFLOW": mlflow_uri,
            "SHOP_WEBHOOK": receiver.address,
            "no_proxy": "*",
        }
        # A schedule is daily, and Dagster skips a time that precedes the start of its daemon.
        scheduled_at = (datetime.now(UTC) + timedelta(seconds=130)).replace(second=0, microsecond=0)
        shop.config["schedule"] = f"{scheduled_at.minute} {scheduled_at.hour} * * *"
        shop.write_config()
        with start_ui(shop, environment) as port:
            assert datetime.now(UTC) < scheduled_at, "the servers took over 70 seconds to start"
            (scheduled_run,) = wait_until(lambda: list_dagster_runs(port))
            assert wait_for_run(port, scheduled_run["id"]) == "SUCCESS"
        rerun = shop.run_cli("run", env=environment)

        assert rerun.returncode == 0, rerun.stderr
        assert get_aliases(shop, mlflow_uri) == {"champion": 1}
        assert [run.info.run_name for run in list_runs(shop, "ablation", mlflow_uri)] == ["noise"]
    assert {"key": "dagster/schedule_name", "value": "every_night"} in scheduled_run["tags"]
    (payload,) = receiver.received
    assert (payload["failure"], payload["night"]) == (None, shop.get_status()["night"])
    assert [(item["candidate"], item["state"]) for item in payload["verdicts"]] == [("noise", "underpowered")]
    with psycopg.connect(database_url) as connection:
        assert (
            connection.execute("SELECT pipeline_name, status FROM runs").fetchall()
            == [("nightly", "SUCCESS")] * 2
        )
        assert ('["promotion"]',) in connection.execute("SELECT asset_key FROM asset_keys").fetchall()
    assert not list(directory.rglob("*.db"))
    assert not (shop.directory / ".featureproof" / "mlflow").exists()


def test_an_mlflow_server_receives_earlier_runs_and_a_rollback_made_during_an_outage(
    small_shop, tmp_path, monkeypatch
):
    shop, (port,) = small_shop, find_free_ports(1)
    uri = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("SHOP_MLFLOW", f"http://ann:hunter2@127.0.0.1:{port}")
    shop.config["mlflow_env"] = "SHOP_MLFLOW"
    shop.run_night(60)
    shop.config["features"]["lucky"] = NOISE
    shop.config["candidates"] = {}
    shop.run_night(61, override="a second champion")

    with start_mlflow(tmp_path / "server", port):
        first_run = shop.run_cli("run")
        assert first_run.returncode == 0, first_run.stderr
        assert get_aliases(shop, uri) == {"champion": shop.get_status()["champion"]["version"]}
        environment = {**os.environ, "MLFLOW_TRACKING_URI": uri}
        subprocess.run([sys.executable, "-c", _SCORE], cwd=shop.directory, env=environment, check=True)

    rollback = shop.run_cli("rollback")
    assert rollback.returncode == 1 and "The next run catches MLflow up" in rollback.stderr
    assert shop.get_status()["champion"]["version"] == 1

    with start_mlflow(tmp_path / "server", port):
        del shop.config["features"]["lucky"]
        shop.write_config()
        second_run = shop.run_cli("run")
        assert second_run.returncode == 0, second_run.stderr
        assert get_aliases(shop, uri) == {"champion": 1}
        assert len(list_runs(shop, "rollback", uri)) == 1
    assert not any(
        "hunter2" in process.stdout + process.stderr for process in (first_run, rollback, second_run)
    )
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not (shop.directory / ".featureproof" / "mlflow").exists()
