"""Evidence selection for a live test, and its timeouts."""

import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.experiments.evidence.matching import match_rows
from featureproof.registry.project_state import ProjectState
from featureproof.storage.prediction_log import REQUESTED, PredictionLog
from tests.shop import HABIT, get_timestamp


@pytest.fixture
def order_shop(shop):
    """A shop whose prediction rows are its orders, with a label column that `habit` predicts."""
    order_counts = shop.orders.groupby("customer_id").order_id.transform("size")
    shop.orders["is_frequent"] = (
        order_counts + np.random.default_rng(0).normal(0, 30, len(shop.orders))
    ) > 45
    shop.config["question"]["rows"] = {"table": "orders", "as_of": "ordered_at"}
    shop.config["question"]["label"] = {"column": "is_frequent", "delay": "1d"}
    shop.config["features"] = {"amount": {"kind": "column", "of": "row.amount"}}
    shop.config["candidates"] = {"habit": HABIT}
    shop.config["model"]["refit_every"] = "365d"
    shop.config["experiment"]["alpha"] = 0.2  # at 0.05, eight days of 400 customers are underpowered
    return shop


def request_scores(shop, day, offset):
    """Score the orders of the day before `night` without their key, with `as_of` moved by `offset`."""
    end = pd.Timestamp(get_timestamp(day, hour=1), unit="us")
    orders = shop.orders[shop.orders.ordered_at.between(end - pd.Timedelta("22h"), end)]
    rows = orders[["customer_id", "amount"]].assign(as_of=orders.ordered_at + pd.Timedelta(offset))
    shop.load_project(day, hour=1).score(rows)
    return len(rows)


def get_warnings(shop):
    return "\n".join(shop.get_status()["warnings"])


def test_matching_equals_a_brute_force_search(order_shop):
    order_shop.write_config()
    definition, random = ProjectState.read(order_shop.path).plan.merged_definition, np.random.default_rng(0)

    def simulate_rows(count):
        as_of = pd.to_datetime(random.integers(100, size=count) * 20, unit="s", utc=True)
        return pd.DataFrame({"customer_id": 2**60 + random.integers(5, size=count), "as_of": as_of})

    table_rows = simulate_rows(80).assign(order_id=range(80))
    requests = simulate_rows(300).assign(**{REQUESTED: True})
    expected = []
    for request in requests.itertuples():
        distance = (table_rows.as_of - request.as_of).abs()[table_rows.customer_id == request.customer_id]
        matches = list(distance.index[distance == "0s"]) or list(distance.index[distance <= "60s"])
        expected.append(matches[0] if len(matches) == 1 else -1)

    assert match_rows(definition, requests, table_rows).tolist() == expected
    assert match_rows(definition, table_rows.assign(order_id=-5), table_rows).max() == -1


def test_requests_supersede_pipeline_scores_and_unmatched_requests_are_reported(order_shop):
    order_shop.run_night(60)
    matched_count = request_scores(order_shop, 61, "50ms")
    order_shop.run_night(61)
    unmatched_count = request_scores(order_shop, 62, "-5min")
    order_shop.run_night(62)

    order_shop.run_night(65)

    result = order_shop.get_status()["test"]["result"]
    assert result["rows"] == pytest.approx(matched_count, abs=2)
    assert result["log"]["unmatched"] == pytest.approx(unmatched_count, abs=2)
    assert "requests match no row of orders" in get_warnings(order_shop)
    assert "Send order_id" in get_warnings(order_shop)


def test_a_few_requests_without_a_row_column_supersede_pipeline_scores(order_shop):
    order_shop.run_night(60)
    start = pd.Timestamp(get_timestamp(60, hour=3), unit="us")
    orders = order_shop.orders[order_shop.orders.ordered_at > start].head(3)
    requests = orders[["order_id", "customer_id", "ordered_at"]].assign(amount=np.nan)
    order_shop.load_project(60, hour=12).score(requests)

    order_shop.run_night(61)

    counts = order_shop.get_status()["test"]["result"]["log"]
    assert counts["superseded"] == counts["logged"] - 3 > 60


def test_live_test_without_matching_requests_is_inconclusive(order_shop):
    order_shop.run_night(60)
    request_scores(order_shop, 61, "-10min")
    order_shop.run_night(61)

    order_shop.run_night(70)

    candidate = order_shop.get_status()["candidates"]["habit"]
    assert candidate["state"] == "inconclusive" and "Send order_id" in candidate["reason"]


def test_live_test_without_evidence_warns_and_times_out(order_shop):
    order_shop.config["experiment"]["score_within"] = "1s"
    order_shop.run_night(60)
    order_shop.run_night(61)
    assert "raise `experiment.score_within`" in get_warnings(order_shop)
    assert "the test ends on 2024-03-09" in get_warnings(order_shop)

    order_shop.run_night(68)

    candidate = order_shop.get_status()["candidates"]["habit"]
    assert candidate["state"] == "inconclusive" and "`experiment.score_within`" in candidate["reason"]


def test_live_test_with_unsettled_labels_warns_and_times_out(shop):
    shop.config["candidates"] = {"habit": HABIT}
    shop.config["model"]["refit_every"] = "365d"
    shop.run_night(60)
    shop.run_night(61)
    shop.run_night(68, write=False)
    assert "are overdue. Check that these tables still receive rows: orders" in get_warnings(shop)
    assert shop.get_states() == {"habit": "testing"}

    shop.run_night(100, write=False)

    assert shop.get_states() == {"habit": "inconclusive"}


def test_logged_request_that_a_new_feature_cannot_compute_does_not_fail_the_run(order_shop):
    order_shop.orders["sku"] = "A-" + order_shop.orders.amount.astype(int).astype(str)
    order_shop.config["features"] = {"prefix": {"kind": "expression", "of": "left(row.sku, 1)"}}
    order_shop.config["candidates"] = {}
    order_shop.run_night(60)
    as_of = pd.Timestamp(get_timestamp(60, hour=12), unit="us")
    order_shop.load_project(60).score(
        pd.DataFrame({"customer_id": ["guest"], "sku": "A-test", "as_of": as_of})
    )
    order_shop.config["features"]["number"] = {
        "kind": "expression",
        "of": "CAST(substr(row.sku, 3) AS INTEGER)",
    }
    order_shop.run_night(61, override="new feature")
    order_shop.run_night(62)

    result = order_shop.run_night(63)

    assert result.skew["number"]["share"] == result.skew["prefix"]["share"] == 0
    assert not [warning for warning in result.warnings if "skew check" in warning]


def test_an_error_in_the_skew_or_drift_check_is_a_warning(shop, monkeypatch):
    shop.config["candidates"] = {}
    shop.run_night(30)
    monkeypatch.setattr(PredictionLog, "sample_values", lambda *arguments: 1 / 0)
    monkeypatch.setattr("featureproof.pipeline.steps.scores.compute_drift", lambda *arguments: 1 / 0)

    shop.run_night(31)

    assert "The skew check was skipped: division by zero" in get_warnings(shop)
    assert "The drift check was skipped: division by zero" in get_warnings(shop)


def test_failed_run_prunes_the_prediction_log(shop):
    shop.config["candidates"] = {}
    shop.run_night(30)
    shop.run_night(31)
    log = PredictionLog(shop.load_project().home.prediction_log_path)
    assert len(log.sample_values(get_timestamp(70), 10)) == 10
    shop.orders = shop.orders[:0]

    with pytest.raises(FeatureproofError):
        shop.run_night(70)

    assert log.sample_values(get_timestamp(70), 10).empty
