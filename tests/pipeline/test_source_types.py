"""Column types across nights, in memory and partitioned."""

import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.pipeline.run import open_run, run_steps
from tests.shop import get_date, get_timestamp


@pytest.fixture(params=[{}, {"partitions": 2}], ids=["in memory", "partitioned"])
def compute_shop(shop, request):
    shop.config |= {"candidates": {}, "compute": request.param}
    return shop


def ingest_tables(shop, day):
    shop.write_files(day)
    with open_run(shop.path, clock=lambda: get_timestamp(day)) as session:
        return run_steps(session.context, "tables")


def build_rows(customer_ids, day):
    return pd.DataFrame({"customer_id": customer_ids, "as_of": str(get_date(day))})


def test_a_derived_column_follows_changes_to_a_nested_column(compute_shop):
    shop = compute_shop
    shop.config["tables"]["customers"] = {
        "path": "customers.parquet",
        "key": "customer_id",
        "overwritten": True,
        "columns": {"tag_count": "len(tags)", "city": "address['city']"},
    }
    shop.config["features"] = {
        name: {"kind": "lookup", "of": f"customers.{name}"} for name in ("tag_count", "city")
    }
    shop.customers = shop.customers[:3].assign(tags=[["a"], [], None], address=[{"city": "Oslo"}] * 3)
    ingest_tables(shop, 20)
    shop.customers = shop.customers.assign(
        tags=[["a", "b"], [], None], address=[{"city": "Oslo", "zip": 150}] * 3
    )
    ingest_tables(shop, 22)

    project = shop.load_project(23)
    assert project.features(build_rows([0, 1], 21)).tag_count.tolist() == [1, 0]
    latest = project.features(build_rows([0, 1], 23))
    assert (latest.tag_count.tolist(), latest.city.tolist()) == ([2, 0], ["Oslo"] * 2)


def test_a_nested_column_keeps_its_past_whether_or_not_it_is_read(compute_shop):
    shop, table = compute_shop, {"path": "customers.parquet", "key": "customer_id", "overwritten": True}
    for day, city, is_read in [
        (20, "Oslo", False),
        (22, "Bern", True),
        (24, "Riga", False),
        (26, "Rome", True),
    ]:
        shop.customers = shop.customers[:2].assign(address=[{"city": city, "floors": [day]}, None])
        shop.config["tables"]["customers"] = table | {
            "columns": {"city": "address['city']" if is_read else "region"}
        }
        shop.config["features"] = {"city": {"kind": "lookup", "of": "customers.city"}}
        ingest_tables(shop, day)

    rows = pd.concat([build_rows([0], day) for day in (21, 23, 25, 27)])
    assert shop.load_project(27).features(rows).city.tolist() == ["Oslo", "Bern", "Riga", "Rome"]


def test_a_nested_column_is_a_category_and_not_a_number(shop):
    shop.customers["tags"] = [["a"] * (index % 2) for index in range(len(shop.customers))]
    shop.config |= {"features": {"share": {"kind": "frequency", "of": "customers.tags"}}, "candidates": {}}
    shop.write_files(20)
    shares = shop.load_project(20).features(build_rows([0, 1, 2], 20)).share
    assert shares[0] == shares[2] != shares[1]

    shop.config["features"] = {"scaled": {"kind": "scale", "of": "customers.tags"}}
    shop.write_config()
    with pytest.raises(FeatureproofError, match=r"customers\.tags: is a list, struct or map"):
        shop.load_project(20).features()


def test_a_column_name_of_the_history_is_an_error(shop):
    shop.config["tables"]["customers"] = {
        "path": "customers.parquet",
        "key": "customer_id",
        "overwritten": True,
    }
    shop.customers["__origin"] = "crm"

    with pytest.raises(FeatureproofError, match='customers: the column name "__origin" is reserved'):
        ingest_tables(shop, 20)


def test_sequence_orders_tied_versions_across_snapshots(compute_shop):
    shop = compute_shop
    shop.config["tables"]["log"] = {
        "path": "log.csv",
        "key": "customer_id",
        "known_at": "at",
        "sequence": "lsn",
    }
    shop.config["features"] = {"plan": {"kind": "lookup", "of": "log.plan"}}
    changes = [
        f"{key},{get_date(10)} 09:00,{2**53 + offset},v{offset}" for key in range(6) for offset in (1, 0)
    ]
    for day in (20, 22):
        (shop.directory / "log.csv").write_text("\n".join(["customer_id,at,lsn,plan", *changes]))
        ingest_tables(shop, day)
        changes.reverse()

    assert shop.load_project(23).features(build_rows(range(6), 21)).plan.tolist() == ["v1"] * 6


def test_a_partitioned_table_keeps_its_trained_types(shop):
    shop.config |= {"candidates": {}, "compute": {"partitions": 2}}
    shop.config["tables"]["crm"] = {
        "path": "crm.csv",
        "key": "customer_id",
        "static": True,
        "may_shrink": True,
    }
    shop.config["features"] = {name: {"kind": "lookup", "of": f"crm.{name}"} for name in ("tier", "vip")}
    crm = shop.customers[["customer_id"]].assign(
        tier=np.resize(["Yes", "No", "gold", "Yes"], 400), vip=np.resize(["Yes", "No"], 400)
    )
    crm.to_csv(shop.directory / "crm.csv", index=False)
    shop.run_night(30)
    rows = build_rows([0, 1], 31)
    expected = shop.load_project(31).score(rows)

    crm[crm.tier != "gold"].assign(vip=(crm.vip == "Yes") * 1).to_csv(shop.directory / "crm.csv", index=False)

    project = shop.load_project(31)
    pd.testing.assert_frame_equal(project.score(rows), expected)
    assert project.features(rows)[["tier", "vip"]].to_numpy().tolist() == [["Yes", True], ["No", False]]
    assert ingest_tables(shop, 31)["tables/crm"].findings == []


def test_a_frame_with_any_time_dtype_replaces_its_table(shop):
    shop.config["tables"]["orders"]["timezone"] = "Asia/Tokyo"
    shop.config["features"] = {
        "spend": {"kind": "window", "of": "orders.amount", "stats": "sum", "over": "1d"}
    }
    shop.write_config()
    project, rows, naive = shop.load_project(), build_rows(range(400), 30), shop.orders.ordered_at
    expected, aware = (
        project.features(rows),
        naive.dt.tz_localize("Asia/Tokyo").dt.tz_convert("America/New_York"),
    )

    for times in (naive.dt.as_unit("ns"), naive.astype(str), naive.astype(object), aware, aware.astype(str)):
        actual = project.features(rows, tables={"orders": shop.orders.assign(ordered_at=times)})
        pd.testing.assert_frame_equal(actual, expected)
