"""Hot reloading after changes to the tables, the project file and the champion."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from featureproof.promotion.manual_actions import roll_back
from featureproof.transforms.core.durations import SECOND
from featureproof.transforms.core.errors import FeatureproofError
from tests.shop import HABIT, get_date, get_timestamp

ROWS = [{"customer_id": customer_id} for customer_id in range(40)]


def request_scores(server):
    return [row["score"] for row in server.score(ROWS)["rows"]]


def test_changed_files_are_reloaded_only_once_stable(trained_shop, start_server):
    server = start_server(trained_shop)
    initial_scorer, server.now = server.reloader.loaded, get_timestamp(70)
    before = request_scores(server)
    server.poll()
    assert server.reloader.loaded is initial_scorer

    trained_shop.write_files(70)
    server.poll(1)
    assert server.reloader.loaded is initial_scorer
    server.poll(1)

    expected = trained_shop.load_project(70).score(
        pd.DataFrame(ROWS).assign(as_of=pd.Timestamp(server.now, unit="us"))
    )
    assert before != request_scores(server) == expected.score.tolist()


def test_unstable_files_are_reloaded_after_the_timeout(trained_shop, start_server):
    server = start_server(trained_shop)
    initial_scorer = server.reloader.loaded
    for _ in range(3):
        assert server.reloader.loaded is initial_scorer
        server.now += 25 * SECOND
        trained_shop.write_files(60)
        server.poll(1)
    assert server.reloader.loaded is not initial_scorer


def test_a_new_champion_and_a_rollback_are_served_without_a_restart(trained_shop, start_server):
    server = start_server(trained_shop)
    assert server.poll()["champion"] == 1

    version = trained_shop.run_night(61).champion.record.version
    server.now = get_timestamp(61, 12)
    assert server.poll()["champion"] == version > 2
    assert version in {row["model_version"] for row in server.score(ROWS)["rows"]}

    roll_back(trained_shop.load_project().home, "a test")
    assert (server.poll()["challenger"], server.score(ROWS[0])["model_version"]) == (None, 1)


@pytest.mark.parametrize("name", ["orders.parquet", "featureproof.yaml"])
def test_truncated_or_missing_file_keeps_the_last_valid_state(trained_shop, start_server, name):
    server, path = start_server(trained_shop), trained_shop.directory / name
    before, content = request_scores(server), path.read_bytes()

    for corrupt in (lambda: path.write_bytes(content[: len(content) // 2]), path.unlink):
        corrupt()
        health = server.poll(3)
        assert health["status"] == "stale" and name in health["problem"]
        assert request_scores(server) == before

    path.write_bytes(content)
    assert server.poll()["status"] == "ok"


def test_table_that_lost_rows_is_rejected_unless_may_shrink_is_set(trained_shop, start_server):
    server = start_server(trained_shop)
    before = request_scores(server)

    trained_shop.orders = trained_shop.orders[trained_shop.orders.customer_id % 4 > 0]
    trained_shop.write_files(60)
    assert "when last read" in server.poll()["problem"] and request_scores(server) == before

    trained_shop.config["tables"]["orders"]["may_shrink"] = True
    trained_shop.write_config()
    assert server.poll(3)["status"] == "ok" and request_scores(server) != before


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda orders: orders.assign(amount=-orders.amount), "is below 0"),
        (lambda orders: orders[: len(orders) // 3], "when last read"),
        (lambda orders: orders[:0], "has no rows"),
    ],
)
def test_invalid_data_is_not_served_even_after_a_restart(
    trained_shop, start_server, caplog, corrupt, message
):
    trained_shop.config["tables"]["orders"]["checks"] = {"amount": {"min": 0}}
    trained_shop.write_config()
    running, path = start_server(trained_shop), trained_shop.directory / "orders.parquet"
    running.now = get_timestamp(70)
    before, rows = (
        request_scores(running),
        pd.DataFrame(ROWS).assign(as_of=pd.Timestamp(get_timestamp(70), unit="us")),
    )

    trained_shop.write_files(70)
    corrupt(pd.read_parquet(path)).to_parquet(path)

    assert trained_shop.load_project(70).score(rows).score.tolist() == before and message in caplog.text
    restarted = start_server(trained_shop)
    restarted.now = get_timestamp(70)
    for server in (running, restarted):
        assert message in server.poll()["problem"] and request_scores(server) == before
    trained_shop.write_files(70)
    for server in (running, restarted):
        assert server.poll()["status"] == "ok" and request_scores(server) != before


def test_a_rollback_is_served_although_a_table_fails_its_checks(trained_shop, start_server):
    trained_shop.run_night(61)
    server = start_server(trained_shop)
    server.now = get_timestamp(61, 12)
    trained_shop.write_files(20)
    assert server.poll()["status"] == "stale"

    roll_back(trained_shop.load_project().home, "a test")

    assert (server.poll()["champion"], server.poll()["status"]) == (1, "stale")


def test_sql_table_is_reloaded_after_the_refresh_interval(shop, start_server, monkeypatch):
    def write_orders(day):
        with closing(sqlite3.connect(shop.directory / "shop.db")) as connection:
            orders = shop.orders[shop.orders.ordered_at < pd.Timestamp(get_date(day))]
            orders.to_sql("orders", connection, if_exists="replace", index=False)

    write_orders(60)
    monkeypatch.setenv("SHOP", f"sqlite:///{shop.directory / 'shop.db'}")
    del shop.config["tables"]["orders"]["path"]
    shop.config["tables"]["orders"] |= {"sql": "SELECT * FROM orders", "connection_env": "SHOP"}
    shop.config |= {"features": {"habit": HABIT}, "candidates": {}}
    shop.run_night(60)
    server = start_server(shop)
    initial_scorer = server.reloader.loaded
    write_orders(70)
    assert server.poll()["status"] == "ok" and server.reloader.loaded is initial_scorer

    server.now = get_timestamp(70)
    before = request_scores(server)
    assert server.poll()["status"] == "ok"
    assert request_scores(server) != before


def test_missing_table_of_a_new_candidate_does_not_affect_scoring(trained_shop):
    trained_shop.config["tables"]["later"] = {"path": "later.parquet", "key": "customer_id", "static": True}
    trained_shop.config["candidates"]["tier"] = {"kind": "lookup", "of": "later.tier"}
    trained_shop.write_config()

    assert len(
        trained_shop.load_project(60).score(pd.DataFrame(ROWS).assign(as_of=str(get_date(60))))
    ) == len(ROWS)


def test_server_does_not_start_without_a_champion(shop, start_server):
    with pytest.raises(FeatureproofError, match="no champion"):
        start_server(shop)
