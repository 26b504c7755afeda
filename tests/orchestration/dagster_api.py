"""`featureproof ui` as a process, and the GraphQL API of its Dagster server."""

import signal
import subprocess
from contextlib import contextmanager

import requests

from tests.orchestration.waiting import find_free_ports, wait_until

REPOSITORY = {"repositoryLocationName": "featureproof", "repositoryName": "__repository__"}
_LAUNCH = """mutation($argument: ExecutionParams!) {
    launchRun(executionParams: $argument) { __typename ... on LaunchRunSuccess { run { id } } } }"""
_RUN = "query($argument: ID!) { runOrError(runId: $argument) { ... on Run { status } } }"
_RUNS = "{ runsOrError { ... on Runs { results { id status tags { key value } } } } }"


@contextmanager
def start_ui(shop, env=None):
    """Run `featureproof ui` in the shop, and yield Dagster's port once it responds."""
    port, mlflow_port = find_free_ports(2)
    command = shop.build_command("ui", "--port", port, "--mlflow-port", mlflow_port)
    with subprocess.Popen(command, cwd=shop.directory, env=env, stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert any(f"http://127.0.0.1:{port}" in line for line in ui.stdout)
            yield port
        finally:
            ui.send_signal(signal.SIGINT)
            ui.communicate()


def query_dagster(port, query, argument=None):
    response = requests.post(
        f"http://127.0.0.1:{port}/graphql", json={"query": query, "variables": {"argument": argument}}
    )
    (result,) = response.json()["data"].values()
    return result


def list_asset_names(port):
    nodes = query_dagster(port, "{ assetNodes { assetKey { path } } }")
    return {"/".join(node["assetKey"]["path"]) for node in nodes}


def list_dagster_runs(port):
    """Return the runs, newest first."""
    return query_dagster(port, _RUNS)["results"]


def launch_run(port, **selector):
    """Launch a run as the Materialize button does, and return its id."""
    return query_dagster(port, _LAUNCH, {"selector": REPOSITORY | selector})["run"]["id"]


def wait_for_run(port, run_id):
    """Return the final status of the run."""
    return wait_until(lambda: {query_dagster(port, _RUN, run_id)["status"]} & {"SUCCESS", "FAILURE"}).pop()
