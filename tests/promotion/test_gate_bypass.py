"""Once there is a champion, the served model changes only through the gate or by a recorded override."""

import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.promotion.manual_actions import retry_candidate, roll_back
from featureproof.storage.records import CandidateDecision, ChampionChange
from featureproof.transforms.models.learners.boosting_params import DEFAULT_PARAMS
from tests.shop import HABIT, NOISE, get_date

ROWS = pd.DataFrame({"customer_id": range(50), "as_of": str(get_date(60))})


def run_until_promoted(shop, name, first=60):
    shop.config["model"]["refit_every"] = "28d"
    for day in (first, first + 7):
        shop.run_night(day)
    assert shop.get_states()[name] == "testing", (
        "rows that a later run catches up are scored too late to count"
    )
    for day in range(first + 8, first + 22):
        if shop.run_night(day) and shop.get_states()[name] == "promoted":
            return day
    raise AssertionError(shop.get_status())


@pytest.mark.parametrize(
    ("config_path", "value", "hint"),
    [
        (("features", "habit"), HABIT, "Move it to `candidates:`"),
        (("features", "region"), NOISE, "replaces: region"),
        (("tables", "customers", "where"), "region <> 'west'", "second table"),
        (("question", "label", "within"), "3d", "no candidate can test it"),
        (("selection",), [{"kind": "constant"}], "no candidate can test it"),
    ],
)
def test_an_edit_does_not_reach_the_served_model(shop, config_path, value, hint):
    shop.config["candidates"] = {}
    shop.run_night(60)
    before = shop.load_project().score(ROWS)
    section = shop.config
    for key in config_path[:-1]:
        section = section[key]
    section[config_path[-1]] = value
    shop.write_config()

    with pytest.raises(FeatureproofError, match=hint):
        shop.load_project().check()
    pd.testing.assert_frame_equal(shop.load_project().score(ROWS), before)
    result = shop.run_night(61)

    versions = [result.state.deployment.champion.record, result.champion.record]
    assert versions[0].fingerprint == versions[1].fingerprint
    assert any(hint in warning for warning in shop.get_status()["warnings"])


def test_a_champion_keeps_serving_a_feature_removed_from_the_project_file(shop):
    shop.config["candidates"] = {}
    shop.run_night(60)
    shop.config["features"] = {}
    del shop.config["tables"]["customers"]

    assert len(shop.run_night(61).scores) > 300
    assert shop.get_status()["champion"]["features"] == ["region"]
    assert "{drop: region}" in shop.get_status()["warnings"][0]


def test_an_override_needs_a_reason_is_recorded_and_can_be_rolled_back(shop):
    shop.config["candidates"] = {}
    shop.run_night(60)
    shop.config["features"]["habit"] = HABIT
    with pytest.raises(FeatureproofError, match="needs a reason"):
        shop.run_night(61, override=" ")

    result = shop.run_night(61, override="launch on Monday")

    champion = shop.get_status()["champion"]
    assert (champion["features"], champion["version"]) == (["region", "habit"], 2)
    assert "launch on Monday" in champion["reason"]
    assert set(result.scores.model_version) == {1}, "the old champion still scored this run"
    assert shop.run_night(61, override="launch on Monday").records == [], "running it again changes nothing"
    roll_back(shop.load_project().home, "too hasty")
    assert set(shop.load_project().score(ROWS).model_version) == {1}


def test_moving_a_promoted_entry_to_features_changes_nothing_and_rollback_undoes_it(shop):
    last = run_until_promoted(shop, "habit")
    champion = shop.get_status()["champion"]
    shop.config["features"]["habit"] = shop.config["candidates"].pop("habit")

    shop.run_night(last + 1)

    assert shop.load_project(last + 1).check() == []
    assert shop.get_status()["champion"] == champion
    assert shop.get_states()["habit"] == "promoted"

    shop.config["candidates"]["habit"] = shop.config["features"].pop("habit")
    roll_back(shop.load_project().home, "complaints")
    shop.run_night(last + 2)

    assert shop.get_status()["champion"]["features"] == ["region"]
    assert shop.get_states()["habit"] == "rejected_online"
    assert "complaints" in shop.get_status()["candidates"]["habit"]["reason"]


def test_a_winner_removed_by_an_override_must_win_again(shop):
    shop.config["candidates"] = {"habit": HABIT}
    last = run_until_promoted(shop, "habit")
    shop.config["candidates"] = {}
    shop.run_night(last + 1, override="the feed is down")
    shop.config["candidates"] = {"habit": HABIT}

    shop.run_night(last + 2)

    assert shop.get_states() == {"habit": "testing"}


def test_a_weaker_version_of_a_winner_is_never_tested(shop):
    shop.config["candidates"] = {"weaker": HABIT | {"over": ["3d"]}, "habit": HABIT}
    shop.run_night(60)
    assert shop.get_states() == {"weaker": "redundant", "habit": "testing"}

    run_until_promoted(shop, "habit")

    assert shop.get_states()["weaker"] in ("redundant", "rejected_offline")


