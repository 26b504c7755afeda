"""Partitioned tables give the same values as in-memory tables."""

import gc
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import featureproof
from featureproof.config.compute import ComputeOptions
from featureproof.execution.spill import write_spill
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.table_reader import TableReader
from featureproof.pipeline.run import open_run, run_steps
from featureproof.transforms.core.partitioning import hash_partition
from tests.execution.warehouse import FEATURES, Warehouse, assert_frames_equal, build_window


def assert_partitioned_equals_in_memory(warehouse, rows, **compute):
    whole = warehouse.compute_features(rows)
    assert_frames_equal(warehouse.compute_features(rows, **(compute or {"partitions": 3})), whole)
    return whole


def select_features(warehouse, *names, **more):
    warehouse.config["features"] = {name: FEATURES[name] for name in names} | more


def forbid_whole_reads(monkeypatch, *tables):
    read = TableReader.read_table

    def read_guarded(self, name, **options):
        assert name not in tables
        return read(self, name, **options)

    monkeypatch.setattr(TableReader, "read_table", read_guarded)


def test_every_join_type_and_encoder_matches_in_memory_values(warehouse, monkeypatch):
    rows = warehouse.sample_rows()
    whole = warehouse.compute_features(rows)
    assert whole.iloc[:, 2:].nunique().min() > 1
    forbid_whole_reads(monkeypatch, *warehouse.tables)
    assert_frames_equal(warehouse.compute_features(rows, partitions=3), whole)


def test_the_training_table_is_the_same_with_only_the_large_tables_partitioned(warehouse, monkeypatch):
    warehouse.config["features"]["often"] = {"kind": "frequency", "of": "aisle"}
    whole = warehouse.compute_features(None)
    forbid_whole_reads(monkeypatch, "orders", "visits")
    monkeypatch.setattr("featureproof.execution.workers.PARTITION_MEMORY_SHARE", 1)
    assert_frames_equal(warehouse.compute_features(None, memory="60KB"), whole)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 13))
def test_other_declarations_partition_counts_and_questions_match(tmp_path, seed):
    warehouse = Warehouse(tmp_path, seed)
    question = warehouse.config["question"]
    question["rows"] = [
        {"table": "orders", "every": "2d", "active_within": "5d"},
        {"table": "orders", "as_of": "loaded"},
        {"table": "visits", "after_each": "1d"},
    ][seed % 3]
    if seed % 2:
        question["label"] = {"of": "visits", "stat": "count", "within": "2d", "by": []}
    compute = {"partitions": [1, 2, 7, 40][seed % 4]} if seed % 5 else {"memory": "100KB"}
    assert_partitioned_equals_in_memory(warehouse, None, **compute)
    assert_partitioned_equals_in_memory(warehouse, warehouse.sample_rows(), **compute)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 8))])
def test_partitioned_history_does_not_backdate_edits(tmp_path, seed):
    warehouse = Warehouse(tmp_path, seed)
    select_features(warehouse, "spend", "visits_made", "neighbours", "city")
    warehouse.config["tables"]["customers"] = {"path": "customers", "key": "customer_id", "overwritten": True}
    warehouse.tables["customers"] = warehouse.tables["customers"].drop_duplicates("customer_id")
    for day in (40, 45):
        warehouse.write_files(day)
        with open_run(warehouse.path, clock=warehouse.create_clock(day)) as session:
            run_steps(session.context, "tables")
        for _ in range(12):
            warehouse.mutate_source(day)
    warehouse.write_files()
    assert_partitioned_equals_in_memory(warehouse, warehouse.sample_rows())


def test_keys_that_match_by_value_share_a_partition():
    spellings = [
        [7, -3, 2**40],
        [7.0, -3.0, 2.0**40],
        ["7", "-3.0", str(2**40)],
        pd.Categorical(["7", "-3", str(2**40)]),
    ]
    results = [hash_partition([pd.Series(item)], 3, 4096).tolist() for item in spellings]
    assert all(item == results[0] for item in results)
    assert np.ptp(np.bincount(hash_partition([pd.Series(np.arange(0, 640_000, 16))], 40_000, 16))) < 300


@pytest.mark.parametrize(
    ("column", "retype"),
    [
        ("customer_id", lambda values: values.astype("str")),
        ("customer_id", lambda values: values.astype("str").replace("7", "007")),
        ("customer_id", lambda values: values.astype(float)),
        ("amount", lambda values: values.round().astype("Int64")),
        ("amount", lambda values: values.astype("str")),
        ("amount", lambda values: None),
        ("at", lambda values: values.dt.date),
        ("status", lambda values: values.astype("str")),
    ],
)
def test_a_column_has_one_type_although_its_files_differ(warehouse, column, retype):
    select_features(warehouse, "paid", "taxed")
    path = warehouse.directory / "orders" / "1.parquet"
    frame = pd.read_parquet(path)
    frame.assign(**{column: retype(frame[column])}).to_parquet(path)
    assert_partitioned_equals_in_memory(warehouse, warehouse.sample_rows())


