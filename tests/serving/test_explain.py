import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import featureproof
from featureproof.orchestration.cli import app
from tests.shop import HABIT, get_date

ORDERS = """order_id,customer_id,ordered_at,loaded_at,amount,status
1,7,2024-01-01 10:00,2024-01-01 11:00,1,paid
2,7,2024-01-03 00:00,2024-01-03 01:00,2,paid
3,7,2024-01-04 10:00,2024-01-04 11:00,4,paid
3,7,2024-01-04 10:00,2024-01-06 11:00,8,paid
3,7,2024-01-04 10:00,2024-01-12 11:00,16,paid
4,7,2024-01-05 10:00,2024-01-05 11:00,32,open
5,7,2024-01-09 10:00,2024-01-10 00:00,64,paid
6,7,2024-01-10 00:00,2024-01-10 01:00,128,paid
7,8,2024-01-08 10:00,2024-01-08 11:00,256,paid
"""
CUSTOMERS = """customer_id,city,updated_at
7,Bath,2023-01-01 09:00
7,[red]Hull,2023-06-01 09:00
7,York,2024-02-01 09:00
"""
PROJECT = """
version: 1
name: small
tables:
  orders: {path: orders.csv, key: order_id, happened_at: ordered_at, known_at: loaded_at}
  customers: {path: customers.csv, key: customer_id, known_at: updated_at}
question: {entity: customer_id}
inputs:
  spend: {kind: window, of: orders.amount, stats: sum, over: [1d, 7d], where: "status = 'paid'"}
features:
  half: {kind: expression, of: spend_sum_7d / 2}
  earlier: {kind: window, of: orders.amount, stats: sum, over: all, offset: 6d}
  city: {kind: lookup, of: customers.city}
  recent_city: {kind: lookup, of: customers.city, max_age: 30d}
  homeless: {kind: missing, of: customers.city}
"""


@pytest.fixture
def project_directory(tmp_path):
    for name, text in {
        "orders.csv": ORDERS,
        "customers.csv": CUSTOMERS,
        "featureproof.yaml": PROJECT,
    }.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def index_features(explanation):
    return {feature["name"]: feature for feature in explanation["features"]}


def group_source_values(feature, column):
    (source,) = feature["sources"]
    return {
        status: [row[column] for row in part["rows"]] for status, part in source.items() if status != "table"
    }


def test_source_rows_are_grouped_by_version_status(project_directory):
    features = index_features(featureproof.load(project_directory).explain({"customer_id": 7}, "2024-01-10"))

    assert group_source_values(features["spend"], "amount") == {
        "used": [8, 2],
        "not_yet_known": [16, 64],
        "superseded": [4],
        "skipped": [32],
    }
    assert (features["half"]["columns"][0]["value"], features["half"]["reads"]) == (5, ["spend"])
    assert group_source_values(features["earlier"], "amount")["used"] == [2, 1]
    city = {"used": ["[red]Hull"], "not_yet_known": ["York"], "superseded": ["Bath"], "skipped": []}
    assert (
        group_source_values(features["city"], "city")
        == group_source_values(features["homeless"], "city")
        == city
    )
    assert group_source_values(features["recent_city"], "city") == city | {
        "used": [],
        "skipped": ["[red]Hull"],
    }


def test_used_rows_sum_to_the_feature_value_at_every_as_of(project_directory):
    project = featureproof.load(project_directory)
    for as_of in pd.date_range("2024-01-01", "2024-01-14", freq="12h"):
        for customer in (7, 9):
            features = index_features(project.explain({"customer_id": customer}, as_of, most_rows=100))
            for name in ("spend", "earlier"):
                assert (
                    sum(group_source_values(features[name], "amount")["used"])
                    == features[name]["columns"][-1]["value"]
                )


def test_contributions_sum_to_the_served_score_in_both_arms_without_logging(shop):
    shop.config["features"]["rate"] = {"kind": "target_encode", "of": "customers.region"}
    shop.config |= {"candidates": {"habit": HABIT}, "experiment": {"design": "split"}}
    shop.run_night(60)
    project = shop.load_project(60)

    explanations = [project.explain({"customer_id": key}, get_date(60)) for key in range(8)]

    assert not project.home.prediction_log_path.exists()
    served = project.score(pd.DataFrame({"customer_id": range(8), "as_of": str(get_date(60))}))
    assert set(served.arm) == {"champion", "challenger"}
    for explanation, row in zip(explanations, served.itertuples(), strict=True):
        margin = explanation["base_value"] + sum(
            feature["contribution"] for feature in explanation["features"]
        )
        assert 1 / (1 + np.exp(-margin)) == pytest.approx(row.score) == explanation["score"]
        assert ("habit" in index_features(explanation)) == (row.arm == "challenger")
        assert index_features(explanation)["rate"]["reads_labels"]
    json.dumps(explanations, allow_nan=False)


def test_listed_labels_reproduce_a_target_encoding_at_each_level(shop):
    levels = ["customers.region", "row.customer_id"]
    shop.config["features"] = {"rate": {"kind": "target_encode", "of": levels, "smoothing": 0}}
    shop.write_files(30)

    rate = index_features(shop.load_project(30).explain({"customer_id": 7}, get_date(22), most_rows=10_000))[
        "rate"
    ]

    sources = {source["table"]: source for source in rate["sources"]}
    for level, column in zip(levels, rate["columns"], strict=True):
        labels = sources[f"labels with this {level}"]
        used, later = (pd.DataFrame(labels[status]["rows"]) for status in ("used", "not_yet_known"))
        assert used.label.mean() == pytest.approx(column["value"])
        assert used["(known)"].max() < str(get_date(22)) <= later["(known)"].min()
    assert set(used.customer_id) == {7}


def test_table_row_is_looked_up_by_its_key(shop):
    shop.config["question"]["rows"] = {"table": "orders", "as_of": "ordered_at"}
    shop.config |= {"features": {"size": {"kind": "column", "of": "row.amount"}}, "candidates": {}}
    shop.write_config()
    order, project = shop.orders.iloc[500], shop.load_project()

    explanation = project.explain({"order_id": "500"})

    assert explanation["as_of"] == order.ordered_at.tz_localize("UTC").isoformat()
    assert explanation["features"][0]["columns"][0]["value"] == order.amount
    assert project.explain({"order_id": 500, "amount": "3"})["features"][0]["columns"][0]["value"] == 3
    with pytest.raises(featureproof.FeatureproofError, match="No row of orders matches"):
        project.explain({"order_id": -1})


def test_explain_command_prints_values_verbatim_and_reports_invalid_arguments(project_directory):
    def run_explain(*arguments):
        return CliRunner().invoke(
            app, ["explain", str(project_directory), *arguments], env={"COLUMNS": "200"}
        )

    options = ["--entity", "customer_id=7", "--as-of", "2024-01-10"]
    output = run_explain(*options).output
    assert "[red]Hull" in output and "orders: 2 rows left out, not yet known" in output
    assert (
        index_features(json.loads(run_explain(*options, "--json").output))["half"]["columns"][0]["value"] == 5
    )
    assert "as in customer_id=42" in str(run_explain("--entity", "7").exception)
    assert 'Did you mean "customer_id"?' in str(run_explain("--entity", "customer=7").exception)
    assert 'as_of: "soon" is not a time' in str(run_explain(*options[:3], "soon").exception)
