"""Queueing for the state lock, and failing the run of a process that was killed while it held the lock."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg

from featureproof.io.clock import get_current_timestamp
from featureproof.pipeline.abandonment import (
    ABANDONED_MESSAGE,
    find_abandoned_run,
    read_marker,
    record_abandoned_run,
)
from featureproof.storage.state_directory import StateDirectory, StateLockedError

POLL_INTERVAL_SECONDS = 0.5
HANDOVER_TIMEOUT_SECONDS = 300
"""How long a run with a process per step keeps other runs waiting between two of its steps."""


def wait_for_lock(context: dg.AssetExecutionContext, state_directory: StateDirectory) -> ExitStack:
    """Acquire the state lock once no other run is using `state_directory`. The result releases it on exit."""
    if not (lock := _try_lock(context, state_directory)):
        context.log.info(f"Waiting for the lock on {state_directory.path}, which another process is using.")
    while not lock:
        time.sleep(POLL_INTERVAL_SECONDS)
        lock = _try_lock(context, state_directory)
    return lock


def fail_abandoned_run(
    project_path: Path,
    state_directory: StateDirectory,
    instance: dg.DagsterInstance,
    current_run_id: str | None = None,
) -> None:
    """Record a killed run's failure in `instance` and in the ledger. The caller holds the state lock.

    The run `current_run_id` keeps its status: only one of its steps was killed, which its executor reports.
    """
    if marker := find_abandoned_run(state_directory):
        run = instance.get_run_by_id(marker.owner)
        if run and not run.is_finished and marker.owner != current_run_id:
            instance.report_run_failed(run, ABANDONED_MESSAGE)
        record_abandoned_run(project_path, state_directory, marker)


def _try_lock(context: dg.AssetExecutionContext, state_directory: StateDirectory) -> ExitStack | None:
    with suppress(StateLockedError), ExitStack() as stack:
        stack.enter_context(state_directory.acquire_lock())
        if not _is_other_run_between_steps(context, state_directory):
            return stack.pop_all()
    return None


def _is_other_run_between_steps(context: dg.AssetExecutionContext, state_directory: StateDirectory) -> bool:
    marker = read_marker(state_directory)
    if not marker or marker.released_at is None or marker.owner == context.run.run_id:
        return False
    if get_current_timestamp() - marker.released_at > HANDOVER_TIMEOUT_SECONDS * 1_000_000:
        return False
    run = context.instance.get_run_by_id(marker.owner)
    return run is not None and not run.is_finished
