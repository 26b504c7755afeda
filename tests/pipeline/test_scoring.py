"""The rows that a run scores, the rows that count as evidence, and the drift and skew checks."""

import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.storage.prediction_log import PredictionLog
from tests.shop import HABIT, RATING, get_date


def test_a_run_scores_with_the_deployed_models_and_matches_the_api(shop):
    shop.config["features"]["rate"] = {
        "kind": "target_encode",
        "of": "customers.region",
        "method": "out_of_fold",
    }
    shop.config["experiment"] = {"design": "split"}
    shop.run_night(60)
    shop.write_files(61)
    rows = pd.DataFrame({"customer_id": range(400), "as_of": str(get_date(61))})
    api_scores = shop.load_project(61, hour=1).score(rows).set_index("customer_id")

    result = shop.run_night(61)

    scores = pd.read_parquet(shop.load_project().home.get_scores_path(str(get_date(61)))).set_index(
        "customer_id"
    )
    assert set(scores.model_version) == {1, 2} and result.champion.record.version == 3
    columns = ["score", "arm", "model_version"]
    pd.testing.assert_frame_equal(scores[columns], api_scores.loc[scores.index, columns])
    assert 0.4 < (scores.arm == "challenger").mean() < 0.6


def test_a_run_scores_the_rows_of_missed_run_dates(shop):
    shop.run_night(60)

    scores = shop.run_night(63).scores

    assert sorted(set(scores.as_of.dt.date)) == [get_date(61), get_date(62), get_date(63)]
    assert not scores.duplicated(["customer_id", "as_of"]).any()


def test_rows_served_twice_or_too_late_add_no_evidence(shop):
    shop.config["model"]["refit_every"] = "28d"
    shop.run_night(60)
    scored_count = len(shop.run_night(61).scores)
    scored_rows = shop.run_night(61).scores[["customer_id", "as_of"]]
    shop.load_project(61).score(scored_rows)
    shop.load_project(63).score(scored_rows.assign(as_of=scored_rows.as_of + pd.Timedelta(hours=6)))

    shop.run_night(64)

    assert shop.get_status()["test"]["result"]["rows"] == scored_count


def test_scoring_needs_a_champion(shop):
    with pytest.raises(FeatureproofError, match="no champion"):
        shop.load_project().score(pd.DataFrame({"customer_id": [1], "as_of": ["2024-03-01"]}))


def test_an_unknown_entity_and_no_rows_are_scored(shop):
    shop.run_night(60)
    rows = pd.DataFrame({"customer_id": ["nobody", None, "7"], "as_of": "2024-03-01"})

    assert shop.load_project().score(rows).score.between(0, 1).all()
    assert list(shop.load_project().score(rows[:0])) == [
        "customer_id",
        "as_of",
        "score",
        "arm",
        "model_version",
    ]


def test_a_replay_logs_no_evidence_from_score_and_never_mixes_with_live_runs(shop):
    shop.replay_nights(60, 60)
    home = shop.load_project().home

    scored = shop.load_project().score(pd.DataFrame({"customer_id": [1], "as_of": [str(get_date(61))]}))

    assert len(scored) == 1 and PredictionLog(home.prediction_log_path).read_scores(1).empty
    assert shop.get_status()["mode"] == "replay"
    process = shop.run_cli("run")
    assert process.returncode == 2 and "is a replay home" in process.stderr


def test_skew_is_the_share_of_served_values_that_the_tables_no_longer_give(shop):
    shop.config |= {"features": {"habit": HABIT, "rating": RATING}, "candidates": {}}
    shop.config["model"]["refit_every"] = "28d"
    shop.run_night(60)
    shop.run_night(61)

    skew = shop.run_night(67).skew

    customer_count = shop.orders[shop.orders.ordered_at.dt.date == get_date(60)].customer_id.nunique()
    assert skew["habit"]["share"] == 0
    assert skew["rating"]["share"] == pytest.approx(customer_count / skew["rating"]["rows"])
    assert any("Served values differ" in warning for warning in shop.get_status()["warnings"])


def test_drift_warns_when_a_column_changes_its_unit(shop):
    spend = {"kind": "window", "of": "orders.amount", "stats": "max", "over": "7d"}
    shop.config |= {
        "features": {"spend": spend, "today": {"kind": "date_parts", "of": "as_of"}},
        "candidates": {},
    }
    shop.orders["amount"] *= np.where(shop.orders.ordered_at.dt.date > get_date(62), 100, 1)
    shop.run_night(60)
    shop.run_night(61)
    assert shop.get_status()["warnings"] == []

    shop.run_night(70)

    assert (
        "drifted" in shop.get_status()["warnings"][0] and "spend_max_7d" in shop.get_status()["warnings"][0]
    )


def test_a_table_of_assignments_replaces_hash_assignment(shop):
    arms = pd.DataFrame({"customer_id": range(400), "arm": np.tile(["old", "new"], 200)})
    arms.to_csv(shop.directory / "arms.csv", index=False)
    shop.config["tables"]["arms"] = {"path": "arms.csv", "key": "customer_id", "static": True}
    shop.config["experiment"] = {"assignments": {"table": "arms", "arm": "arm", "control": "old"}}
    shop.run_night(60)

    scores = shop.run_night(61).scores

    assert ((scores.arm == "challenger") == (scores.customer_id % 2 == 1)).all()
    assert shop.load_project(61).score(scores[["customer_id", "as_of"]]).arm.equals(scores.arm)
    shop.run_night(64)
    assert shop.get_status()["test"]["result"]["rows"] == len(scores)


def test_the_nulls_of_the_first_training_rows_are_not_drift(shop):
    rate = {"kind": "target_encode", "of": "row.customer_id"}
    shop.config |= {"features": {"rate": rate}, "candidates": {}}
    shop.config["question"]["label"]["within"] = "14d"
    shop.run_night(100)

    assert shop.run_night(101).drift["rate"] < 0.25
