"""A run over partitioned tables equals a run in memory."""

import pandas as pd
import pytest

from featureproof.execution.catalog import TableCatalog
from featureproof.execution.snapshots import InMemorySnapshot
from featureproof.ingestion.history import ORIGIN, TableHistory
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.run import open_run, run_steps
from featureproof.pipeline.steps.features import load_feature_values
from featureproof.pipeline.steps.labels import load_labels
from featureproof.pipeline.steps.tables import ingest_table, read_findings, read_table_outputs
from tests.execution.warehouse import FEATURES, Warehouse, assert_frames_equal
from tests.shop import RATING, Shop, get_timestamp

slow = pytest.mark.slow


def collect_run_outputs(warehouse, state_directory, day, **compute):
    """All that a night makes of the tables."""
    warehouse.write_config(compute=compute)
    clock = warehouse.create_clock(day)
    with open_run(warehouse.path, warehouse.directory / state_directory, clock=clock) as session:
        context = session.context
        run_steps(context, "features")
        rows = load_dataset(context).scope.rows[["customer_id", "as_of"]].convert_dtypes()
        features = load_feature_values(context, warehouse.config["features"]).values()
        table = pd.concat([rows, *features, load_labels(context).frame], axis=1)
        outputs, findings = read_table_outputs(context), read_findings(context)
    get_path = context.state_directory.get_history_path
    return table, {name: read_normalized_history(get_path(name)) for name in outputs}, (outputs, findings)


def read_normalized_history(path):
    """In an order of its own, with each origin replaced by the first row that has it."""
    frame = TableHistory.read(path).to_frame()
    values = frame.drop(columns=ORIGIN).astype("str").fillna("")
    first = values.agg(" ".join, axis=1).groupby(frame[ORIGIN]).transform("min")
    return values.assign(first=first).sort_values([*values, "first"], ignore_index=True)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=slow) for n in range(1, 7))])
def test_tables_may_cross_the_threshold_either_way_between_nights(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("featureproof.execution.workers.PARTITION_MEMORY_SHARE", 1)
    warehouse = Warehouse(tmp_path, seed)
    config = warehouse.config
    if not seed:
        config["features"] = {name: FEATURES[name] for name in ("spend", "trade", "neighbours")}
    if seed % 2:
        config["tables"]["customers"] = {"path": "customers", "key": "customer_id", "overwritten": True}
        config["tables"]["customers"]["may_shrink"] = True
        warehouse.tables["customers"] = warehouse.tables["customers"].drop_duplicates("customer_id")
    if seed % 3 == 2:
        config["tables"]["visits"]["where"] = "customer_id IS NOT NULL"
        config["question"]["rows"] = {"table": "visits", "as_of": "at"}
    nights = [(40, {"memory": "60KB"}), (42, {}), (44, {"partitions": 2})]
    for day, compute in (
        [*nights, (44, {"partitions": 5}), (47, {"memory": "60KB"}), (48, {})] if seed else nights
    ):
        warehouse.write_files(day)
        table, histories, metadata = collect_run_outputs(warehouse, "crossing", day, **compute)
        expected = collect_run_outputs(warehouse, "whole", day)
        assert_frames_equal(table, expected[0])
        for name, history in histories.items():
            assert_frames_equal(history, expected[1][name])
        assert metadata == expected[2]
        for _ in range(8):
            warehouse.mutate_source(day)
    assert metadata[1]


def test_checks_evaluate_the_whole_table_and_not_each_partition(warehouse):
    orders = warehouse.tables["orders"]
    orders["receipt"] = orders["order_id"].replace(5, 700)
    orders["note"] = orders["at"].dt.tz_localize("UTC").where(orders["order_id"] == 3)
    orders["price"] = (orders["order_id"] == 4) / 2
    orders["blank"] = None
    void = orders["void"].mean()
    warehouse.config["tables"]["orders"] |= {
        "stale_after": "1d",
        "columns": {"tax": "amount / 5", "lost": "void::int", "gone": "void::int"},
        "checks": {
            "receipt": {"unique": True},
            "note": {"min": "2024-01-01"},
            "price": {"type": "integer", "matches": r"\d\.\d"},
            "blank": {"min": 0},
            "amount": {"not_null": True},
            "lost": {"max": 0, "mostly": 1 - void - 0.001},
            "gone": {"max": 0, "mostly": 1 - void + 0.001},
        },
    }
    warehouse.write_files()

    def run_checks(**compute):
        warehouse.write_config(compute=compute)
        with open_run(warehouse.path, clock=warehouse.create_clock(70)) as session:
            results = ingest_table(session.context, "orders").results
        return [(result.passed, result.unexpected, result.message.splitlines()[0]) for result in results]

    whole = run_checks()
    assert sum(not passed for passed, *_ in whole) == 6
    assert run_checks(partitions=3) == whole


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([True, False], pd.array([None, False], "boolean")),
        pytest.param([True, False], [2, 0], marks=slow),
        pytest.param(["a", "7"], [6, 7], marks=slow),
        pytest.param([2**60 + 1, 7], pd.array([None, 7], "Int64"), marks=slow),
    ],
)
def test_a_column_that_changes_type_is_no_edit_in_any_partition(warehouse, before, after):
    def build_products(values):
        frame = pd.DataFrame({"product_id": range(12), "aisle": "a"})
        return frame.assign(extra=pd.Series(values).take([0] + [1] * 11).array)

    warehouse.config["tables"]["products"]["columns"] = {"has_extra": "extra IS NOT NULL"}
    for day, values in enumerate([before, after, after]):
        warehouse.tables["products"] = build_products(values)
        warehouse.write_files()
        results = []
        for state_directory, compute in {"whole": {}, "parts": {"partitions": 3}}.items():
            warehouse.write_config(compute=compute)
            with open_run(
                warehouse.path, warehouse.directory / state_directory, clock=warehouse.create_clock(day)
            ) as session:
                results.append(
                    (
                        ingest_table(session.context, "products").findings,
                        read_normalized_history(session.context.state_directory.get_history_path("products")),
                    )
                )
        assert results[0][0] == results[1][0] and [result.rows for result in results[0][0]] == [1] * bool(day)
        assert_frames_equal(results[0][1], results[1][1])


@slow
def test_whole_nights_reach_the_same_verdicts_and_never_load_the_whole_table(tmp_path, monkeypatch):
    def run_nights(name, **compute):
        shop = Shop(tmp_path / name)
        shop.config["compute"] = compute
        shop.config["candidates"]["rating"] = RATING
        nights = [shop.run_night(number) for number in range(60, 74, 2)]
        rows = pd.DataFrame({"customer_id": range(50), "as_of": pd.Timestamp(get_timestamp(72), unit="us")})
        project = shop.load_project(72)
        reports = shop.get_status()["candidates"], project.check(), [result.skew for result in nights]
        return reports, project.score(rows), shop.get_states()

    reports, scores, states = run_nights("whole")
    assert {"promoted", "suspected_leak"} <= set(states.values())
    whole = TableCatalog._load_whole_table

    def load_guarded(self, table):
        assert table != "orders" and not isinstance(self.tables["orders"], InMemorySnapshot)
        return whole(self, table)

    monkeypatch.setattr(TableCatalog, "_load_whole_table", load_guarded)
    monkeypatch.setattr("featureproof.execution.workers.PARTITION_MEMORY_SHARE", 1)
    actual = run_nights("partitioned", memory="500KB")
    assert actual[0] == reports
    assert_frames_equal(actual[1], scores)
