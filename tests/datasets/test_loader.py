"""`load_tables`: its failure policies, reopening stored tables, and the filters that every load applies."""

import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from typer.testing import CliRunner

from featureproof.config.compute import ComputeOptions
from featureproof.config.definition import ModelDefinition
from featureproof.config.project_file import read_project_file
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.ingestion.table_reader import TableReader
from featureproof.orchestration.cli import app
from featureproof.pipeline.run import open_run
from featureproof.pipeline.steps.tables import ingest_table
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.errors import RunFailedError
from tests.execution.warehouse import FEATURES, Warehouse, assert_frames_equal
from tests.shop import CUSTOMER_COUNT, get_timestamp

with_partitions = pytest.mark.parametrize("partitions", [None, 2], ids=["in memory", "partitioned"])


def load_project_tables(path, observed_at, on_failure, partitions=None, **options):
    definition = ModelDefinition.from_config(read_project_file(path).config)
    reader = TableReader(definition, list(definition.iter_uses()), path.parent)
    state_directory = StateDirectory.resolve(path, None)
    config = LoadConfig(reader, state_directory, observed_at, ComputeOptions(partitions=partitions))
    return load_tables(config, on_failure=on_failure, **options)


def write_histories(tables, path):
    paths = {name: StateDirectory.resolve(path, None).get_history_path(name) for name in tables.ingestions}
    for name, history_path in paths.items():
        tables.write_history(name, history_path)
    return paths


def test_each_failure_policy_handles_a_truncated_table(shop):
    shop.write_files(40)
    write_histories(load_project_tables(shop.path, get_timestamp(40), "raise"), shop.path)
    shop.customers = shop.customers[:100]
    shop.write_files(41)
    warnings = []

    def count_customers(policy):
        tables = load_project_tables(shop.path, get_timestamp(41), policy, warn=warnings.append)
        return len(tables.get_snapshots("customers").read_source_rows(0))

    for policy in ("raise", "report"):
        with pytest.raises(RunFailedError, match="customers"):
            count_customers(policy)
    assert (count_customers("ignore"), warnings) == (100, [])
    assert count_customers("use_last_valid") == CUSTOMER_COUNT
    assert "The latest rows of customers are not used" in warnings[0]


def test_only_a_run_rejects_a_stale_table(shop):
    shop.config["tables"]["orders"]["stale_after"] = "2d"
    shop.write_files(40)
    failures = {
        policy: load_project_tables(shop.path, get_timestamp(50), policy).list_failures("orders")
        for policy in ("raise", "report", "use_last_valid", "ignore")
    }
    assert [failure.rule for failure in failures.pop("raise")] == ["stale_after"]
    assert not any(failures.values())


@with_partitions
def test_stored_tables_reopen_unchanged_without_their_sources(tmp_path, partitions):
    warehouse = Warehouse(tmp_path)
    warehouse.config["features"] = {name: FEATURES[name] for name in ("spend", "trade")}
    for day in (40, 42):
        if day == 42:  # late rows, edits and an incomplete export
            for _ in range(8):
                warehouse.mutate_source(40)
            warehouse.tables["orders"] = warehouse.tables["orders"].sample(frac=0.9, random_state=0)
        warehouse.write_files(day)
        observed_at = warehouse.create_clock(day)()
        original = load_project_tables(warehouse.path, observed_at, "raise", partitions)
        stored = write_histories(original, warehouse.path)
        for source in tmp_path.glob("*/[0-9].parquet"):
            source.unlink()
        reopened = load_project_tables(warehouse.path, observed_at, "raise", partitions, stored=stored)

        def summarize_table(tables, name):
            table, assessment = tables.resolve_table(name), tables.get_snapshots(name).assessment
            return table.fingerprint, table.findings, assessment.missing_count, assessment.has_late_rows

        for name in stored:
            assert summarize_table(reopened, name) == summarize_table(original, name)
        actual, expected = reopened.create_dataset(), original.create_dataset()
        assert_frames_equal(
            *(dataset.scope.compute_matrix(["spend", "trade"]) for dataset in (actual, expected))
        )
        np.testing.assert_array_equal(actual.labels.value, expected.labels.value)
    assert reopened.get_snapshots("orders").assessment.missing_count


@with_partitions
def test_erased_entities_are_dropped_from_lake_commits(shop, partitions):
    shop.config["tables"]["plans"] = {"path": "plans", "key": "customer_id", "overwritten": True}
    shop.config["compute"] = {"partitions": partitions} if partitions else {}
    shop.config["features"]["plan"] = {"kind": "lookup", "of": "plans.plan"}
    shop.write_files(40)

    def commit_plan(plan):
        rows = pa.table({"customer_id": range(20), "plan": [plan] * 20})
        write_deltalake(shop.directory / "plans", rows, mode="overwrite")
        time.sleep(0.003)

    def ingest_plans():
        with open_run(shop.path) as session:
            assert ingest_table(session.context, "plans").row_count
        return pd.read_parquet(session.context.state_directory.get_history_path("plans"))

    commit_plan("free")
    assert 7 in set(ingest_plans().customer_id)
    result = CliRunner().invoke(
        app, ["erase", str(shop.path), "--entity", "customer_id=7"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    commit_plan("pro")
    commit_plan("team")
    history = ingest_plans()
    assert set(history.plan) == {"free", "pro", "team"}
    assert set(history.customer_id) == set(range(20)) - {7}