def test_a_useless_feature_is_dropped_through_the_gate(shop):
    shop.config["features"] = {"habit": HABIT, "noise": NOISE}
    shop.config["candidates"] = {"simpler": {"drop": "noise", "tolerate": 0.02}, "blind": {"drop": "habit"}}

    run_until_promoted(shop, "simpler")

    assert shop.get_status()["champion"]["features"] == ["habit"]
    assert shop.get_states()["blind"] == "rejected_offline"
    assert shop.load_project().check() == []


def test_a_candidate_can_replace_a_feature(shop):
    shop.config["features"]["recent"] = HABIT | {"over": ["2d"]}
    shop.config["candidates"] = {"habit": HABIT | {"replaces": "recent"}}

    run_until_promoted(shop, "habit")

    assert shop.get_status()["champion"]["features"] == ["region", "habit"]


@pytest.mark.parametrize("edit", ["candidate", "experiment", "removal"])
def test_an_edit_in_mid_test_makes_it_invalid(shop, edit):
    shop.config["candidates"] = {"habit": HABIT}
    shop.run_night(60)
    if edit == "experiment":
        shop.config["experiment"]["alpha"] = 0.2
    else:
        shop.config["candidates"] = {"habit": HABIT | {"over": ["21d"]}} if edit == "candidate" else {}

    shop.run_night(61)

    last = shop.load_project().home.open_ledger().get_latest_decisions()["habit"]
    assert (last.state, shop.get_status()["test"]) == ("invalid", None)
    assert last.reason_code == "test_interrupted" and "in mid-test" in last.reason
    if edit != "removal":
        shop.run_night(62)
        candidate = shop.get_status()["candidates"]["habit"]
        assert (candidate["state"], candidate["attempt"]) == ("testing", 2)


def test_a_verdict_is_not_reevaluated_unless_it_is_retried(shop):
    shop.config["candidates"] = {"noise": NOISE}
    for day in (60, 61):
        shop.run_night(day)
    state_directory = shop.load_project().home
    assert [
        decision.run_date for decision in state_directory.open_ledger().list_records(CandidateDecision)
    ] == [str(get_date(60))]

    retry_candidate(state_directory, "noise", "more data")
    shop.run_night(62)

    candidate = shop.get_status()["candidates"]["noise"]
    assert (candidate["state"], candidate["attempt"], candidate["night"]) == (
        "rejected_offline",
        2,
        str(get_date(62)),
    )


def test_a_refit_that_is_clearly_worse_does_not_serve(shop, monkeypatch):
    shop.config |= {"features": {"habit": HABIT}, "candidates": {}}
    shop.run_night(60)
    monkeypatch.setitem(DEFAULT_PARAMS, "min_data_in_leaf", 1_000_000)  # as an upgrade might

    shop.run_night(63)

    assert shop.get_status()["champion"]["version"] == 1
    assert "does not replace version 1" in shop.get_status()["warnings"][-1]


def test_both_arms_are_refitted_together_on_the_same_rows(shop):
    shop.run_night(60)
    shop.run_night(61)

    deployment = shop.run_night(61).state.deployment
    champion, challenger = deployment.champion, deployment.variants[0].challenger
    assert champion.record.run_date == challenger.record.run_date == str(get_date(61))
    assert champion.model.metadata.row_count == challenger.model.metadata.row_count
    assert challenger.record.features == [*champion.record.features, "habit"]


def test_a_static_date_after_as_of_is_suspected_without_predictive_power(shop):
    days = shop.customers.customer_id % 100
    shop.customers["left_at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    shop.customers["born_at"] = pd.Timestamp("1990-01-01") + pd.to_timedelta(days, "D")
    shop.config["candidates"] = {
        name: {"kind": "elapsed", "of": f"customers.{name}_at"} for name in ("left", "born")
    }
    shop.run_night(40)
    assert shop.get_states() == {"left": "suspected_leak", "born": "rejected_offline"}
    assert "customers.left_at lie after as_of" in shop.get_status()["candidates"]["left"]["reason"]


def test_a_leak_among_the_features_fails_the_first_run_until_it_is_reviewed(shop):
    shop.config["candidates"] = {}
    shop.config["tables"]["peek"] = shop.config["tables"]["orders"] | {
        "columns": {"earlier": "ordered_at - INTERVAL 2 DAY"},
        "happened_at": "earlier",
    }
    shop.config["features"]["peek"] = {"kind": "window", "of": "peek", "stats": "count", "over": "2d"}
    with pytest.raises(FeatureproofError, match=r"Suspected leak in features\.peek"):
        shop.run_night(60)
    assert shop.load_project().home.open_ledger().list_records(ChampionChange) == []

    shop.config["features"]["peek"]["reviewed"] = "orders are booked two days ahead"
    shop.run_night(60)

    assert shop.get_status()["champion"]["features"] == ["region", "peek"]
