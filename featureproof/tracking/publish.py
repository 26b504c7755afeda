"""Publication of the ledger to MLflow. It is idempotent, and resumes after an interruption at any point."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from featureproof.registry.project_state import ProjectState
from featureproof.reporting.events import read_events
from featureproof.storage.ledger import Ledger
from featureproof.storage.records import RunCompleted
from featureproof.tracking.target import PORT_SETTING, TrackingTarget
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.core.garbage_collection import defer_garbage_collection

if TYPE_CHECKING:
    from featureproof.tracking.connection import MlflowConnection
    from featureproof.tracking.outbox import Outbox

REPORTED_SETTING = "reported"
"""The ledger setting with the revision of the last pipeline run whose report was logged."""


def publish_ledger(target: TrackingTarget) -> None:
    """Send the unpublished events to MLflow, and point its aliases at the deployed models."""
    if target.home.open_ledger().revision:
        with _open_outbox(target) as outbox:
            outbox.send_pending()


def log_report(state: ProjectState, run_date: str, path: Path) -> None:
    """Upload the file at `path` to the MLflow run of the completed pipeline run of `run_date`."""
    target = TrackingTarget(state.file.document, state.home)
    ledger = target.home.open_ledger()
    *_, event = (
        event
        for event in read_events(ledger)
        if event.run_date == run_date and event.get_records(RunCompleted)
    )
    with _open_outbox(target) as outbox:
        if not outbox.connection.find_run(event.key):
            outbox.send_pending()
        outbox.connection.upload_artifacts(
            outbox.get_event_run(event), {path.name: lambda destination: shutil.copyfile(path, destination)}
        )
    if ledger.get_setting(REPORTED_SETTING) != event.revision:
        ledger.set_setting(REPORTED_SETTING, event.revision)


def find_unreported_run_date(ledger: Ledger) -> str | None:
    """Return the date of the last completed run if its report was not logged, and otherwise None."""
    records = ledger.list_records_after(ledger.get_setting(REPORTED_SETTING) or 0)
    return next(
        (record.run_date for _, record in reversed(records) if isinstance(record, RunCompleted)), None
    )


def get_cached_experiment_id(target: TrackingTarget) -> str | None:
    """Return the id of the experiment that was last published to, without contacting MLflow."""
    cursor = target.home.open_ledger().get_setting(target.cursor_setting)
    return cursor and cursor["experiment"]


def get_experiment_id(target: TrackingTarget) -> str:
    """Return the id of the project's experiment. Contacts MLflow only if the id is not cached."""
    if cached_id := get_cached_experiment_id(target):
        return cached_id
    with _connect_target(target) as connection:
        cursor = {"experiment": connection.experiment_id, "revision": 0}
    target.home.open_ledger().set_setting(target.cursor_setting, cursor)
    return connection.experiment_id


def prepare_ui_link(target: TrackingTarget, port: int) -> str:
    """Record the store's `port`, create the experiment if needed, and return a link to its runs."""
    if not target.server:
        target.home.open_ledger().set_setting(PORT_SETTING, port)
    experiment_id = None
    with suppress(RunFailedError):
        experiment_id = get_experiment_id(target)
    return target.get_runs_url(experiment_id, "ablations")


@contextmanager
def _connect_target(target: TrackingTarget) -> Iterator[MlflowConnection]:
    """Importing MLflow takes seconds, and twice as many if the collector keeps walking all that it makes."""
    with defer_garbage_collection():
        from featureproof.tracking.connection import open_connection

        with open_connection(target) as connection:
            yield connection


@contextmanager
def _open_outbox(target: TrackingTarget) -> Iterator[Outbox]:
    with target.home.acquire_lock():
        try:
            with _connect_target(target) as connection:
                from featureproof.tracking.outbox import Outbox

                yield Outbox(connection, target)
        except RunFailedError as error:
            raise RunFailedError(
                f"{error} The night is recorded in {target.home.path}, as is every decision, and nothing is "
                "lost. The next run catches MLflow up, and moves its aliases."
            ) from None
