"""Every stored name of the ledger. A change that fails these tests needs a new format and a migration."""

from typing import get_args

import pytest

from featureproof.expectations.report import FailureDetails, RuleResult
from featureproof.experiments.evidence.selection import RowCounts
from featureproof.experiments.live_analysis import LiveResult
from featureproof.ingestion.findings import HistoryFinding
from featureproof.stats.result import GuardrailResult, InterimResult
from featureproof.storage import evidence, records, run_metadata
from featureproof.storage.serialization import list_stored_keys

RECORD_KEYS = {
    "Finished": "night clock seen_until entries facts",
    "Failed": "night message",
    "Version": "version file night clock fingerprint features metrics",
    "Champion": "version night cause reason promoted user_reason",
    "LiveTest": "number candidate fingerprint options salt started night challenger score_within running "
    "result arm_start control_start arm_share plan baseline expected_end",
    "Decision": "candidate night fingerprint state reason attempt evidence open reason_code",
    "RealizedGain": "number candidates previous_version started_at run_date options score_within margin "
    "running gain gain_low gain_high relative_gain row_count day_count is_reversed plan",
}
NESTED_KEYS = {
    run_metadata.RunMetadata: "file observed tables rows examples scored checks findings champion_leaks "
    "drift skew seconds computed warnings",
    run_metadata.TableSummary: "rows fingerprint",
    run_metadata.CheckSummary: "run warned",
    evidence.CandidateEvidence: "ablation forecast test skew leak suspect plan requirement experiment "
    "tuned_params redundant_with candidate_digest",
    evidence.AblationMetrics: "loss gain relative_gain low high p_value p_corrected without with by_fold "
    "rows units days adds removes uncapped_gain uncapped_relative_gain cap",
    evidence.LiveTestForecast: "split_power split_days shadow_power shadow_days advice",
    LiveResult: "decision reason lift interval p_value units rows looks days level control_mean guardrails "
    "gain gain_low gain_high relative_gain uncapped log warnings",
    InterimResult: "day lift low high boundary units rows",
    GuardrailResult: "name state lift interval control_mean",
    RowCounts: "logged not_enrolled late unmatched superseded",
    RuleResult: "subject column rule passed warn unexpected message details",
    FailureDetails: "problem hint samples",
    HistoryFinding: "table column at rows share message isolated",
}


def test_record_tags_and_keys():
    keys = {tag: " ".join(list_stored_keys(record_type)) for record_type, tag in records.RECORD_TAGS.items()}

    assert keys == RECORD_KEYS
    assert set(records.RECORD_TAGS) == set(get_args(records.Record))


@pytest.mark.parametrize("data_type", NESTED_KEYS)
def test_nested_keys(data_type):
    assert list_stored_keys(data_type) == NESTED_KEYS[data_type].split()


def test_skew_keys():
    assert evidence.FeatureSkew.__required_keys__ == {"rows", "share"}


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        (records.ChampionChangeCause, "first refit promotion override rollback"),
        (evidence.LeakCause, "history screen audit"),
        (
            records.CandidateState,
            "queued suspected_leak rejected_offline redundant underpowered testing promoted rejected_online "
            "inconclusive invalid",
        ),
        (
            records.ReasonCode,
            "no_folds insufficient_data retry_requested not_applicable suspected_leak dropped_by_selection "
            "no_gain not_significant below_min_gain removal_too_costly passed_offline test_running test_won "
            "test_lost test_inconclusive test_invalid test_interrupted rolled_back underpowered redundant "
            "waiting_for_traffic gain_reversed",
        ),
    ],
    ids=["cause", "leak", "state", "reason_code"],
)
def test_enumerated_values(literal, expected):
    assert list(get_args(literal)) == expected.split()
