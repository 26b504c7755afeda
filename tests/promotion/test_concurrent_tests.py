"""Several live tests at once, through real runs on simulated rows with known effects."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.concurrent_tests import START_DATE, Scenario
from featureproof.promotion.manual_actions import roll_back
from featureproof.storage.records import ChampionChange, LiveTest

SCENARIO = Scenario(
    weights=(1.0, 0.7, 0.7),
    copy_count=1,
    noise_count=1,
    rows_per_day=300,
    unit_count=2_000,
    label_days=2,
    history_days=30,
    live_days=60,
)


class Visits:
    def __init__(self, directory, scenario=SCENARIO):
        self.scenario, self.path = scenario, scenario.write_project(directory, seed=0)
        self.config = json.loads(self.path.read_text())
        self.config["model"] = {"kind": "linear", "folds": 2}
        self.config["importance"] = {"repeats": 1, "max_rows": 200, "max_shap_rows": 100}
        self.candidates = dict(self.config["candidates"])

    def list_candidates(self, *names):
        self.config["candidates"] = {name: self.candidates[name] for name in names}

    def negate_column(self, name, first_live_day):
        """Reverse the column's effect on the label from that day on."""
        path = self.path.with_name("visits.parquet")
        rows = pd.read_parquet(path)
        start = pd.Timestamp(START_DATE) + pd.Timedelta(days=self.scenario.history_days + first_live_day)
        rows.assign(**{name: rows[name].where(rows.seen_at < start, -rows[name])}).to_parquet(path)

    def run_night(self, day):
        self.path.write_text(json.dumps(self.config))
        result = self.scenario.run_night(self.path, day)
        self.home = result.state.home
        self.ledger = self.home.open_ledger()
        self.decisions = self.ledger.get_latest_decisions()
        self.states = {name: decision.state for name, decision in self.decisions.items()}
        return result

    def count_tests(self):
        return len({test.number for test in self.ledger.list_records(LiveTest)})


@pytest.fixture
def visits(tmp_path):
    return Visits(tmp_path)


def test_real_features_are_promoted_together_and_the_copy_and_noise_are_not(visits):
    visits.run_night(0)
    assert [test.design for test in visits.ledger.running_tests] == ["shadow"] * 3
    assert {test.expected_end_date for test in visits.ledger.running_tests} == {"2024-03-01"}
    assert set(visits.run_night(3).scores.arm) == {"champion"}

    champion = visits.run_night(21).champion
    assert sorted(champion.record.features) == ["base_value", "real_0", "real_1", "real_2"]
    visits.run_night(55)

    assert visits.states == {f"real_{index}": "promoted" for index in range(3)} | {
        "copy_0": "redundant",
        "noise_0": "rejected_offline",
    }
    assert visits.decisions["copy_0"].evidence.redundant_with == "real_0"
    assert "real_0" in visits.decisions["copy_0"].reason
    [realized] = visits.ledger.get_realized_gains()
    assert (realized.is_running, realized.is_reversed, realized.row_count) == (False, False, 28 * 300)
    assert 0 < realized.gain_low < realized.gain and 0.1 < realized.relative_gain < 0.3


def test_a_later_candidate_starts_at_once_and_continues_after_a_promotion(visits):
    visits.list_candidates("real_0")
    visits.run_night(0)
    visits.list_candidates("real_0", "real_1", "copy_0")
    visits.run_night(11)
    assert visits.states["real_1"] == "testing" and visits.states["copy_0"] == "redundant"

    visits.run_night(14)

    [test] = visits.ledger.running_tests
    assert (visits.states["real_0"], test.number) == ("promoted", 2)
    assert test.baseline_version == visits.ledger.champion.version
    features = visits.ledger.get_model_version(test.challenger_version).features
    assert features == ["base_value", "real_0", "real_1"]
    visits.run_night(30)
    assert (visits.states["real_1"], visits.count_tests()) == ("promoted", 2)


