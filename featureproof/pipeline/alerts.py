"""Alerts: after a verdict, after a failed run, and when a run could not start."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from featureproof.config.document import read_document, resolve_project_path
from featureproof.config.project_file import read_project_file
from featureproof.io.clock import get_current_timestamp
from featureproof.registry.project_state import ProjectState
from featureproof.reporting import webhook
from featureproof.reporting.events import read_events
from featureproof.reporting.page import write_report
from featureproof.storage.ledger import Ledger
from featureproof.storage.records import RunCompleted, RunFailed
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.errors import ConfigError, FeatureproofError
from featureproof.transforms.core.timestamps import to_datetime

PROJECT_SETTING = "webhook_project"
"""The ledger setting with the last run's `name` and `webhook_env`."""
DELIVERED_REVISION_SETTING = "webhook_told"
"""The ledger setting with the revision up to which verdicts have been delivered."""
LAST_ALERT_SETTING = "webhook_alerted"
"""The ledger setting with the digest of the last startup failure that was posted."""

_logger = logging.getLogger("featureproof")


@contextmanager
def alert_on_error(path: str | Path, home: str | Path | None) -> Iterator[None]:
    """Post any error of the block to the webhook, and raise it again.

    If the project file is invalid, that is also recorded as a failed run, for `status` and the report.
    """
    try:
        yield
    except Exception as error:
        project_path = resolve_project_path(path)
        with suppress(FeatureproofError):
            state_directory = StateDirectory.resolve(project_path, home)
            _post_startup_failure(project_path, state_directory, str(error) or repr(error))
            if _is_project_file_error(error, project_path):
                _record_startup_failure(project_path, state_directory, str(error))
        raise


def post_run_outcome(state: ProjectState, run_date: str, failure: str | None) -> bool:
    """Post `failure` and the undelivered verdicts. Return whether the stored delivery error has changed."""
    config, ledger, delivery_error = state.file.config, state.home.open_ledger(), None
    delivered_revision = ledger.revision
    if config.webhook_env:
        previous_revision = ledger.get_setting(DELIVERED_REVISION_SETTING) or 0
        new_events = (event for event in read_events(ledger) if event.revision > previous_revision)
        verdicts = [verdict for event in new_events for verdict in webhook.extract_verdicts(event)]
        if not (failure or verdicts):
            delivery_error = ledger.get_setting(webhook.ERROR_SETTING)
        elif delivery_error := webhook.post_payload(
            config.webhook_env, webhook.build_payload(config.name, run_date, verdicts, failure)
        ):
            _logger.warning("%s", delivery_error)
            delivered_revision = previous_revision
    _update_setting(ledger, DELIVERED_REVISION_SETTING, delivered_revision)
    _update_setting(ledger, PROJECT_SETTING, {"name": config.name, "webhook_env": config.webhook_env})
    return _update_setting(ledger, webhook.ERROR_SETTING, delivery_error)


def _post_startup_failure(project_path: Path, state_directory: StateDirectory, failure: str) -> None:
    """Post the same `failure` at most once a day, since Dagster keeps reloading a project that failed."""
    options: dict[str, Any] = {"name": project_path.parent.name}
    alert_digest = compute_digest(get_current_timestamp() // DAY, failure)
    with suppress(FeatureproofError):  # the failure may be an unreadable ledger
        ledger = state_directory.open_ledger()
        if state_directory.mode == "replay" or ledger.get_setting(LAST_ALERT_SETTING) == alert_digest:
            return
        options |= ledger.get_setting(PROJECT_SETTING) or {}
    with suppress(FeatureproofError):
        options |= read_document(project_path).data
    if not isinstance(variable_name := options.get("webhook_env"), str):
        return
    payload = webhook.build_payload(str(options["name"]), None, [], failure)
    if delivery_error := webhook.post_payload(variable_name, payload):
        _logger.warning("%s", delivery_error)
    elif state_directory.mode:
        state_directory.open_ledger().set_setting(LAST_ALERT_SETTING, alert_digest)


def _is_project_file_error(error: Exception, project_path: Path) -> bool:
    try:
        read_project_file(project_path)
    except FeatureproofError:
        return True
    return isinstance(error, ConfigError)


def _record_startup_failure(project_path: Path, state_directory: StateDirectory, message: str) -> None:
    """Record the same `message` at most once a day, and never in a replay or an unused state directory."""
    if not state_directory.path.exists() or state_directory.mode == "replay":
        return
    failure = RunFailed(str(to_datetime(get_current_timestamp(), "UTC").date()), message)
    with state_directory.acquire_lock():
        ledger = state_directory.open_ledger()
        if failure != ledger.get_latest(RunFailed) or ledger.is_later(RunCompleted, RunFailed):
            ledger.append_records([failure])
            write_report(project_path, state_directory.path)


def _update_setting(ledger: Ledger, name: str, value: object) -> bool:
    """Write the setting only if it differs, so that a rerun leaves the file unchanged. Return whether so."""
    if has_changed := value != ledger.get_setting(name):
        ledger.set_setting(name, value)
    return has_changed
