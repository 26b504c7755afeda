"""Continuing the latest run in another process, so that a step can read the outputs that it stored."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from featureproof.pipeline.context import RunContext
from featureproof.pipeline.outputs import find_output
from featureproof.pipeline.step_names import COMMIT
from featureproof.pipeline.steps.commit import CommitOutput
from featureproof.storage.files import write_state_file
from featureproof.storage.records import RunFailed
from featureproof.storage.state_directory import StateDirectory


def store_context(context: RunContext, owner: str | None) -> None:
    """Record `context` as the latest run's. No path is stored, so the state directory can still move."""
    fields = {name: value for name, value in asdict(context).items() if not isinstance(value, Path)}
    with write_state_file(_get_path(context.state_directory), durable=False) as temporary_path:
        temporary_path.write_text(json.dumps({"owner": owner, "context": fields}))


def find_context(
    project_path: Path, state_directory: StateDirectory, owner: str | None = None
) -> RunContext | None:
    """Return the latest run's context, or None if there is none or `owner` is given and did not store it.

    Its ledger revision is advanced past recorded failures, which change nothing that a step reads.
    """
    try:
        data = json.loads(_get_path(state_directory).read_text())
        context = RunContext(project_path=project_path, state_path=state_directory.path, **data["context"])
    except OSError, ValueError, KeyError, TypeError:
        return None
    if owner and owner != data["owner"]:
        return None
    ledger = state_directory.open_ledger()
    if all(isinstance(record, RunFailed) for _, record in ledger.list_records_after(context.ledger_revision)):
        return replace(context, ledger_revision=ledger.revision)
    return context


def resume_context(context: RunContext, *, reads_sources: bool) -> RunContext:
    """Return the latest run's context if that run can continue in place of `context`, or else `context`.

    It can if its run date, project file and override are the same, and the ledger has gained nothing since
    except failures or, unless `reads_sources`, that run's own commit.
    """
    latest = find_context(context.project_path, context.state_directory)
    if not latest or _get_request(latest) != _get_request(context):
        return context
    if commit := find_output(latest, COMMIT, CommitOutput):
        is_current = commit.ledger_revision == context.ledger_revision and not reads_sources
        return latest if is_current else context
    if latest.ledger_revision != context.ledger_revision:
        return context
    return replace(latest, reread_at=context.observed_at) if reads_sources else latest


def _get_request(context: RunContext) -> tuple[object, ...]:
    return context.run_date, context.run_timestamp, context.mode, context.config_digest, context.override


def _get_path(state_directory: StateDirectory) -> Path:
    return state_directory.artifacts_directory / "context.json"
