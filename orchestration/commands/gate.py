"""`featureproof status`, and the manual actions `rollback`, `retry` and `forget`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    JsonOption,
    ProjectFileArgument,
)

if TYPE_CHECKING:
    from featureproof.storage.state_directory import StateDirectory

Reason = Annotated[str, typer.Option(help="Why. It is recorded.")]
_NO_REASON = "no reason was given."


def print_status(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE, as_json: JsonOption = False, home: HomeOption = None
) -> None:
    """Show the champion, each candidate's state and reason, and the running tests."""
    from featureproof.orchestration.terminal import show_status
    from featureproof.reporting.status import get_status

    status = get_status(file, home)
    if as_json:
        print(json.dumps(status, indent=2))
    else:
        show_status(status)


def roll_back_champion(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE, reason: Reason = _NO_REASON, home: HomeOption = None
) -> None:
    """Restore the previous champion."""
    from featureproof.promotion.manual_actions import roll_back

    state_directory = _resolve_state_directory(file, home)
    previous = state_directory.open_ledger().champion
    restored = roll_back(state_directory, reason)
    print(restored.reason)
    if restored == previous:
        print("This rollback was already applied. To go further back, pass a different --reason.")
    _publish_changes(file, home)


def reopen_candidate(
    candidate: Annotated[str, typer.Option(help="The candidate's name.")],
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    reason: Reason = _NO_REASON,
    home: HomeOption = None,
) -> None:
    """Evaluate a failed candidate again in the next night. The attempt is counted."""
    from featureproof.promotion.manual_actions import retry_candidate

    decision = retry_candidate(_resolve_state_directory(file, home), candidate, reason)
    print(f"{candidate} is queued for attempt {decision.attempt}.")
    _publish_changes(file, home)


def forget_history(
    table: Annotated[str, typer.Option(help="The table's name.")],
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    home: HomeOption = None,
) -> None:
    """Archive a table's history, after a backfill or repair that should count as always known."""
    from featureproof.promotion.manual_actions import archive_table_history

    archive_path = archive_table_history(_resolve_state_directory(file, home), table)
    print(f"The next night starts a new history of {table}. The old one is kept as {archive_path}")


def _publish_changes(file: Path, home: Path | None) -> None:
    """Update the report and MLflow from the ledger."""
    from featureproof.config.document import read_document
    from featureproof.pipeline.notifications import refresh_report
    from featureproof.tracking.publish import publish_ledger
    from featureproof.tracking.target import TrackingTarget

    refresh_report(file, _resolve_state_directory(file, home))
    publish_ledger(TrackingTarget(read_document(file), _resolve_state_directory(file, home)))


def _resolve_state_directory(file: Path, home: Path | None) -> StateDirectory:
    from featureproof.config.document import read_document
    from featureproof.storage.state_directory import StateDirectory

    return StateDirectory.resolve(read_document(file).path, home)
