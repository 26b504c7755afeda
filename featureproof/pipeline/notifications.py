"""Notifications after a run, whatever its outcome. Nothing here can fail it or change its decisions."""

import logging
from pathlib import Path

from featureproof.pipeline.alerts import post_run_outcome
from featureproof.pipeline.context import RunContext
from featureproof.registry.project_state import ProjectState
from featureproof.reporting.page import write_report
from featureproof.storage.state_directory import StateDirectory
from featureproof.tracking.publish import find_unreported_run_date, log_report, publish_ledger
from featureproof.tracking.target import TrackingTarget
from featureproof.transforms.core.errors import FeatureproofError

_logger = logging.getLogger("featureproof")


def notify_outcome(state: ProjectState, context: RunContext, failure: str | None) -> None:
    """Call the webhook, and rewrite the report if it has a failure or a delivery error to show."""
    try:
        has_delivery_change = not context.is_replay and post_run_outcome(state, context.run_date, failure)
        if failure or has_delivery_change:
            refresh_report(state.file.document.path, state.home)
    except FeatureproofError as error:
        _logger.warning("The webhook was not called: %s", error)


def refresh_report(path: Path, state_directory: StateDirectory) -> None:
    """Rewrite the report of the project file at `path`. A failure is only logged."""
    try:
        write_report(path, state_directory.path)
    except FeatureproofError as error:
        _logger.warning("The report was not rewritten: %s", error)


def publish_pending_runs(state: ProjectState, *, is_idle: bool) -> None:
    """Finish the publishing of a replay that was killed just after a commit.

    The next run brings MLflow up to date, so that is done here only if `is_idle`: no run is pending.
    """
    if is_idle:
        publish_ledger(TrackingTarget(state.file.document, state.home))
    if run_date := find_unreported_run_date(state.home.open_ledger()):
        try:
            log_report(state, run_date, write_report(state.file.document.path, state.home.path))
        except FeatureproofError as error:
            _logger.warning("The report of %s was not logged: %s", run_date, error)
