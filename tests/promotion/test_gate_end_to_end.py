"""Live runs over files that change as a warehouse's would, up to each candidate's verdict."""

import numpy as np
import pandas as pd
import pytest

from featureproof.storage.records import ChampionChange
from tests.shop import HABIT, NOISE, RATING, get_date


def run_until_decided(shop, name, first, last, after_each=lambda result: None, dagster=False):
    for day in range(first, last):
        after_each(shop.run_night(day, dagster=dagster))
        if shop.get_states()[name] not in ("testing", "queued"):
            return day
    raise AssertionError(shop.get_status())


def test_a_valid_feature_is_promoted_noise_is_rejected_and_a_backfilled_column_is_caught(shop):
    shop.config["candidates"] = {"habit": HABIT, "noise": NOISE, "rating": RATING}
    shop.run_night(60)
    assert shop.get_states() == {"habit": "testing", "noise": "rejected_offline", "rating": "underpowered"}
    assert shop.get_status()["candidates"]["rating"]["ablation"]["gain"] > 0

    last = run_until_decided(shop, "habit", 61, 75, dagster=True)

    status = shop.get_status()
    assert shop.get_states() == {"habit": "promoted", "noise": "rejected_offline", "rating": "suspected_leak"}
    assert "orders.rating was filled in or changed" in status["candidates"]["rating"]["reason"]
    assert status["champion"]["features"] == ["region", "habit"]
    assert last >= 60 + 4 + 2, "four days of rows, and two more for their labels to settle"
    changes = shop.load_project().home.open_ledger().list_records(ChampionChange)
    assert [change.cause for change in changes if change.cause != "refit"] == ["first", "promotion"]


def test_a_backfilled_column_that_reaches_its_live_test_is_never_promoted(shop):
    shop.config["candidates"] = {"rating": RATING}
    del shop.config["experiment"]["max_duration"]  # its gain varies over time, so it needs a long test
    shop.run_night(60)
    assert shop.get_states() == {"rating": "testing"}

    shop.run_night(61)

    candidate = shop.get_status()["candidates"]["rating"]
    assert candidate["state"] == "suspected_leak"
    assert "after the declared time" in candidate["reason"]
    assert shop.get_status()["test"] is None


@pytest.mark.parametrize(("ticket_rate_increase", "verdict"), [(0.8, "rejected_online"), (0.0, "promoted")])
def test_a_guardrail_decides_the_verdict_on_a_feature_that_improves_the_loss(
    shop, ticket_rate_increase, verdict
):
    guardrail = {"of": "tickets", "stat": "count", "within": "2d", "better": "lower", "tolerate": 0.3}
    shop.config["tables"]["tickets"] = {"path": "tickets.csv", "happened_at": "opened_at", "delay": "0s"}
    shop.config["candidates"] = {"habit": HABIT}
    shop.config["model"]["refit_every"] = "28d"
    shop.config["experiment"] = {
        "min_duration": "4d",
        "max_duration": "10d",
        "guardrails": {"tickets": guardrail},
    }
    generator = np.random.default_rng(1)
    tickets = [pd.DataFrame({"customer_id": [0], "opened_at": [pd.Timestamp(get_date(59))]})]

    def simulate_outcomes(result):
        scores = result.scores
        if len(scores):
            counts = generator.poisson(1 + ticket_rate_increase * (scores.arm == "challenger"))
            opened = pd.Timestamp(result.context.run_date) + pd.Timedelta(hours=12)
            tickets.append(
                pd.DataFrame({"customer_id": scores.customer_id.repeat(counts), "opened_at": opened})
            )
        pd.concat(tickets).to_csv(shop.directory / "tickets.csv", index=False)

    pd.concat(tickets).to_csv(shop.directory / "tickets.csv", index=False)
    run_until_decided(shop, "habit", 60, 76, simulate_outcomes)

    candidate = shop.get_status()["candidates"]["habit"]
    assert candidate["ablation"]["gain"] > 0.05
    assert candidate["state"] == verdict
    assert ("tickets" in candidate["reason"]) or verdict == "promoted"


def test_a_business_outcome_decides_a_split_test(shop):
    shop.config["tables"]["upsells"] = {"path": "upsells.csv", "happened_at": "sold_at", "delay": "0s"}
    shop.config["candidates"] = {"habit": HABIT}
    shop.config["model"]["refit_every"] = "28d"
    metric = {"of": "upsells.amount", "stat": "sum", "within": "1d", "better": "higher", "cap": "p99"}
    shop.config["experiment"] = {"min_duration": "4d", "max_duration": "6d", "metric": metric}
    generator = np.random.default_rng(2)
    sales = [pd.DataFrame({"customer_id": [0], "sold_at": [pd.Timestamp(get_date(59))], "amount": [1.0]})]

    def simulate_outcomes(result):
        if len(scores := result.scores):
            amount = generator.normal(10, 2, len(scores)) + 3 * (scores.arm == "challenger")
            sold = pd.Timestamp(result.context.run_date) + pd.Timedelta(hours=12)
            sales.append(pd.DataFrame({"customer_id": scores.customer_id, "sold_at": sold, "amount": amount}))
        pd.concat(sales).to_csv(shop.directory / "upsells.csv", index=False)

    pd.concat(sales).to_csv(shop.directory / "upsells.csv", index=False)
    run_until_decided(shop, "habit", 60, 72, simulate_outcomes)

    candidate = shop.get_status()["candidates"]["habit"]
    assert candidate["state"] == "promoted"
    assert candidate["test"]["lift"] == pytest.approx(3, abs=0.6)
    assert candidate["test"]["rows"] == candidate["test"]["units"], "an outcome counts once per unit"


def test_a_leak_cannot_win_on_the_earlier_runs_of_a_replay(shop):
    shop.config["candidates"] = {"rating": RATING}
    shop.write_files(60)
    shop.replay_nights(60, 60)
    shop.write_files(80)

    shop.replay_nights(70, 80, step_days=10)

    assert shop.get_states() == {"rating": "suspected_leak"}


def test_correcting_a_declaration_reopens_the_verdict(shop):
    totals = shop.orders.groupby("customer_id", as_index=False).agg(total=("amount", "sum"))
    totals.to_csv(shop.directory / "totals.csv", index=False)
    shop.config["tables"]["totals"] = {"path": "totals.csv", "key": "customer_id", "static": True}
    shop.config["candidates"] = {
        "habit": HABIT | {"over": "all"},
        "total": {"kind": "lookup", "of": "totals.total"},
    }
    shop.run_night(60)
    totals.assign(total=totals.total + 1).to_csv(shop.directory / "totals.csv", index=False)
    shop.run_night(61)
    assert "totals is declared static, but" in shop.get_status()["candidates"]["total"]["reason"]

    shop.config["tables"]["totals"] |= {"static": False, "overwritten": True}
    shop.run_night(62)

    candidate = shop.get_status()["candidates"]["total"]
    assert (
        candidate["state"] == "rejected_offline" and "older than the history of totals" in candidate["reason"]
    )
