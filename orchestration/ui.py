"""The Dagster and MLflow servers of one project. Dagster's graph is reloaded when the project changes."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import NoReturn

from featureproof.orchestration.instance import fail_active_runs, fail_killed_run, prepare_dagster_home
from featureproof.orchestration.reloading import build_reload_request
from featureproof.orchestration.run_origin import LOCATION_NAME
from featureproof.orchestration.servers import HOST, ServerProcess, require_free_port, start_server
from featureproof.registry.project_state import ProjectState
from featureproof.storage.state_directory import StateDirectory
from featureproof.tracking.embedded_store import get_artifact_root, prepare_embedded_store
from featureproof.tracking.publish import prepare_ui_link
from featureproof.tracking.target import TrackingTarget
from featureproof.transforms.core.errors import FeatureproofError

_WORKSPACE = f"""\
load_from:
  - python_module: {{module_name: featureproof.orchestration.definitions, location_name: {LOCATION_NAME}}}
"""


def serve_user_interfaces(
    state: ProjectState, port: int, mlflow_port: int, log: Callable[[str], None]
) -> NoReturn:
    """Serve both UIs until interrupted, or only Dagster if the project has its own MLflow server."""
    state_directory, target = state.home, TrackingTarget(state.file.document, state.home)
    require_free_port(port, "--port")
    if not target.server:
        require_free_port(mlflow_port, "--mlflow-port")
        if port == mlflow_port:
            raise FeatureproofError(f"--port and --mlflow-port are both {port}. Give each its own.")
    loaded_inputs = _read_graph_inputs(state)
    fail_active_runs(state_directory)
    mlflow_url = prepare_ui_link(target, mlflow_port)
    with ExitStack() as stack:
        servers = [dagster := stack.enter_context(_start_dagster(state, port))]
        if not target.server:
            servers.append(mlflow := stack.enter_context(_start_mlflow(state_directory, mlflow_port)))
            mlflow.wait_until_ready("/health")
        dagster.wait_until_ready("/server_info")
        log(f"Dagster  http://{HOST}:{port}/asset-groups  (Alt+E opens every group)")
        log(f"MLflow   {mlflow_url}")
        log(_describe_schedule(state) + " Ctrl-C stops everything.")
        while True:
            time.sleep(1)
            for server in servers:
                server.require_alive()
            fail_killed_run(state.file.document.path, state_directory)
            if (current_inputs := _read_graph_inputs(state)) != loaded_inputs and (
                message := _reload_graph(dagster, state)
            ):
                loaded_inputs = current_inputs
                log(message)


def _start_dagster(state: ProjectState, port: int) -> AbstractContextManager[ServerProcess]:
    """Start Dagster in the state directory, where no user module can shadow an installed one."""
    directory = prepare_dagster_home(state.home)
    (directory / "workspace.yaml").write_text(_WORKSPACE)
    environment = {
        "DAGSTER_HOME": str(directory),
        "FEATUREPROOF_HOME": str(state.home.path),
        "FEATUREPROOF_PROJECT": str(state.file.document.path.absolute()),
    }
    return start_server(
        "Dagster", ["dagster", "dev", "--workspace", "workspace.yaml"], port, directory, environment
    )


def _start_mlflow(state_directory: StateDirectory, port: int) -> AbstractContextManager[ServerProcess]:
    store_options = [
        "--backend-store-uri",
        prepare_embedded_store(state_directory),
        "--default-artifact-root",
        get_artifact_root(state_directory),
    ]
    command = ["mlflow", "server", *store_options, "--no-serve-artifacts", "--workers", "1"]
    return start_server(
        "MLflow",
        command,
        port,
        state_directory.mlflow_directory,
        {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    )


def _read_graph_inputs(state: ProjectState) -> object:
    """Return what determines the graph: the project file, the champion and the challengers."""
    ledger, project_bytes = state.home.open_ledger(), None
    with suppress(OSError):
        project_bytes = state.file.document.path.read_bytes()
    return project_bytes, ledger.champion, [test.challenger_version for test in ledger.running_tests]


def _reload_graph(dagster: ServerProcess, state: ProjectState) -> str | None:
    """Reload the code location, and return the message to print; None if Dagster did not respond.

    An invalid project file is not loaded: Dagster would drop the schedule, so no run would report the error.
    """
    try:
        ProjectState.read(state.file.document.path, state.home.path)
    except FeatureproofError as error:
        return f"{error}\nEvery night will fail until that is corrected."
    return (
        "Reloaded the graph."
        if dagster.is_responding("/graphql", build_reload_request(LOCATION_NAME))
        else None
    )


def _describe_schedule(state: ProjectState) -> str:
    if state.home.mode == "replay":
        return "This home is a replay, so the schedule starts no nights."
    config = state.file.config
    return f'Nights run on the schedule "{config.schedule}" ({config.timezone}) while this is open.'
