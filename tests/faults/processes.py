"""Commands in subprocesses, which can be killed at a chosen point or run short of disk."""

import multiprocessing
import os
import signal
import sqlite3
import sys
from contextlib import closing

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    ["featureproof.orchestration.runner", "great_expectations", "lightgbm", "mlflow.pyfunc"]
)
_WRITE_EVENTS = {"os.rename", "os.remove", "os.mkdir", "sqlite3.connect"}


def run_command(shop, *arguments, kill_at=None, signal_number=signal.SIGKILL, max_file_bytes=None):
    """Return the exit code, the output, and the operation at each kill point.

    `kill_at` is the index of a point, or a part of its operation.
    """
    output, points = shop.directory.parent / "output.txt", shop.directory.parent / "points.txt"
    process = _SERVER.Process(
        target=_execute_command,
        args=(
            shop.directory,
            list(map(str, arguments)),
            output,
            points,
            kill_at,
            signal_number,
            max_file_bytes,
        ),
    )
    process.start()
    process.join(300)
    process.kill()
    return process.exitcode, output.read_text(), points.read_text().splitlines()


def get_champion_alias(state_directory):
    """Return the version of MLflow's `champion` alias."""
    with closing(sqlite3.connect(state_directory.mlflow_directory / "mlflow.db")) as database:
        query = "SELECT version FROM registered_model_aliases WHERE alias = 'champion'"
        return database.execute(query).fetchone()[0]


def _execute_command(directory, arguments, output, points, kill_at, signal_number, max_file_bytes):
    """A kill point precedes each time that a file is written, renamed or removed, or a database commits."""
    import resource

    import sqlalchemy

    from featureproof.orchestration.cli import main

    os.chdir(directory)
    sys.stdout = sys.stderr = output.open("w", buffering=1)
    log, operations = points.open("w", buffering=1), []

    def visit_kill_point(operation):
        nonlocal kill_at
        operations.append(operation)
        if kill_at in operation if isinstance(kill_at, str) else kill_at == len(operations) - 1:
            kill_at = None
            os.kill(os.getpid(), signal_number)
        if max_file_bytes is None:
            print(operation, file=log)

    def handle_audit_event(event, details):
        if event in _WRITE_EVENTS or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            visit_kill_point(f"{event} {details[0]}")

    sqlalchemy.event.listen(
        sqlalchemy.Engine, "commit", lambda connection: visit_kill_point(f"commit {connection.engine.url}")
    )
    sys.addaudithook(handle_audit_event)
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    sys.argv = ["featureproof", *arguments]
    main()
