"""The lifecycle of a pipeline run: lock, context, steps, retention, and the record of a failure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal

from featureproof.config.project_file import read_project_file
from featureproof.io.clock import Clock, get_current_timestamp
from featureproof.pipeline.abandonment import mark_owner
from featureproof.pipeline.cache import SnapshotCache, get_cache, release_cache
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.graph import execute_step, get_steps
from featureproof.pipeline.notifications import notify_outcome
from featureproof.pipeline.outputs import find_output
from featureproof.pipeline.result import RunResult, load_result
from featureproof.pipeline.resumption import find_context, resume_context, store_context
from featureproof.pipeline.retention import prune_state_directory
from featureproof.pipeline.step_names import COMMIT
from featureproof.pipeline.steps.commit import CommitOutput
from featureproof.promotion.rerun import is_override_repeated
from featureproof.registry.project_state import ProjectState
from featureproof.storage.records import RunCompleted, RunFailed
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError

type ResumePolicy = Literal["never", "if_uncommitted", "always"]
"""Whether to continue the latest run, if `resume_context` allows it. Use "if_uncommitted" to read sources."""


@dataclass
class RunSession:
    """The lock holder's view of a run: its context, and the errors of its steps. No step reads it."""

    context: RunContext
    errors: list[Exception] = field(default_factory=list)
    on_step: Callable[[str], None] = lambda name: None
    is_committed: bool = False
    """Set when the session ends. An error after the commit is not a failure of the run."""

    @contextmanager
    def track_step(self, name: str, errors: list[Exception] | None = None) -> Iterator[None]:
        """Report the start of step `name`, and add any error to `errors`, by default the session's."""
        self.on_step(name)
        try:
            yield
        except Exception as error:
            (self.errors if errors is None else errors).append(error)
            raise

    @property
    def failure_message(self) -> str:
        return "\n".join(dict.fromkeys(str(error) or repr(error) for error in self.errors))


@contextmanager
def open_run(
    path: str | Path,
    home: str | Path | None = None,
    *,
    run_date: date | None = None,
    replay_to: date | None = None,
    override: str | None = None,
    clock: Clock = get_current_timestamp,
    snapshots: SnapshotCache | None = None,
    resume: ResumePolicy = "never",
    owner: str | None = None,
    is_preview: bool = False,
) -> Iterator[RunSession]:
    """Lock the state directory and start a run. On exit, prune, record any failure, and call the webhook.

    `snapshots` shares loaded tables among the runs of a replay. `owner` is the orchestrator's id of the run:
    all processes that pass the same one get the same context. The failure of a preview, which is a selection
    of steps that is not meant to complete the run date, is neither recorded nor posted.
    """
    if override is not None and not override.strip():
        raise FeatureproofError(
            'An override needs a reason, such as --override "orders.amount is now in cents".'
        )
    file = read_project_file(path)
    state_directory = StateDirectory.resolve(file.document.path, home)
    with state_directory.acquire_lock():
        context = find_context(file.document.path, state_directory, owner) if owner else None
        if context is None:
            state = ProjectState.load(file, state_directory, override)
            context = _start_run(state, clock(), run_date, replay_to, resume)
            store_context(context, owner)
        if snapshots:
            get_cache(context.run_id).snapshots = snapshots
        session, state = RunSession(context), load_state(context)
        with mark_owner(context, owner, is_preview=is_preview) if owner else nullcontext():
            try:
                yield session
            finally:
                prune_state_directory(context)
                release_cache(context.run_id)
            if not is_preview:
                _record_outcome(session)
        notify_outcome(state, context, None if is_preview else session.failure_message or None)


def run_steps(context: RunContext, until: str = COMMIT) -> dict[str, Any]:
    """Execute steps in this process, without Dagster, and return their outputs by name.

    `until` names the last step, or the last group: "tables", "features" or "selection". A failed blocking
    check raises `RunFailedError`.
    """
    names = list(get_steps(context))
    last_index = max(index for index, name in enumerate(names) if until in (name, name.partition("/")[0]))
    outputs = {}
    for name in names[: last_index + 1]:
        outputs[name] = execute_step(context, name)
        if failure := outputs[name].failure:
            raise RunFailedError(failure)
    return outputs


def run_pipeline(path: str | Path, home: str | Path | None = None, **options: Any) -> RunResult:
    """Execute and commit one run without Dagster, MLflow or the report. `options` are `open_run`'s."""
    with open_run(path, home, **options) as session:
        run_steps(session.context)
        return load_result(session.context)


def _start_run(
    state: ProjectState, now: int, run_date: date | None, replay_to: date | None, resume: ResumePolicy
) -> RunContext:
    """Return the run's context, with `state` in its cache if that is the state that it refers to."""
    state.file.raise_if_invalid(state.plan.find_missing_task_options())
    context = RunContext.from_state(state, now, run_date, replay_to)
    last_run = state.ledger.get_latest(RunCompleted)
    completed_run = last_run if last_run and last_run.run_date == context.run_date else None
    if is_override_repeated(state, completed_run, replay=context.is_replay):
        state, context = replace(state, override=None), replace(context, override=None)
    if resume != "never":
        context = resume_context(context, reads_sources=resume == "if_uncommitted")
    if context.ledger_revision == state.ledger.revision:
        get_cache(context.run_id).set_value(ProjectState, state)
    return context


def _record_outcome(session: RunSession) -> None:
    """Set `session.is_committed`, and record a failure that preceded the commit in the ledger."""
    context = session.context
    try:
        ledger = context.state_directory.open_ledger()
        session.is_committed = find_output(context, COMMIT, CommitOutput) is not None or any(
            isinstance(record, RunCompleted)
            for _, record in ledger.list_records_after(context.ledger_revision)
        )
        if session.failure_message and not session.is_committed:
            ledger.append_records([RunFailed(context.run_date, session.failure_message)])
    except RunFailedError as error:
        session.errors.append(error)
