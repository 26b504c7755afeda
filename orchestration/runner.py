"""Executing runs through Dagster in this process, so that they appear in its UI like scheduled ones."""

import gc
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dagster as dg

from featureproof.assets.namespace import Namespace
from featureproof.assets.resource import build_session_resource
from featureproof.orchestration.instance import fail_killed_run, open_instance
from featureproof.orchestration.jobs import assemble_definitions
from featureproof.pipeline.alerts import alert_on_error
from featureproof.pipeline.cache import SnapshotCache
from featureproof.pipeline.context import load_state
from featureproof.pipeline.notifications import publish_pending_runs
from featureproof.pipeline.result import RunResult, load_result
from featureproof.pipeline.run import RunSession, open_run
from featureproof.registry.project_state import ProjectState
from featureproof.storage.records import RunCompleted, RunFailed
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError

ProgressCallback = Callable[[str, str], None]
"""Receives the run date and the asset key of each step as it starts."""

_SILENT_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def execute_live_run(
    path: Path, home: Path | None, override: str | None, on_step: ProgressCallback
) -> RunResult:
    """Execute the latest live run that is due. Raises if any step fails."""
    with alert_on_error(path, home):
        state = ProjectState.read(path, home)
        state.home.require_mode("live")
        fail_killed_run(state.file.document.path, state.home)
        session, result = _execute_run(path, home, on_step, override=override)
    if result is None:
        raise _build_error(session)
    return result


def execute_replay(
    path: Path,
    home: Path | None,
    first_date: date,
    last_date: date,
    step_days: int,
    override: str | None,
    on_step: ProgressCallback,
) -> Iterator[RunResult]:
    """Execute the pending runs from `first_date` to `last_date`, inclusive, and yield each result.

    `override` applies only to the first of them.
    """
    state = ProjectState.read(path, home)
    state.home.require_mode("replay")
    if first_date > last_date:
        raise FeatureproofError(f"--from is {first_date}, which is after --to, {last_date}. Swap them.")
    offsets = range(0, (last_date - first_date).days, step_days)
    run_dates = [*(first_date + timedelta(offset) for offset in offsets), last_date]
    snapshots = SnapshotCache()
    with state.home.acquire_lock():
        fail_killed_run(state.file.document.path, state.home)
        pending_dates = _select_pending_dates(run_dates, state, override)
        publish_pending_runs(state, is_idle=not pending_dates)
        for run_date in pending_dates:
            session, result = _execute_run(
                path,
                home,
                on_step,
                run_date=run_date,
                replay_to=last_date,
                override=override,
                snapshots=snapshots,
            )
            if result is None:
                raise _build_error(session)
            yield result
            override = None
            if run_date != pending_dates[-1]:
                gc.collect()  # a run's frames are in reference cycles, which would outlive many later runs


def build_session_job(session: RunSession) -> dg.JobDefinition:
    """Return the nightly job, with steps that execute in `session`, which the caller has opened."""
    context, namespace = session.context, Namespace()
    resource = build_session_resource(context.project_path, context.state_directory, session)
    return assemble_definitions(load_state(context), namespace, resource).resolve_job_def(namespace.job_name)


def _select_pending_dates(run_dates: list[date], state: ProjectState, override: str | None) -> list[date]:
    """Return the dates after the last completed run or, if there are none, that run's date if it is stale."""
    ledger = state.home.open_ledger()  # reopened under the lock
    if not (last_run := ledger.get_latest(RunCompleted)):
        return run_dates
    if later_dates := [run_date for run_date in run_dates if str(run_date) > last_run.run_date]:
        return later_dates
    is_edited = last_run.metadata.config_digest != compute_digest(state.file.document.data)
    decisions = ledger.get_latest_decisions().values()
    has_reopened_candidate = any(
        decision.needs_evaluation and decision.state == "queued" for decision in decisions
    )
    is_stale = is_edited or has_reopened_candidate or override or ledger.is_later(RunFailed, RunCompleted)
    return [run_date for run_date in run_dates if is_stale and str(run_date) == last_run.run_date]


def _execute_run(
    path: Path, home: Path | None, on_step: ProgressCallback, **options: Any
) -> tuple[RunSession, RunResult | None]:
    """Return the ended session, and its result if it succeeded. `options` are `open_run`'s."""
    run_id = str(uuid4())
    with open_run(path, home, owner=run_id, **options) as session:
        session.on_step = partial(on_step, session.context.run_date)
        return session, _execute_job(session, run_id)


def _execute_job(session: RunSession, run_id: str) -> RunResult | None:
    """Execute the whole job. Return None if it failed, with the causes in `session.errors`."""
    context, job = session.context, build_session_job(session)
    tags = {"night": context.run_date, "mode": context.mode}
    try:
        with open_instance(context.state_directory) as instance:
            execution = job.execute_in_process(
                _SILENT_RUN_CONFIG, instance=instance, raise_on_error=False, tags=tags, run_id=run_id
            )
    except RunFailedError as error:
        session.errors.append(error)
        return None
    if not execution.success and not session.failure_message:
        errors = [event.step_failure_data.error for event in execution.get_step_failure_events()]
        messages = map(str, session.errors or errors)
        session.errors.append(RunFailedError("\n".join(messages) or "The run was interrupted."))
    return None if session.errors else load_result(context)


def _build_error(session: RunSession) -> Exception:
    """Return the exception to raise for a session that has ended with errors."""
    causes = session.errors
    if unexpected := next((error for error in causes if not isinstance(error, FeatureproofError)), None):
        return unexpected
    if session.is_committed:
        return RunFailedError(session.failure_message)
    champion = session.context.state_directory.open_ledger().champion
    serving_note = f" Version {champion.version} keeps serving." if champion else ""
    is_run_failure = any(isinstance(error, RunFailedError) for error in causes)
    error_type = RunFailedError if is_run_failure else FeatureproofError
    return error_type(
        f"{session.failure_message}\nThe night of {session.context.run_date} stopped.{serving_note}"
    )