def test_text_files_partition_folders_and_optional_columns(warehouse):
    select_features(
        warehouse,
        zip={"kind": "lookup", "of": "visits.zip"},
        seen=build_window("visits.shop", ["sum"], ["9d"]),
    )
    warehouse.config["tables"]["visits"] |= {"path": "shops", "optional_columns": ["zip"]}
    for shop, code in enumerate([None, "1234", "0123"]):
        (directory := warehouse.directory / "shops" / f"shop={shop}").mkdir(parents=True)
        visits = warehouse.tables["visits"][shop::3]
        (visits.assign(zip=code) if code else visits).to_csv(directory / "visits.csv.gz", index=False)
    assert {"1234", "0123"} <= set(
        assert_partitioned_equals_in_memory(warehouse, warehouse.sample_rows())["zip"]
    )


def test_ids_beyond_floats_stay_exact_where_only_one_partition_has_them(warehouse):
    select_features(warehouse, bought=build_window("orders.product_id", ["last"], ["all"]))
    orders = warehouse.tables["orders"]
    orders.loc[orders["customer_id"] == 3, "product_id"] = 2**60 + 1
    warehouse.write_files()
    assert (
        assert_partitioned_equals_in_memory(warehouse, warehouse.sample_rows())["bought_last_all"].max()
        == 2**60 + 1
    )


def test_no_rows_an_empty_table_and_frames_in_place_of_files(warehouse):
    select_features(warehouse, "paid", "trade", "neighbours")
    rows = warehouse.sample_rows()
    whole = assert_partitioned_equals_in_memory(warehouse, rows[:0])
    assert not len(whole)
    project = featureproof.load(warehouse.path)
    assert_frames_equal(project.features(rows, warehouse.tables), warehouse.compute_features(rows))
    warehouse.write_files(day=0)
    assert_partitioned_equals_in_memory(warehouse, rows)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda orders: pd.concat([orders, orders[-1:].assign(amount=-1.0)]),
        lambda orders: orders.drop(columns="amount"),
        lambda orders: orders.assign(at=orders["at"].astype("str").mask(orders.index == 750, "soon")),
    ],
)
def test_error_messages_match_those_in_memory(warehouse, corrupt):
    select_features(warehouse, "spend")
    warehouse.tables["orders"] = corrupt(warehouse.tables["orders"])
    warehouse.write_files()
    messages = []
    for compute in ({}, {"partitions": 9}):
        with pytest.raises(featureproof.FeatureproofError) as raised:
            warehouse.compute_features(warehouse.sample_rows(5), **compute)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("compute", [{}, {"partitions": 2}])
def test_versions_that_differ_only_in_an_unread_column_are_a_conflict(warehouse, compute):
    select_features(warehouse, "spend")
    rows, orders = (
        warehouse.sample_rows(),
        warehouse.tables["orders"].assign(tags=lambda o: [[1, 2]] * len(o)),
    )
    once = warehouse.compute_features(rows)
    warehouse.config["tables"]["orders"]["path"] = "dumps"
    for day in (1, 2):
        (directory := warehouse.directory / "dumps" / f"day={day}").mkdir(parents=True)
        orders.to_parquet(directory / "orders.parquet")
    assert_frames_equal(warehouse.compute_features(rows, **compute), once)
    orders[:1].assign(tags=[[3]]).to_parquet(directory / "orders.parquet")
    message = 'order_id = 0 has two versions that differ in "tags"'
    with pytest.raises(featureproof.FeatureproofError, match=message):
        warehouse.compute_features(rows, **compute)
    with open_run(warehouse.path, clock=warehouse.create_clock(70)) as session:
        with pytest.raises(featureproof.FeatureproofError, match=message):
            run_steps(session.context, "tables")
        assert not session.context.state_directory.get_history_path("orders").exists()


def test_the_next_run_deletes_the_partitions_of_a_killed_one_but_not_of_a_live_one(tmp_path):
    live, later = (WorkerPool(ComputeOptions(scratch="."), tmp_path) for _ in range(2))
    (kept,) = live.create_scratch_paths(1)
    kept.touch()
    killed = shutil.copytree(kept.parent, f"{kept.parent}-killed")
    later.create_scratch_paths(1)
    assert kept.exists() and not Path(killed).exists()


def test_partitions_are_deleted_with_the_project_and_nothing_is_stored(warehouse):
    select_features(warehouse, "spend")
    warehouse.write_config(compute={"partitions": 2, "scratch": "scratch"})
    project = featureproof.load(warehouse.path)
    project.features(warehouse.sample_rows())
    assert list((warehouse.directory / "scratch").rglob("*.arrow"))
    del project
    gc.collect()
    assert not list((warehouse.directory / "scratch").iterdir())
    assert not (warehouse.directory / ".featureproof").exists()


def test_a_task_that_outlives_its_run_leaves_no_rows_behind(tmp_path):
    with pytest.raises(featureproof.FeatureproofError, match="is gone"):
        write_spill(tmp_path / "deleted" / "0.arrow", pa.table({"amount": [1]}), np.zeros(1, int), 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        ({"memory": 4}, '"4" is not an amount of memory'),
        ({"dask": "my cluster"}, "is not a Dask scheduler's address"),
        ({"partitions": 2, "scratch": "featureproof.yaml/below"}, "compute.scratch: cannot write to"),
    ],
)
def test_a_wrong_option_is_named(warehouse, compute, message):
    with pytest.raises(featureproof.FeatureproofError, match=message):
        warehouse.compute_features(warehouse.sample_rows(), **compute)
