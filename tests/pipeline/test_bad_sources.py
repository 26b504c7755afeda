"""Faulty sources. Each case ends in the right result, or in a clear error with nothing lost."""

import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.pipeline.run import run_pipeline
from featureproof.promotion.manual_actions import archive_table_history
from featureproof.storage.records import RunCompleted
from tests.pipeline.findings import list_findings
from tests.shop import HABIT, get_date, get_timestamp

SPEND = {"kind": "window", "of": "orders.amount", "stats": "last", "over": "7d"}


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:5000])


def rewrite_with(transform):
    return lambda path: transform(pd.read_parquet(path)).to_parquet(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate_file, "orders.parquet"),
        (lambda path: path.unlink(), "there is no file"),
        (rewrite_with(lambda orders: orders[:0]), "orders has no rows"),
        (rewrite_with(lambda orders: orders[:1000]), "If it is being written"),
        (rewrite_with(lambda orders: orders.drop(columns="amount")), 'no column "amount"'),
        (
            rewrite_with(lambda orders: orders.assign(amount="EUR " + orders.amount.astype(str))),
            "held numbers",
        ),
        (
            rewrite_with(lambda orders: orders.assign(order_id=orders.order_id.where(orders.index > 0))),
            "order_id",
        ),
    ],
)
def test_a_damaged_source_fails_the_run_and_leaves_the_history_unchanged(shop, damage, message):
    shop.config |= {"features": {"habit": HABIT, "spend": SPEND}, "candidates": {}}
    shop.run_night(60)
    home = shop.load_project().home
    history = home.get_history_path("orders").read_bytes()
    shop.write_files(61)
    damage(shop.directory / "orders.parquet")

    with pytest.raises(FeatureproofError, match=message):
        shop.run_night(61, write=False)

    assert home.get_history_path("orders").read_bytes() == history
    assert list_findings(shop, 61) == []
    assert shop.get_status()["night"] == str(get_date(61))


def test_a_label_with_one_class_fails_the_run(shop):
    shop.config["question"]["label"] |= {"where": "amount < 0"}
    with pytest.raises(FeatureproofError, match="nothing to learn"):
        shop.run_night(60)


def test_too_little_history_fails_the_run_and_then_defers_the_candidates(shop):
    with pytest.raises(FeatureproofError, match="No label has settled yet"):
        shop.run_night(15)

    shop.run_night(18)
    assert shop.get_status()["champion"]["version"] == 1
    assert "Waiting for more history" in shop.get_status()["candidates"]["habit"]["reason"]

    shop.run_night(40)
    assert shop.get_states() == {"habit": "testing", "noise": "rejected_offline"}


def test_a_daylight_saving_transition_neither_skips_nor_repeats_a_row(shop):
    """New York has no 02:30 on 10 March 2024, which is day 69."""
    shop.config |= {"timezone": "America/New_York", "schedule": "30 2 * * *", "candidates": {}}
    shop.config["tables"]["orders"]["timezone"] = "UTC"
    shop.config["question"]["rows"] |= {"every": "6h", "since": str(get_date(60))}
    shop.write_files()
    scored = []

    for day in range(67, 72):
        result = run_pipeline(shop.path, clock=lambda day=day: get_timestamp(day, hour=8))
        assert result.records[-1].run_date == str(get_date(day))
        assert result.champion.record.run_date == str(get_date(day)), "a 23-hour day counts for refit_every"
        scored += [result.scores] if day > 67 else []

    timestamps = pd.concat(scored).query("customer_id == 0").as_of
    assert set(timestamps.diff().dropna()) == {pd.Timedelta(hours=6)}


def test_rerunning_a_completed_run_changes_nothing(shop):
    shop.run_night(60)
    shop.run_night(61)
    home = shop.load_project().home
    paths = [
        home.path / "ledger.db",
        home.prediction_log_path,
        home.get_scores_path(str(get_date(61))),
        *home.models_directory.iterdir(),
    ]
    before = [path.read_bytes() for path in paths]

    assert shop.run_night(61).records == []

    assert [path.read_bytes() for path in paths] == before
    assert len(home.open_ledger().list_records(RunCompleted)) == 2


def test_a_backfill_counts_as_always_known_once_the_history_is_archived(shop):
    shop.config["candidates"] = {}
    everything, shop.orders = shop.orders, shop.orders[shop.orders.index % 2 == 0]
    shop.run_night(60)
    shop.orders = everything
    assert list_findings(shop, 61)

    archived_path = archive_table_history(shop.load_project().home, "orders")

    assert list_findings(shop, 62) == [] and archived_path.exists()
