"""The package as users get it: in a new environment outside the checkout, beside their own modules."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import requests

from tests.orchestration.waiting import find_free_ports

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def install_package(directory, package, python=sys.executable):
    """The environment variables of a shell in which `package` is installed."""
    subprocess.run([python, "-m", "venv", directory / "venv"], check=True)
    programs = directory / "venv" / "bin"
    pins = ["--compile-bytecode", "--constraint", ROOT / "constraints.txt"]
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python", programs / "python", *pins, package], check=True
    )
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    return inherited | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


def run_shell(script, directory, environment):
    result = subprocess.run(
        ["bash", "-ec", script], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def get_states(directory, environment):
    status = json.loads(run_shell("featureproof status --json", directory, environment))
    return {name: candidate["state"] for name, candidate in status["candidates"].items()}


@pytest.fixture(scope="module")
def wheel_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", directory, ROOT], check=True)
    return install_package(directory, next(directory.glob("*.whl")))


@pytest.fixture
def directory(tmp_path):
    for name in ("assets", "expectations", "orchestration", "transforms"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user has a module of this name')")
    return tmp_path


def test_the_demo_reaches_its_verdicts_and_both_uis_open(wheel_environment, directory):
    run_shell("featureproof demo .", directory, wheel_environment)

    assert get_states(directory, wheel_environment) == {
        "purchases": "promoted",
        "product_rate": "promoted",
        "demographics": "rejected_offline",
        "days_since_last_bought": "suspected_leak",
    }
    assert (directory / "CREDIT.md").exists()
    dagster, mlflow_port = find_free_ports(2)
    command = ["featureproof", "ui", "--port", str(dagster), "--mlflow-port", str(mlflow_port)]
    with subprocess.Popen(
        command, cwd=directory, env=wheel_environment, stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            assert any(f"127.0.0.1:{mlflow_port}" in line for line in ui.stdout)
            query = {"query": "{ assetNodes { assetKey { path } } }"}
            graph = requests.post(f"http://127.0.0.1:{dagster}/graphql", json=query, timeout=60)
            champion = f"http://127.0.0.1:{mlflow_port}/api/2.0/mlflow/registered-models/alias"
            model = requests.get(champion, params={"name": "retail", "alias": "champion"}, timeout=60)
        finally:
            ui.send_signal(signal.SIGTERM)
    assert "purchases" in graph.text and model.ok and ui.returncode == 0


def test_the_tutorial_ends_in_a_promotion_and_scores(wheel_environment, directory):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)

    run_shell("".join(blocks), directory, wheel_environment)

    assert get_states(directory, wheel_environment)["orders_history"] == "promoted"
    assert pd.read_csv(directory / "scores.csv").score.between(0, 1).tolist() == [True, True]


def test_it_installs_from_a_git_url(directory):
    environment = install_package(directory, f"git+{ROOT.as_uri()}")
    program = "from featureproof.examples import write_example; write_example('flights', 'flights')"

    assert "No mistakes" in run_shell(
        f'python -c "{program}"; featureproof check flights', directory, environment
    )


def test_the_wheel_installs_one_top_level_package(wheel_environment, directory):
    program = "from importlib.metadata import files; print(*{f.parts[0] for f in files('featureproof')})"

    names = run_shell(f'python -c "{program}"', directory, wheel_environment).split()

    assert {name for name in names if name != ".." and not name.endswith(".dist-info")} == {"featureproof"}


def test_mlflow_serves_a_registered_model_in_a_new_environment(shop, tmp_path):
    shop.config["candidates"] = {}
    shop.write_config()
    shop.replay_nights(30, 30)
    project, (port,) = shop.load_project(30), find_free_ports(1)
    rows = pd.DataFrame({"customer_id": [3, 7, 9999], "as_of": "2024-01-31"})
    values = project.features(rows)[["region"]]
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": project.mlflow_uri(),
        "MLFLOW_ENV_ROOT": str(tmp_path / "environments"),
        "PATH": f"{UV.parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/shop@champion",
        "--env-manager=uv",
        f"--port={port}",
    ]
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "start_new_session": True,
    }
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **options) as server:
        try:
            log = []
            assert any(log.append(line) or "Uvicorn running" in line for line in server.stdout), "".join(log)
            body = {"dataframe_records": json.loads(values.to_json(orient="records"))}
            response = requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)
        finally:
            os.killpg(server.pid, signal.SIGKILL)

    assert response.ok, response.text
    champion = mlflow.pyfunc.load_model(next(project.home.mlflow_directory.rglob("MLmodel")).parent)
    assert response.json()["predictions"] == pytest.approx(champion.predict(values))
