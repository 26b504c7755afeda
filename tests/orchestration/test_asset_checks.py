"""What Dagster records about an asset: its source columns, its key and its checks."""

import dagster as dg
import numpy as np
import pytest

from featureproof.assets.keys import get_asset_key
from featureproof.orchestration import build_definitions
from tests.shop import HABIT, get_date


def load_definitions(shop):
    shop.write_files()
    return build_definitions(shop.path)


def materialize(shop, *names):
    job = load_definitions(shop).resolve_job_def("nightly")
    config = {"resources": {"night": {"config": {"date": str(get_date(30))}}}}
    selection = [dg.AssetKey.from_user_string(name) for name in names]
    return job.execute_in_process(config, asset_selection=selection, raise_on_error=False)


def get_evaluations(result, name):
    return {
        evaluation.check_name: evaluation
        for evaluation in result.get_asset_check_evaluations()
        if evaluation.asset_key.to_user_string() == name
    }


def read_table(value):
    return [dict(record.data) for record in value.records]


def test_source_columns_include_time_columns_derived_columns_and_upstream_features(shop):
    shop.config["tables"]["orders"] |= {"columns": {"net": "amount * 0.8"}, "where": "rating > 0"}
    shop.config["inputs"] = {"spend": {"kind": "window", "of": "orders.net", "stats": "sum", "over": "7d"}}
    shop.config["features"]["scaled"] = {"kind": "scale", "of": "spend_sum_7d"}
    graph = load_definitions(shop).resolve_asset_graph()

    def get_roles(name):
        table = graph.get(dg.AssetKey(["features", name])).metadata["source columns"]
        return {(row["source"], row["column"]): row["used as"] for row in read_table(table)}

    expected = {
        ("tables/orders", "net"): "value",
        ("tables/orders", "amount"): "input of net",
        ("tables/orders", "customer_id"): "join key",
        ("tables/orders", "ordered_at"): "event time",
        ("tables/orders", "order_id"): "row key",
        ("tables/orders", "rating"): "row filter",
        ("rows", "customer_id"): "join key",
        ("rows", "as_of"): "prediction time",
    }
    assert get_roles("spend") == expected
    assert (
        "- From ` rows `: ` customer_id `, ` as_of `"
        in graph.get(dg.AssetKey(["features", "spend"])).description
    )
    assert get_roles("scaled") == {
        ("features/spend", "spend_sum_7d"): "value",
        **{source: f"{role} (in spend)" for source, role in expected.items()},
    }


def test_each_feature_has_its_own_check_which_only_warns(shop):
    spend = {"kind": "window", "of": "orders.amount", "stats": "max", "over": "7d"}
    shop.config["features"] = {
        "注文数": HABIT,
        "spend": spend,
        "rate": {"kind": "target_encode", "of": "row.customer_id"},
    }
    shop.config["checks"] = {"spend_max_7d": {"max": 1000}, "rate": {"min": 2}}
    order_index = np.flatnonzero(shop.orders.ordered_at > str(get_date(20)))[0]
    shop.orders.loc[order_index, "amount"] = 5000
    features = ["features/注文数", "features/spend", "features/rate"]

    result = materialize(shop, "tables/orders", "rows", "labels", *features)

    assert result.success
    habit, spend, rate = (get_evaluations(result, name)["expectations"] for name in features)
    assert (habit.passed, spend.passed, rate.passed) == (True, False, False)
    assert spend.severity == dg.AssetCheckSeverity.WARN
    assert {row["customer_id"] for row in read_table(spend.metadata["sample rows"])} == {
        str(shop.orders.customer_id[order_index])
    }
    (profile,) = read_table(spend.metadata["columns"])
    assert (profile["column"], profile["infinite"], profile["max"]) == ("spend_max_7d", "0", "5000")
    (materialization,) = (
        event.materialization
        for event in result.get_asset_materialization_events()
        if event.asset_key.path[-1] == "注文数"
    )
    (sources,) = materialization.metadata["dagster/column_lineage"].value.deps_by_column.values()
    assert {"ordered_at", "as_of"} <= {source.column_name for source in sources}
    assert materialization.metadata["path"].value.isascii()


def test_a_failed_check_has_tables_and_the_checks_after_it_have_no_result(shop):
    shop.config["tables"]["orders"]["checks"] = {"amount": {"min": 0}, "rating": {"type": "text"}}
    shop.orders.loc[3, "amount"] = -5

    result = materialize(shop, "tables/orders", "rows")

    (evaluation,) = result.get_asset_check_evaluations()
    assert (evaluation.check_name, evaluation.passed) == ("expectations", False)
    assert evaluation.description == "2 of 5 expectations failed."
    assert [(row["column"], row["problem"]) for row in read_table(evaluation.metadata["failures"])] == [
        ("amount", f"is below 0 in 1 of {len(shop.orders):,} rows"),
        ("rating", "has type number, not text"),
    ]
    (sample,) = read_table(evaluation.metadata["sample rows"])
    assert (sample["failed rule"], sample["amount"], sample["order_id"]) == ("amount (min)", "-5.0", "3")
    (failure,) = result.get_step_failure_events()
    assert failure.step_failure_data.error.stack == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("spend", "spend"),
        ("Spend %", "spend_cc625a"),
        ("売上", "売上"),
        ("बिक्री", "बिक्री"),
        ("売上 / 日", "売上_日_341769"),
    ],
)
def test_an_asset_key_keeps_characters_outside_ascii(name, expected):
    assert get_asset_key(f"features/{name}").path == ["features", expected]
