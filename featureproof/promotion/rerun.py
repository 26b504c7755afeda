"""Detection of a rerun of a completed run, and of the changes since that run."""

from dataclasses import dataclass
from itertools import pairwise

from featureproof.registry.project_state import ProjectState
from featureproof.storage.records import CandidateDecision, ChampionChange, RunCompleted
from featureproof.transforms.core.digests import compute_digest

OVERRIDE_PREFIX = "Overridden without a test: "


@dataclass(frozen=True)
class Rerun:
    """The changes that limit what a rerun may decide. The defaults describe the first run of a date."""

    is_unchanged: bool = False
    """Whether the run has completed with the same project file, and there is no new override."""
    is_rolled_back: bool = False
    """Whether a rollback followed the run. No model may then be trained before the next run date."""
    retried_candidates: frozenset[str] = frozenset()


def detect_rerun(state: ProjectState, completed_run: RunCompleted | None) -> Rerun:
    """Compare `state` with `completed_run`, the latest record of this run date if it has one."""
    if completed_run is None or state.override:
        return Rerun()
    records = state.ledger.get_records_since(completed_run.run_date)
    champions = [record for record in records if isinstance(record, ChampionChange)]
    last_index = max(index for index, record in enumerate(records) if isinstance(record, RunCompleted))
    return Rerun(
        is_unchanged=completed_run.metadata.config_digest == compute_digest(state.file.document.data),
        is_rolled_back=bool(champions) and champions[-1].cause == "rollback",
        retried_candidates=frozenset(
            record.candidate
            for record in records[last_index:]
            if isinstance(record, CandidateDecision) and record.reason_code == "retry_requested"
        ),
    )


def is_override_repeated(state: ProjectState, completed_run: RunCompleted | None, *, replay: bool) -> bool:
    """Whether `state.override` has been applied already, with the same reason and project file.

    A replay applies its override to its first run, so with `replay` an override of any run date counts.
    """
    if completed_run is None or not state.override:
        return False
    ledger = state.ledger
    records = [
        record
        for _, record in ledger.list_records_after(0)
        if isinstance(record, ChampionChange | RunCompleted)
    ]
    return any(
        isinstance(champion, ChampionChange)
        and isinstance(run, RunCompleted)
        and (champion.cause, champion.user_reason) == ("override", state.override)
        and (replay or run.run_date == completed_run.run_date)
        and run.metadata.config_digest == compute_digest(state.file.document.data)
        and ledger.get_model_version(champion.version).fingerprint
        == state.plan.baseline_definition.fingerprint
        for champion, run in pairwise(records)
    )
