"""The report's data on candidates: their stages, their live tests and the actions that they need."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from featureproof.stats.effect import Effect, format_effect
from featureproof.storage.records import CandidateDecision, LiveTest, Record

STAGES = ("Leak screen", "Offline ablation", "Live test", "Promoted")
MAX_ENDED_TEST_COUNT = 5

StageState = Literal["passed", "running", "stopped", "waiting", "ahead"]

_CURRENT_STAGE_STATES: dict[str, StageState] = {
    "testing": "running",
    "queued": "ahead",
    "underpowered": "waiting",
}


@dataclass(frozen=True)
class CandidateProgress:
    name: str
    state: str
    reason: str
    attempt: int
    stages: dict[str, StageState]
    effects: dict[str, Effect]
    """The effects that `reason` does not quote, by their key in `EFFECT_TITLES`."""
    earlier_decisions: list[CandidateDecision]
    """The decisions before the current one, without the repeats during a live test."""


def build_candidate_progress(
    candidates: Mapping[str, dict[str, Any]], records: Sequence[Record]
) -> list[CandidateProgress]:
    """Return the progress of each of `candidates`, which is `get_status(...)["candidates"]`."""
    progress = []
    for name, status in candidates.items():
        decisions = filter_state_changes(
            [
                record
                for record in records
                if isinstance(record, CandidateDecision) and record.candidate == name
            ]
        )
        earlier = decisions[:-1] if decisions and decisions[-1].reason == status["reason"] else decisions
        effects = {stage: Effect(**effect) for stage, effect in status["effects"].items()}
        effects = {
            stage: effect
            for stage, effect in effects.items()
            if format_effect(effect) not in status["reason"]
        }
        progress.append(
            CandidateProgress(
                name,
                status["state"],
                status["reason"],
                status["attempt"],
                _get_stage_states(status),
                effects,
                earlier,
            )
        )
    return progress


def filter_state_changes(decisions: Sequence[CandidateDecision]) -> list[CandidateDecision]:
    """Return one candidate's `decisions` without those that repeat the previous one."""
    return [
        decision
        for index, decision in enumerate(decisions)
        if not (index and decision.repeats(decisions[index - 1]))
    ]


def list_live_tests(records: Sequence[Record]) -> list[LiveTest]:
    """Return the latest record of every running test, followed by the tests that ended last."""
    tests = [record for record in records if isinstance(record, LiveTest)]
    ended = [test for test in reversed(tests) if not test.is_running]
    latest = {test.number: test for test in tests}
    return [*(test for test in latest.values() if test.is_running), *ended[:MAX_ENDED_TEST_COUNT]]


def list_pending_decisions(
    candidates: Mapping[str, dict[str, Any]], decisions: Mapping[str, CandidateDecision]
) -> dict[str, str]:
    """Return the suggested action for each candidate whose state no run changes without the user."""
    actions = {}
    for name, status in candidates.items():
        retry_command = f"`featureproof retry --candidate {shlex.quote(name)}`"
        if status["state"] == "suspected_leak" or status.get("realized_gain", {}).get("is_reversed"):
            actions[name] = status["reason"]
        elif status["state"] == "inconclusive":
            actions[name] = (
                f"Its test ended without an answer. Remove it, or test it again with {retry_command}."
            )
        elif status["state"] == "invalid" and not decisions[name].needs_evaluation:
            actions[name] = f"{status['reason']} Fix the cause. If that needs no edit, use {retry_command}."
    return actions


def _get_stage_states(status: Mapping[str, Any]) -> dict[str, StageState]:
    state = status["state"]
    if state in ("queued", "invalid", "underpowered", "redundant"):
        has_passed_offline = "test" in status or ("forecast" in status and state != "redundant")
        passed_count = 2 if has_passed_offline else 0 if state in ("queued", "invalid") else 1
    else:
        passed_count = {"suspected_leak": 0, "rejected_offline": 1, "promoted": 4}.get(state, 2)
    current_state = _CURRENT_STAGE_STATES.get(state, "stopped")
    return {
        name: "passed" if index < passed_count else current_state if index == passed_count else "ahead"
        for index, name in enumerate(STAGES)
    }
