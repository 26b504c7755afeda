"""Rollback as a pure function of ledger records."""

from featureproof.promotion.transitions import build_rollback, list_rollback_records
from featureproof.storage.records import CandidateDecision, ChampionChange, LiveTest

RUN_DATE = "2024-01-01"


def test_a_rollback_rejects_the_promoted_candidate_and_ends_every_running_test():
    promoted = {"habit": {"adds": ["habit"], "removes": []}}
    history = [
        ChampionChange(1, RUN_DATE, "first", ""),
        ChampionChange(2, RUN_DATE, "promotion", "", promoted),
        ChampionChange(3, RUN_DATE, "refit", "", promoted),
    ]
    tests = [LiveTest(number, name, "", {}, "", 0, RUN_DATE, 4, 1) for number, name in enumerate("ab", 2)]
    decisions = {
        name: CandidateDecision(name, RUN_DATE, "", "testing", "", reason_code="test_running")
        for name in "ab"
    } | {"habit": CandidateDecision("habit", RUN_DATE, "", "promoted", "", reason_code="test_won")}

    rollback = build_rollback(history, "complaints")
    records = list_rollback_records(history[-1], rollback, decisions, tests, [])

    assert (records[-1].version, records[-1].user_reason) == (1, "complaints")
    assert [record.is_running for record in records if isinstance(record, LiveTest)] == [False, False]
    assert {
        record.candidate: record.reason_code for record in records if isinstance(record, CandidateDecision)
    } == {"habit": "rolled_back", "a": "test_interrupted", "b": "test_interrupted"}
