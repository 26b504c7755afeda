"""Pure state transitions for a suspected leak, an interrupted test, a retry and a rollback."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from featureproof.evaluation.leakage_finding import LeakageFinding
from featureproof.storage.evidence import CandidateEvidence
from featureproof.storage.records import CandidateDecision, ChampionChange, LiveTest, RealizedGain, Record
from featureproof.transforms.core.errors import FeatureproofError

RETRYABLE_STATES = (
    "rejected_offline",
    "rejected_online",
    "inconclusive",
    "invalid",
    "suspected_leak",
    "redundant",
    "underpowered",
)


def mark_suspected_leak(decision: CandidateDecision, leak: LeakageFinding) -> CandidateDecision:
    evidence = replace(decision.evidence, leak_cause=leak.cause, suspect_feature=leak.feature)
    return replace(
        decision,
        state="suspected_leak",
        reason_code="suspected_leak",
        reason=leak.reason,
        evidence=evidence,
        needs_evaluation=False,
    )


def mark_test_interrupted(decision: CandidateDecision, reason: str) -> CandidateDecision:
    """Return the decision of a candidate whose test was invalidated. The next run evaluates it again."""
    reason = f"{reason} The next night evaluates it again."
    return replace(
        decision, state="invalid", reason_code="test_interrupted", reason=reason, needs_evaluation=True
    )


def build_retry_decision(decision: CandidateDecision, user_reason: str) -> CandidateDecision:
    """Return the decision that queues a failed candidate for another attempt."""
    if decision.state not in RETRYABLE_STATES:
        raise FeatureproofError(
            f"{decision.candidate} is {decision.state}. Only a candidate that has failed can be retried."
        )
    return replace(
        decision,
        state="queued",
        reason_code="retry_requested",
        reason=f"To be tried again at the next night, after being {decision.state}: {user_reason}",
        attempt=decision.attempt + 1,
        evidence=CandidateEvidence(),
        needs_evaluation=True,
    )


def get_champion_lineage(history: Sequence[ChampionChange]) -> list[ChampionChange]:
    """Return the changes in `history` that led to the current champion, without rolled-back ones."""
    lineage: list[ChampionChange] = []
    for change in history:
        if change.cause == "rollback":
            while lineage[-1].version != change.version:
                lineage.pop()
        else:
            lineage.append(change)
    return lineage


def build_rollback(history: Sequence[ChampionChange], user_reason: str) -> ChampionChange:
    """Return the change that undoes the last promotion or override or, without one, the last refit."""
    lineage = get_champion_lineage(history)
    if len(lineage) < 2:
        raise FeatureproofError("There is no earlier champion to go back to.")
    indices = [index for index, change in enumerate(lineage) if change.cause in ("promotion", "override")]
    current, previous = lineage[-1], lineage[indices[-1] - 1 if indices else -2]
    reason = f"Rolled back from version {current.version} to {previous.version}: {user_reason}"
    return replace(
        previous, run_date=current.run_date, cause="rollback", reason=reason, user_reason=user_reason
    )


def list_rollback_records(
    current: ChampionChange,
    rollback: ChampionChange,
    decisions: Mapping[str, CandidateDecision],
    running_tests: Sequence[LiveTest],
    realized_gains: Sequence[RealizedGain],
) -> list[Record]:
    """Return the records that reject the removed candidates, end all comparisons and apply `rollback`."""
    records: list[Record] = [
        replace(decisions[name], state="rejected_online", reason_code="rolled_back", reason=rollback.reason)
        for name in current.promoted
        if name not in rollback.promoted
    ]
    records += [replace(gain, is_running=False) for gain in realized_gains if gain.is_running]
    for test in running_tests:
        reason = "The champion was rolled back in mid-test."
        records += [replace(test, is_running=False), mark_test_interrupted(decisions[test.candidate], reason)]
    return [*records, rollback]
