"""The serializable description of a pipeline run, and the project state that it refers to."""

from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from uuid import uuid4

from featureproof.config.project_file import read_project_file
from featureproof.config.schedule import get_latest_run_date, get_run_timestamp
from featureproof.pipeline.cache import get_cache
from featureproof.registry.project_state import ProjectState
from featureproof.storage.records import RunCompleted
from featureproof.storage.state_directory import Mode, StateDirectory
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError


@dataclass(frozen=True)
class RunContext:
    """All that a step needs besides its upstream outputs. Timestamps are microseconds since 1970 in UTC."""

    run_id: str
    """Identifies one read of the sources. Outputs stored under another `run_id` are stale."""
    project_path: Path
    state_path: Path
    config_digest: str
    ledger_revision: int
    """The revision that every step reads, and that the commit step replaces."""
    run_date: str
    run_timestamp: int
    observed_at: int
    """When the tables count as read: the current time or, in a replay, its last run's timestamp."""
    mode: Mode
    override: str | None
    """The user's reason for replacing the champion without a test."""
    reread_at: int | None = None
    """When a resumed run read a source again. Its new values must not count as known at `observed_at`."""

    @classmethod
    def from_state(
        cls, state: ProjectState, now: int, run_date: date | None, replay_to: date | None
    ) -> RunContext:
        """Return the context of a new run.

        `run_date` defaults to the latest one that is due at `now` or, in a replay, to the last one replayed.
        `replay_to` is the last run date of the replay that this run belongs to.
        """
        config, last_run = state.file.config, state.ledger.get_latest(RunCompleted)
        last_date = date.fromisoformat(last_run.run_date) if last_run else date.min
        due_date = max(get_latest_run_date(now, config.schedule, config.timezone), last_date)
        mode: Mode = "replay" if replay_to is not None or state.home.mode == "replay" else "live"
        state.home.require_mode(mode)
        run_date = run_date or (last_date if mode == "replay" else due_date)
        if run_date == date.min:
            raise FeatureproofError("No night has been replayed in this home. Use `featureproof replay`.")
        if (end_date := max(run_date, replay_to or run_date)) > due_date:
            raise FeatureproofError(f"The run date {end_date} is in the future. Use a date <= {due_date}.")
        if run_date < last_date:
            raise FeatureproofError(
                f"The run date {run_date} precedes the last completed run ({last_date}). "
                f"Use a date >= {last_date}."
            )
        observed_at = now
        if mode == "replay":
            observed_at = get_run_timestamp(end_date, config.schedule, config.timezone)
            observed_at = max(observed_at, last_run.metadata.observed_at) if last_run else observed_at
        run_timestamp = get_run_timestamp(run_date, config.schedule, config.timezone)
        return cls(
            run_id=uuid4().hex,
            project_path=state.file.document.path,
            state_path=state.home.path,
            config_digest=compute_digest(state.file.document.data),
            ledger_revision=state.ledger.revision,
            run_date=str(run_date),
            run_timestamp=last_run.run_timestamp if last_run and run_date == last_date else run_timestamp,
            observed_at=observed_at,
            mode=mode,
            override=state.override,
        )

    @property
    def state_directory(self) -> StateDirectory:
        return StateDirectory(self.state_path)

    @property
    def is_replay(self) -> bool:
        return self.mode == "replay"

    @property
    def seen_until(self) -> int:
        """Prediction rows that became known after this timestamp are left to the next run."""
        return self.run_timestamp if self.is_replay else self.observed_at

    @property
    def fingerprint(self) -> str:
        """A digest that survives a move of the project, a recorded failure, and resumption."""
        return compute_digest(
            asdict(replace(self, project_path=Path(), state_path=Path(), ledger_revision=0, reread_at=None))
        )


def load_state(context: RunContext) -> ProjectState:
    """Return the project state at `context.ledger_revision`. Raises if the project file has been edited."""
    return get_cache(context.run_id).get_or_compute(ProjectState, lambda: _read_state(context))


def get_completed_run(context: RunContext) -> RunCompleted | None:
    """Return the latest record of `context.run_date` if that date had completed before this run."""
    last_run = load_state(context).ledger.get_latest(RunCompleted)
    return last_run if last_run and last_run.run_date == context.run_date else None


def get_previous_run(context: RunContext) -> RunCompleted | None:
    """Return the last completed run with an earlier run date."""
    ledger = load_state(context).ledger
    if get_completed_run(context) is None:
        return ledger.get_latest(RunCompleted)
    return next(
        (run for run in reversed(ledger.list_records(RunCompleted)) if run.run_date < context.run_date), None
    )


def _read_state(context: RunContext) -> ProjectState:
    file = read_project_file(context.project_path)
    if compute_digest(file.document.data) != context.config_digest:
        raise RunFailedError(f"{context.project_path} was edited during the run. Start the run again.")
    ledger = context.state_directory.open_ledger(context.ledger_revision)
    return ProjectState.load(file, context.state_directory, context.override, ledger)
