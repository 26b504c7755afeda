"""Each kind of row, label and metric goes through the gate."""

import numpy as np
import pandas as pd
import pytest

from tests.shop import HABIT, get_date


def run_until_promoted(shop, name, first_day=60):
    shop.config["model"]["refit_every"] = "28d"
    for day in range(first_day, first_day + 16):
        shop.run_night(day)
        if shop.get_states()[name] != "testing":
            break
    assert shop.get_states()[name] == "promoted", shop.get_status()["candidates"][name]["reason"]
    return shop.get_status()


@pytest.mark.parametrize("metric", ["rmse", "mae", "auc"])
def test_a_candidate_is_promoted_under_each_metric(shop, metric):
    numeric_label = {"of": "orders.amount", "stat": "sum", "within": "4d"}
    shop.config["question"] |= {"metric": metric} | ({} if metric == "auc" else {"label": numeric_label})

    status = run_until_promoted(shop, "habit")

    assert metric in status["champion"]["metrics"]
    assert shop.get_states()["noise"] == "rejected_offline"


def test_after_each_rows_with_a_linear_model_promote_a_candidate(shop):
    shop.config["question"]["rows"] = {"table": "orders", "after_each": "1d"}
    shop.config |= {"model": {"kind": "linear"}, "candidates": {"habit": HABIT}}
    del shop.config["experiment"]["max_duration"]  # these few rows need a longer test

    assert run_until_promoted(shop, "habit")["champion"]["features"] == ["region", "habit"]


def test_table_rows_with_a_label_column_promote_a_candidate(shop):
    """Whether an order is disputed is known a day or two after it, and depends on its amount."""
    random, orders = np.random.default_rng(0), shop.orders
    disputed = (random.random(len(orders)) < orders.amount / 150).astype(float)
    decided = orders.ordered_at + pd.to_timedelta(random.integers(25, 48, len(orders)), "h")
    shop.orders = orders.assign(disputed=disputed, decided_at=decided)
    shop.config["question"] |= {
        "rows": {"table": "orders", "as_of": "ordered_at"},
        "label": {"column": "disputed", "known_at": "decided_at"},
    }
    shop.config["candidates"] = {"amount": {"kind": "column", "of": "row.amount"}}
    shop.config["experiment"]["max_duration"] = "12d"

    run_until_promoted(shop, "amount")

    rows = pd.DataFrame({"customer_id": 1, "ordered_at": str(get_date(80)), "amount": [5, 140]})
    small_order_score, large_order_score = shop.load_project().score(rows).score
    assert small_order_score < 0.2 and large_order_score > 0.5
    assert "order_id" in pd.read_parquet(shop.load_project().home.get_scores_path(str(get_date(61))))


@pytest.mark.parametrize("label", ["late", "minutes_late"])
def test_two_row_columns_that_leak_the_label_only_jointly_are_suspected(shop, label):
    random, orders = np.random.default_rng(0), shop.orders
    slot = random.integers(0, 2, len(orders))
    late = random.integers(0, 2, len(orders))
    shop.orders = orders.assign(slot=slot, arrived=slot ^ late, late=late, minutes_late=30.0 * late)
    shop.config["question"] |= {
        "rows": {"table": "orders", "as_of": "ordered_at"},
        "label": {"column": label, "delay": "1d"},
    }
    shop.config["features"] = {"slot": {"kind": "column", "of": "row.slot"}}
    shop.config["candidates"] = {"arrived": {"kind": "column", "of": "row.arrived"}}

    shop.run_night(60)

    candidate = shop.get_status()["candidates"]["arrived"]
    assert candidate["state"] == "suspected_leak" and "with the other features" in candidate["reason"]

    shop.config["candidates"]["arrived"]["reviewed"] = "the courier reports it first"
    shop.run_night(61)

    assert shop.get_states() == {"arrived": "testing"}
