"""Commands that change the state directory between runs: rollback, retry and archiving a table's history."""

from itertools import count
from pathlib import Path

from featureproof.ingestion.archiving import archive_history
from featureproof.promotion.transitions import build_retry_decision, build_rollback, list_rollback_records
from featureproof.storage.records import CandidateDecision, ChampionChange
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction


def roll_back(state_directory: StateDirectory, reason: str) -> ChampionChange:
    """Restore the champion from before the last promotion or override or, without one, the last refit.

    Repeating the latest rollback's `reason` changes nothing. Another reason goes one step further back.
    """
    with state_directory.acquire_lock():
        ledger = state_directory.open_ledger()
        history = ledger.list_records(ChampionChange)
        if history and history[-1].cause == "rollback" and history[-1].user_reason == reason:
            return history[-1]
        rollback = build_rollback(history, reason)
        if not (state_directory.models_directory / ledger.get_model_version(rollback.version).file).exists():
            raise FeatureproofError(
                f"Version {rollback.version} is no longer kept in {state_directory.models_directory}."
            )
        decisions = ledger.get_latest_decisions()
        records = list_rollback_records(
            history[-1], rollback, decisions, ledger.running_tests, ledger.get_realized_gains()
        )
        ledger.append_records(records, expected_revision=ledger.revision)
        return rollback


def retry_candidate(state_directory: StateDirectory, name: str, reason: str) -> CandidateDecision:
    """Queue the failed candidate `name` for evaluation by the next run, and increment its attempt."""
    with state_directory.acquire_lock():
        ledger = state_directory.open_ledger()
        decisions = ledger.get_latest_decisions()
        if name not in decisions:
            raise FeatureproofError(
                f'No night has judged a candidate "{name}". {suggest_correction(name, decisions)}'
            )
        decision = build_retry_decision(decisions[name], reason)
        ledger.append_records([decision], expected_revision=ledger.revision)
        return decision


def archive_table_history(state_directory: StateDirectory, table: str) -> Path:
    """Rename the history file of `table`, so that the next run starts a new one. Return the new path."""
    with state_directory.acquire_lock():
        if not (path := state_directory.get_history_path(table)).exists():
            raise FeatureproofError(f'There is no history of a table "{table}" in {state_directory.path}.')
        archive_paths = (path.with_suffix(f".forgotten-{number}.parquet") for number in count(1))
        return archive_history(path, next(archive for archive in archive_paths if not archive.exists()))
