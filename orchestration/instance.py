"""The Dagster instance in a state directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from sqlalchemy.exc import DBAPIError

from featureproof.assets.locking import fail_abandoned_run
from featureproof.orchestration.run_origin import OriginRecordingInstance
from featureproof.pipeline.abandonment import ABANDONED_MESSAGE, find_abandoned_run
from featureproof.storage.files import write_state_file
from featureproof.storage.state_directory import StateDirectory, StateLockedError
from featureproof.storage.url_safe import make_url_safe
from featureproof.transforms.core.errors import RunFailedError

_ACTIVE_STATUSES = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
_DEFAULT_SETTINGS = """\
# Dagster's settings for this home. They are written once, and then yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
run_monitoring:
  enabled: true
"""


def prepare_dagster_home(state_directory: StateDirectory) -> Path:
    """Write the default settings if there are none, and return the path to use as `DAGSTER_HOME`."""
    if not (settings_path := state_directory.dagster_directory / "dagster.yaml").exists():
        with write_state_file(settings_path) as temporary_path:
            temporary_path.write_text(_DEFAULT_SETTINGS)
    return make_url_safe(state_directory.dagster_directory)


@contextmanager
def open_instance(state_directory: StateDirectory) -> Iterator[dg.DagsterInstance]:
    """Open the instance. A storage error in the block raises `RunFailedError`."""
    instance_class = {"module": OriginRecordingInstance.__module__, "class": OriginRecordingInstance.__name__}
    try:
        directory = str(prepare_dagster_home(state_directory))
        with dg.DagsterInstance.local_temp(directory, {"instance_class": instance_class}) as instance:
            yield instance
    except (DBAPIError, sqlite3.Error, OSError) as error:
        raise RunFailedError(
            f"Dagster's storage in {state_directory.dagster_directory} cannot be used "
            f"({getattr(error, 'orig', error)}). "
            "Free some disk space, or check its settings in dagster.yaml, and run the same command again."
        ) from None


def fail_killed_run(project_path: Path, state_directory: StateDirectory) -> None:
    """Mark the run that was killed while it held the state lock, if any, as failed."""
    if find_abandoned_run(state_directory):
        with (
            suppress(StateLockedError),  # the run is alive
            state_directory.acquire_lock(),
            open_instance(state_directory) as instance,
        ):
            fail_abandoned_run(project_path, state_directory, instance)


def fail_active_runs(state_directory: StateDirectory) -> None:
    """Mark every active run as failed, unless one holds the state lock. Call it before Dagster starts.

    This covers runs that were killed before they acquired the lock.
    """
    with (
        suppress(StateLockedError),
        state_directory.acquire_lock(),
        open_instance(state_directory) as instance,
    ):
        for record in instance.get_run_records(dg.RunsFilter(statuses=_ACTIVE_STATUSES)):
            instance.report_run_failed(record.dagster_run, ABANDONED_MESSAGE)