def test_a_failure_reopens_the_copy_and_restarts_no_other_test(visits):
    visits.list_candidates("real_0", "real_1", "copy_0")
    visits.config["model"]["refit_every"] = "90d"
    visits.negate_column("real_0", first_live_day=1)
    visits.run_night(0)

    visits.run_night(16)
    assert visits.states == {"real_0": "rejected_online", "real_1": "promoted", "copy_0": "testing"}
    visits.run_night(17)

    assert (visits.states["real_0"], visits.count_tests()) == ("rejected_online", 3)


def test_a_reversed_gain_is_raised_and_a_rollback_ends_its_measurement(visits):
    visits.list_candidates("real_0")
    visits.config["model"]["refit_every"] = "90d"
    visits.negate_column("real_0", first_live_day=17)
    for day in (0, 16):
        visits.run_night(day)

    result = visits.run_night(34)

    decision, [realized] = visits.decisions["real_0"], visits.ledger.get_realized_gains()
    assert (decision.state, decision.reason_code) == ("promoted", "gain_reversed")
    assert realized.is_reversed and realized.gain_high < 0 and decision.reason in result.warnings
    assert visits.run_night(34).records == []
    assert roll_back(visits.home, "reversed").version == realized.previous_version
    visits.run_night(35)
    assert visits.states["real_0"] == "rejected_online"
    assert not visits.ledger.get_realized_gains()[0].is_running


def test_split_arms_share_a_control_from_which_a_later_arm_is_taken(tmp_path):
    visits = Visits(tmp_path, replace(SCENARIO, weights=(1.5, 1.4, 1.3), rows_per_day=600))
    visits.config["experiment"] = {"design": "split"}
    visits.list_candidates("real_0", "real_1")
    visits.run_night(0)
    visits.list_candidates("real_0", "real_1", "real_2")
    first_shares = visits.run_night(3).scores.model_version.value_counts(normalize=True).sort_index()
    tests = visits.ledger.running_tests

    later_shares = visits.run_night(6).scores.model_version.value_counts(normalize=True).sort_index()
    visits.run_night(40)

    np.testing.assert_allclose(first_shares, [1 / 3] * 3, atol=0.05)
    np.testing.assert_allclose(later_shares, [1 / 6, 1 / 3, 1 / 3, 1 / 6], atol=0.05)
    assert len({(test.salt, test.control_start) for test in tests}) == 1
    assert set(visits.states.values()) == {"promoted"}, visits.decisions
    assert [change.cause for change in visits.ledger.list_records(ChampionChange)].count("promotion") == 1


def test_a_split_test_without_a_stored_design_continues_beside_shadow_tests(visits):
    visits.config["experiment"] = {"design": "split"}
    visits.list_candidates("real_0")
    visits.run_night(0)
    [test] = visits.ledger.running_tests
    visits.ledger.append_records([replace(test, options={}, plan=None)])
    del visits.config["experiment"]
    visits.list_candidates("real_0", "real_1")

    visits.run_night(1)

    assert [(test.number, test.design) for test in visits.ledger.running_tests] == [
        (1, "split"),
        (2, "shadow"),
    ]
    assert set(visits.run_night(2).scores.arm) == {"champion", "challenger"}


def test_an_underpowered_candidate_waits_until_the_required_units_exist(tmp_path):
    visits = Visits(tmp_path, replace(SCENARIO, weights=(2.0,), rows_per_day=100))
    rows = pd.read_parquet(path := tmp_path / "visits.parquet")
    is_early = rows.seen_at < pd.Timestamp(START_DATE) + pd.Timedelta(days=SCENARIO.history_days)
    rows.assign(store=rows.unit.where(~is_early, rows.unit % 24)).to_parquet(path)
    visits.config["experiment"] = {"design": "split", "unit": "store"}
    visits.list_candidates("real_0")

    visits.run_night(0)
    decision = visits.decisions["real_0"]
    assert decision.state == "underpowered" and decision.evidence.requirement.unit_count > 24
    visits.run_night(1)
    assert visits.decisions["real_0"] == decision

    visits.run_night(20)
    assert visits.states["real_0"] == "testing"
