"""A table with only each key's latest version is a suspected leak; a table with late keys is not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.ingestion.replacements import count_replacements
from featureproof.pipeline.run import open_run, run_steps
from featureproof.pipeline.steps.tables import load_stored_tables
from featureproof.storage.records import RunCompleted
from tests.shop import DAY_COUNT, HABIT, START_DATE, get_timestamp

START = pd.Timestamp(START_DATE)
LOOKUP = {"kind": "lookup", "of": "profiles.color"}


def add_profiles(shop, updated_at, table="profiles", key="customer_id", color=None):
    """Declare a table with one version per entry of `updated_at`, a series indexed by `key`."""
    frame = updated_at.rename("updated_at").rename_axis(key).reset_index()
    frame["color"] = np.random.default_rng(3).integers(3, size=len(frame)) if color is None else color
    frame.to_parquet(shop.directory / f"{table}.parquet")
    shop.config["tables"][table] = {"path": f"{table}.parquet", "key": key, "known_at": "updated_at"}


def get_update_times(shop, last_day):
    """Return the creation time of each customer, followed by the times of a sample of their orders."""
    updates = shop.orders.sample(frac=0.2, random_state=0).set_index("customer_id").ordered_at
    updates = updates[updates < START + pd.Timedelta(days=last_day)]
    return pd.concat([pd.Series(START - pd.Timedelta(days=30), shop.customers.customer_id), updates])


def get_latest_update_times(shop, last_day):
    return get_update_times(shop, last_day).groupby(level=0).max()


@pytest.mark.parametrize("compute", [{}, {"partitions": 3}])
def test_every_feature_that_reads_a_latest_version_table_is_suspected(shop, compute):
    shop.config["compute"] = compute
    add_profiles(shop, get_latest_update_times(shop, 60))
    shop.config["inputs"] = {"color": LOOKUP}
    shop.config["candidates"] = {
        "lookup": LOOKUP,
        "window": {"kind": "window", "of": "profiles", "stats": "count", "over": "all"},
        "encoded": {"kind": "frequency", "of": "profiles.color"},
        "derived": {"kind": "missing", "of": "color"},
    }
    shop.run_night(60)

    assert set(shop.get_states().values()) == {"suspected_leak"}
    for candidate in shop.get_status()["candidates"].values():
        assert "profiles appears to hold only the latest version" in candidate["reason"]


def test_a_latest_version_table_is_detected_after_snapshots_have_added_versions(shop):
    shop.config["features"]["color"] = LOOKUP | {"reviewed": "keeps the table's snapshots"}
    shop.config["candidates"] = {}
    add_profiles(shop, get_latest_update_times(shop, 60))
    shop.run_night(60)
    shop.config["candidates"] = {"encoded": {"kind": "frequency", "of": "profiles.color"}}
    add_profiles(shop, get_latest_update_times(shop, 80))
    shop.run_night(80)

    assert "only the latest version" in shop.get_status()["candidates"]["encoded"]["reason"]


def test_a_champion_that_predates_the_guard_gets_a_warning(shop):
    add_profiles(shop, get_latest_update_times(shop, 60))
    shop.config |= {"features": {"color": LOOKUP | {"reviewed": "passes the first night"}}, "candidates": {}}
    ledger = shop.run_night(60).state.home.open_ledger()
    run = ledger.get_latest(RunCompleted)
    ledger.append_records([replace(run, metadata=replace(run.metadata, champion_leaks=None))])
    shop.config["features"]["color"] = LOOKUP

    shop.run_night(61)

    assert "Suspected leak in the champion's feature color" in shop.get_status()["warnings"][0]


def test_a_replay_refuses_a_first_champion_that_reads_a_latest_version_table(shop):
    add_profiles(shop, get_latest_update_times(shop, DAY_COUNT))
    shop.config["features"]["color"] = LOOKUP
    shop.write_config()
    with pytest.raises(FeatureproofError, match=r"features\.color: profiles appears to hold only the latest"):
        shop.replay_nights(60, 60)


def test_tables_with_version_histories_or_late_keys_are_not_suspected(shop):
    orders = shop.orders[shop.orders.ordered_at < START + pd.Timedelta(days=60)]
    times = orders.set_index("customer_id").ordered_at
    first_order, sample = times.groupby(level=0).min(), times.sample(frac=0.1, random_state=1)
    tables = {
        "history": get_update_times(shop, 60),
        "change_log": sample,
        "first_event": sample.groupby(level=0).min(),
        "new_customers": first_order,
        "delayed": first_order + pd.Timedelta(days=5),
        "much_delayed": first_order + pd.Timedelta(days=20),
        "weekly_load": first_order.dt.ceil("7D"),
    }
    for table, updated_at in tables.items():
        add_profiles(shop, updated_at, table)
    shop.config["features"] = {"habit": HABIT}
    shop.config["candidates"] = {f"{name}_color": LOOKUP | {"of": f"{name}.color"} for name in tables}
    shop.run_night(60)

    assert [name for name, state in shop.get_states().items() if state == "suspected_leak"] == []


@pytest.mark.parametrize("is_overwritten", [True, False])
def test_late_rows_with_short_lived_keys_are_suspected_only_if_absent_at_export(shop, is_overwritten):
    """A third of the orders have a `known_at` some days late: an update in place, or a real delay."""
    export_time, generator = START + pd.Timedelta(days=60), np.random.default_rng(4)
    orders = shop.orders[shop.orders.ordered_at < export_time]
    is_late = generator.random(len(orders)) < 0.35
    known = orders.ordered_at + pd.to_timedelta(is_late * generator.uniform(5, 12, len(orders)), "D")
    known = known.dt.floor("s")
    if is_overwritten:
        known = known.where(known < export_time, orders.ordered_at)
    orders.assign(updated_at=known)[known < export_time].to_parquet(shop.directory / "details.parquet")
    shop.orders["returned"] = 0
    shop.orders.loc[orders.index, "returned"] = (generator.random(len(orders)) < 0.2 + 0.3 * is_late) * 1
    shop.config["tables"]["orders"]["columns"] = {"asked_at": "ordered_at + INTERVAL 1 SECOND"}
    shop.config["tables"]["details"] = {
        "path": "details.parquet",
        "key": "order_id",
        "happened_at": "ordered_at",
        "known_at": "updated_at",
    }
    shop.config["question"] |= {
        "rows": {"table": "orders", "as_of": "asked_at"},
        "label": {"column": "returned", "delay": "1d"},
    }
    shop.config["candidates"] = {
        "amount": {"kind": "lookup", "of": "details.amount"},
        "volume": {"kind": "window", "of": "details", "stats": "count", "over": "7d"},
    }
    shop.run_night(60)

    assert [state == "suspected_leak" for state in shop.get_states().values()] == [is_overwritten] * 2


@pytest.mark.parametrize("compute", [{}, {"partitions": 2}])
def test_snapshots_prove_that_a_source_replaces_versions(shop, compute):
    """`trimmed` keeps two versions of each key, so a single export of it looks like a version history."""
    shop.config |= {"compute": compute, "features": {"habit": HABIT}}
    shop.config["candidates"] = {
        f"{table}_color": LOOKUP | {"of": f"{table}.color"} for table in ("trimmed", "history")
    }

    def export_tables(day):
        updates = get_update_times(shop, day).sort_values(kind="stable")
        for table, updated_at in {"trimmed": updates.groupby(level=0).tail(2), "history": updates}.items():
            add_profiles(shop, updated_at, table, color=0)
        shop.write_files(day)

    export_tables(60)
    with open_run(shop.path, clock=lambda: get_timestamp(60)) as session:
        run_steps(session.context, "tables")
    export_tables(62)
    shop.run_night(62)

    candidates = shop.get_status()["candidates"]
    assert "its source has replaced a version of" in candidates["trimmed_color"]["reason"]
    assert candidates["history_color"]["state"] != "suspected_leak"


def test_a_champion_that_passed_is_warned_of_once_snapshots_show_replaced_versions(shop):
    shop.config |= {"features": {"color": LOOKUP}, "candidates": {}}
    shop.config["model"]["refit_every"] = "365d"
    warnings = []
    for day in (60, 62):
        updates = get_update_times(shop, day).sort_values(kind="stable")
        add_profiles(shop, updates.groupby(level=0).tail(2), color=0)
        shop.run_night(day)
        warnings.append(" ".join(shop.get_status()["warnings"]))

    assert ["its source has replaced a version" in text for text in warnings] == [False, True]


@pytest.mark.parametrize(("keeps_closed_versions", "expected"), [(True, 0), (False, 10)])
def test_closing_a_version_is_not_a_replacement(shop, keeps_closed_versions, expected):
    shop.config["tables"]["plans"] = {
        "path": "plans.parquet",
        "key": "customer_id",
        "known_at": "start",
        "valid_to": "end",
    }
    shop.config["candidates"] = {"plan": {"kind": "lookup", "of": "plans.plan"}}
    first = pd.DataFrame({"customer_id": range(10), "start": START, "end": pd.NaT, "plan": "free"})
    second = first.assign(start=START + pd.Timedelta(days=21), plan="pro")
    closed = first.assign(end=second.start)
    for day, versions in [(20, [first]), (22, [closed, second] if keeps_closed_versions else [second])]:
        pd.concat(versions).to_parquet(shop.directory / "plans.parquet", index=False)
        shop.write_files(day)
        with open_run(shop.path, clock=lambda day=day: get_timestamp(day)) as session:
            run_steps(session.context, "tables")
            snapshot = load_stored_tables(session.context).get_snapshots("plans").load_snapshot(0)

    assert count_replacements(snapshot).key_count == expected
