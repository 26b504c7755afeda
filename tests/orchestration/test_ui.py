"""`featureproof ui` and plain `dagster dev`, as real processes."""

import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from featureproof.orchestration.servers import start_server
from featureproof.transforms.core.errors import RunFailedError
from tests.orchestration.dagster_api import (
    REPOSITORY,
    launch_run,
    list_asset_names,
    query_dagster,
    wait_for_run,
)
from tests.orchestration.waiting import find_free_ports, wait_until
from tests.shop import HABIT

ROOT = Path(__file__).parents[2]
_SCHEDULES = """query($argument: RepositorySelector!) {
    schedulesOrError(repositorySelector: $argument) {
        ... on Schedules { results { scheduleState { status } } } } }"""
_LINKS = """{ assetNodes { assetKey { path } assetMaterializations(limit: 1) {
    metadataEntries { ... on UrlMetadataEntry { label url } } } } }"""


def execute_run(port, **selector):
    return wait_for_run(port, launch_run(port, **selector))


def list_schedule_states(port):
    return [
        schedule["scheduleState"]["status"]
        for schedule in query_dagster(port, _SCHEDULES, REPOSITORY)["results"]
    ]


def test_a_port_in_use_is_named(shop):
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        port = server_socket.getsockname()[1]
        process = shop.run_cli("ui", "--port", find_free_ports(1)[0], "--mlflow-port", port)
    assert process.returncode == 2
    assert f"--mlflow-port: port {port} cannot be used (Address already in use)" in process.stderr


def test_a_server_that_exits_reports_the_end_of_its_log(tmp_path):
    with (
        start_server("It", ["no_such_server"], find_free_ports(1)[0], tmp_path, {}) as server,
        pytest.raises(RunFailedError, match=r"(?s)It stopped.*No module named no_such_server"),
    ):
        server.wait_until_ready("/")


@pytest.mark.slow
@pytest.mark.parametrize(("stop_signal", "runs_job"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_ui_runs_a_night_shows_it_and_leaves_no_process(shop, stop_signal, runs_job):
    (shop.directory / "assets.py").write_text("raise SystemExit('the user has a module of this name')")
    port, mlflow_port = find_free_ports(2)
    command = shop.build_command("ui", "--port", port, "--mlflow-port", mlflow_port)
    with subprocess.Popen(command, cwd=shop.directory, stdout=subprocess.PIPE, text=True) as ui:
        try:
            output = "".join(ui.stdout.readline() for _ in range(4))
            assert f"http://127.0.0.1:{port}" in output and f"http://127.0.0.1:{mlflow_port}" in output
            if runs_job:
                _exercise_ui(shop, port)
            children = psutil.Process(ui.pid).children(recursive=True)
            open_ports = [listener.laddr for child in children for listener in _list_listeners(child)]
        finally:
            ui.send_signal(stop_signal)
    assert ui.returncode == 0
    assert {address.ip for address in open_ports} == {"127.0.0.1"}
    wait_until(lambda: not any(map(_is_alive, children)), 10)


def _exercise_ui(shop, port):
    assert list_schedule_states(port) == ["RUNNING"]
    shop.config["candidates"]["lately"] = HABIT | {"over": ["3d"]}
    shop.config["question"]["rows"]["active_within"] = "14d"
    shop.write_config()
    wait_until(lambda: "features/lately" in list_asset_names(port))
    selection = [{"path": path} for path in (["tables", "orders"], ["rows"], ["features", "lately"])]
    assert execute_run(port, jobName="__ASSET_JOB", assetSelection=selection) == "SUCCESS"
    assert shop.get_status()["night"] is None
    assert execute_run(port, jobName="nightly") == "SUCCESS"
    assert shop.get_status()["champion"]["version"] == 1
    links = {
        node["assetKey"]["path"][-1]: entry["url"]
        for node in query_dagster(port, _LINKS)
        for materialization in node["assetMaterializations"]
        for entry in materialization["metadataEntries"]
        if entry.get("label") == "mlflow"
    }
    expected_texts = {"ablations": "lately", "experiment": "live test of", "model": "champion"}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for asset, pattern in (expected_texts | {"promotion": shop.get_status()["night"]}).items():
            page.goto("about:blank")
            page.goto(links[asset])
            expect(page.get_by_text(re.compile(pattern)).first).to_be_visible(timeout=120_000)


def _list_listeners(process):
    try:
        return [listener for listener in process.net_connections() if listener.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return []


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_plain_dagster_dev_loads_the_workspace_without_a_project(tmp_path):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    (port,) = find_free_ports(1)
    with start_server("Dagster", ["dagster", "dev"], port, tmp_path, {}) as dagster:
        dagster.wait_until_ready("/server_info")
        assert {"tables/lines", "promotion"} <= list_asset_names(port)
        assert list_schedule_states(port) == ["RUNNING"]
        assert (
            execute_run(port, jobName="__ASSET_JOB", assetSelection=[{"path": ["tables", "households"]}])
            == "SUCCESS"
        )
