"""`featureproof ui`."""

import signal
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
)


def start_ui(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    home: HomeOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Dagster's port.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="MLflow's port.")] = 5000,
) -> None:
    """Start Dagster, its nightly schedule and MLflow on loopback, until Ctrl-C."""
    from featureproof.orchestration.ui import serve_user_interfaces
    from featureproof.pipeline.alerts import alert_on_error
    from featureproof.registry.project_state import ProjectState

    with alert_on_error(file, home):
        state = ProjectState.read(file, home)
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if (
            signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN
        ):  # as under nohup
            signal.signal(signal_number, signal.default_int_handler)
    print("Starting Dagster and MLflow.", flush=True)
    with suppress(KeyboardInterrupt):
        serve_user_interfaces(state, port, mlflow_port, partial(print, flush=True))
