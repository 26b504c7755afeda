"""Runs over a lake table, and over tables with columns that no feature can use."""

import time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

import featureproof
from featureproof.pipeline.check import check_project
from tests.shop import CUSTOMER_COUNT, Shop, get_timestamp


def test_unused_nested_and_binary_columns_are_ignored(tmp_path):
    shop = Shop(tmp_path)
    shop.config["candidates"] = {}
    for day in (40, 41):
        shop.write_files(day)
        customers = pa.Table.from_pandas(shop.customers)
        for name, value in {"tags": [1, 2], "address": {"city": "Oslo"}, "photo": b"\xff\xd8"}.items():
            customers = customers.append_column(name, pa.array([value] * CUSTOMER_COUNT))
        pq.write_table(customers, tmp_path / "customers.parquet")
        assert check_project(shop.path, None, get_timestamp(day)).errors == []
        shop.run_night(day, write=False)
    rows = pd.DataFrame({"customer_id": [0], "as_of": "2024-02-10"})
    assert shop.load_project(41).features(rows)["region"].tolist() == [shop.customers.region[0]]


def test_commits_between_two_runs_count_at_their_commit_times(tmp_path):
    shop = Shop(tmp_path)
    shop.config["tables"]["plans"] = {"path": "plans", "key": "customer_id", "overwritten": True}
    shop.config["features"]["plan"] = {"kind": "lookup", "of": "plans.plan"}
    shop.config["candidates"] = {}
    commit_times = []
    for day, plans in {40: ["free"], 41: ["pro", "team"]}.items():
        for plan in plans:
            rows = pa.table({"customer_id": range(CUSTOMER_COUNT), "plan": [plan] * CUSTOMER_COUNT})
            write_deltalake(tmp_path / "plans", rows, mode="overwrite")
            time.sleep(0.003)
            commit_times.append(pd.Timestamp.now("UTC"))
            time.sleep(0.003)
        shop.run_night(day)
    features = featureproof.load(shop.path).features(pd.DataFrame({"customer_id": 0, "as_of": commit_times}))
    assert features["plan"].tolist() == ["free", "pro", "team"]
