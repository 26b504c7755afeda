"""Detecting a run whose process was killed, from a marker that only a normal exit clears."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from featureproof.io.clock import get_current_timestamp
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.notifications import refresh_report
from featureproof.storage.files import write_state_file
from featureproof.storage.records import RunCompleted, RunFailed
from featureproof.storage.state_directory import StateDirectory

ABANDONED_MESSAGE = "The run's process exited before the run finished."


@dataclass(frozen=True)
class OwnerMarker:
    """The orchestrator's run that last held the state lock."""

    owner: str
    """The orchestrator's id of the run."""
    run_date: str
    ledger_revision: int
    is_preview: bool
    released_at: int | None = None
    """None while the owner's process holds the lock, and after that process was killed."""


def read_marker(state_directory: StateDirectory) -> OwnerMarker | None:
    try:
        return OwnerMarker(**json.loads(_get_path(state_directory).read_text()))
    except OSError, ValueError, TypeError:
        return None


@contextmanager
def mark_owner(context: RunContext, owner: str, *, is_preview: bool) -> Iterator[None]:
    """Mark the state directory as in use by `owner`, until the block exits without an exception."""
    marker = OwnerMarker(owner, context.run_date, context.ledger_revision, is_preview)
    _write_marker(context.state_directory, marker)
    yield
    _write_marker(context.state_directory, replace(marker, released_at=get_current_timestamp()))


def find_abandoned_run(state_directory: StateDirectory) -> OwnerMarker | None:
    """Return the marker if it was not released. It is abandoned if the caller holds the state lock."""
    marker = read_marker(state_directory)
    return marker if marker and marker.released_at is None else None


def record_abandoned_run(project_path: Path, state_directory: StateDirectory, marker: OwnerMarker) -> None:
    """Record the failure of the run of `marker` unless it recorded an outcome, and delete the marker."""
    ledger = state_directory.open_ledger()
    records = [record for _, record in ledger.list_records_after(marker.ledger_revision)]
    if not marker.is_preview and not any(isinstance(record, RunCompleted | RunFailed) for record in records):
        ledger.append_records([RunFailed(marker.run_date, ABANDONED_MESSAGE)])
        refresh_report(project_path, state_directory)
    _get_path(state_directory).unlink()


def _write_marker(state_directory: StateDirectory, marker: OwnerMarker) -> None:
    with write_state_file(_get_path(state_directory), durable=False) as temporary_path:
        temporary_path.write_text(json.dumps(asdict(marker)))


def _get_path(state_directory: StateDirectory) -> Path:
    return state_directory.artifacts_directory / "owner.json"
