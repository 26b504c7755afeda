from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

from featureproof import examples
from featureproof.evaluation.leakage_screen import screen_column
from featureproof.transforms.models.task import create_task

ROW_COUNT = 20_000
GENERATOR = np.random.default_rng(0)
LABEL = (GENERATOR.random(ROW_COUNT) < 0.25).astype(float)
NOISE, OTHER = GENERATOR.normal(size=(2, ROW_COUNT))
UNIFORM = GENERATOR.random(ROW_COUNT)
DATED_AND_UNDATED = pytest.mark.parametrize("undated", [True, False], ids=["undated", "dated"])


def screen_values(values, label=LABEL, *, metric="log_loss", undated=True, unit=None):
    unit = np.arange(len(label)) if unit is None else np.asarray(unit)
    return screen_column(
        pd.Series(values), np.asarray(label), task=create_task(metric), undated=undated, unit=unit
    )


def read_example_table(path):
    return pd.read_parquet(Path(examples.__file__).parent / path)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("auc", "if_undated", "if_dated"),
    [(0.83, False, False), (0.87, True, False), (0.96, True, False), (0.98, True, True)],
)
def test_the_auc_limits_are_85_and_97(sign, auc, if_undated, if_dated):
    values = sign * (NOISE + LABEL * np.sqrt(2) * ndtri(auc))
    assert [bool(screen_values(values, undated=undated)) for undated in (True, False)] == [
        if_undated,
        if_dated,
    ]


@DATED_AND_UNDATED
@pytest.mark.parametrize(
    "values",
    [
        LABEL > 0,
        np.where(LABEL > 0, "closed", "open"),
        np.where(LABEL > 0, NOISE, np.nan),
        np.where(LABEL > 0, 0.1 * NOISE, 5 * np.sign(NOISE)),
        pd.arrays.SparseArray(LABEL * UNIFORM, fill_value=0.0),
        pd.array(LABEL.astype(int), dtype="Int64"),
    ],
    ids=["flag", "status", "gap", "middle", "sparse", "nullable"],
)
def test_an_encoding_of_the_label_is_suspected(values, undated):
    assert "alone it reaches an AUC of 1.000" in screen_values(values, undated=undated)


@pytest.mark.parametrize(
    ("marked", "others", "expected_text"),
    [
        (np.nan, NOISE, "where it is null"),
        (-999, NOISE, "where it is -999"),
        ("refunded", np.where(NOISE > 0, "web", "app"), 'where it is "refunded"'),
        (1 + UNIFORM, 0, "where it is from 1"),
    ],
)
def test_a_leak_in_a_few_rows_is_suspected_by_its_group(marked, others, expected_text):
    leaked = (LABEL > 0) & (UNIFORM < 0.05)
    reason = screen_values(np.where(leaked, marked, others))
    assert reason.startswith(f"of the {leaked.sum()} rows {expected_text}")
    assert "100.0% have the label 1" in reason


@DATED_AND_UNDATED
def test_a_leak_of_a_rare_label_is_suspected(undated):
    fraud = np.arange(100_000) % 1000 == 0
    status = np.where(np.arange(100_000) % 3000 == 0, "chargeback", "paid")
    assert '34 rows where it is "chargeback"' in screen_values(status, fraud, undated=undated)


@pytest.mark.parametrize(("flagged", "hits"), [(1, 1), (4, 2), (100, 30)])
def test_a_small_risky_group_does_not_make_the_other_rows_suspect(flagged, hits):
    label = (np.arange(ROW_COUNT) < hits) | (UNIFORM < 0.004)
    assert screen_values(np.arange(ROW_COUNT) < flagged, label) is None


@DATED_AND_UNDATED
@pytest.mark.parametrize("rows", [0, 1, 8, 30, 200, 3000])
def test_noise_is_not_suspected_in_a_table_of_any_size(rows, undated):
    generator = np.random.default_rng(rows)
    for _ in range(20):
        label = generator.random(rows) < generator.choice([0.02, 0.3, 0.9])
        for values in (generator.normal(size=rows), generator.integers(0, 1 + rows // 5, rows).astype(str)):
            assert screen_values(values, label, undated=undated) is None


def test_a_strong_gradual_predictor_is_not_suspected():
    assert screen_values(NOISE, expit(3 * NOISE) > UNIFORM, undated=False) is None


def test_inactive_entities_that_all_churn_are_not_suspected():
    dormant = UNIFORM < 0.2
    assert screen_values(np.where(dormant, np.nan, NOISE), dormant | (LABEL > 0), undated=False) is None


def test_a_column_that_only_identifies_units_is_not_suspected():
    unit = np.arange(ROW_COUNT) % 200
    assert screen_values(unit.astype(str), LABEL[unit], unit=unit) is None
    assert screen_values(NOISE[unit], LABEL[unit], unit=unit) is None


def test_rows_without_a_unit_and_tables_of_one_unit_are_screened():
    assert "AUC" in screen_values(LABEL, unit=np.full(ROW_COUNT, -1))
    assert "AUC" in screen_values(LABEL, unit=np.zeros(ROW_COUNT))


@DATED_AND_UNDATED
def test_a_number_is_screened_by_rank_correlation(undated):
    amount = np.exp(2 * NOISE)
    assert "rank correlation" in screen_values(1.2 * amount, amount, metric="rmse", undated=undated)
    assert screen_values(NOISE + OTHER, amount, metric="rmse", undated=undated) is None


@DATED_AND_UNDATED
@pytest.mark.parametrize(
    "values", [np.full(ROW_COUNT, np.nan), np.ones(ROW_COUNT), pd.array([None] * ROW_COUNT, "str")]
)
def test_a_column_that_never_changes_is_not_suspected(values, undated):
    assert screen_values(values, undated=undated) is None


@DATED_AND_UNDATED
def test_real_flights_leak_through_the_tail_number_and_the_delay_only(undated):
    flights = read_example_table("flights/data/flights.parquet")
    columns = flights[["carrier", "origin", "dest", "flight", "distance", "tailnum", "dep_delay"]]
    columns = columns.assign(hour=flights.scheduled_at.dt.hour)
    late = ~(flights.dep_delay <= 15)
    findings = {name: screen_values(values, late, undated=undated) for name, values in columns.items()}
    assert [name for name in findings if findings[name]] == ["tailnum", "dep_delay"]
    assert "sampled rows where it is null, 100.0% have the label 1" in findings["tailnum"]


def test_real_purchases_leak_through_the_last_purchase_only():
    lines, pair = read_example_table("retail/data/lines.parquet"), ["household_id", "product_id"]
    rows = lines.assign(day=lines.bought_at.dt.floor("D")).drop_duplicates([*pair, "day"])
    days = rows.groupby(pair).day
    rows = rows.assign(
        again=(days.shift(-1) - rows.day).dt.days <= 28,
        earlier_purchases=days.cumcount(),
        days_since=(rows.day - days.shift()).dt.days,
        days_to_last=(days.transform("max") - rows.day).dt.days,
    )
    rows = rows[rows.day < "2017-12-01"].merge(read_example_table("retail/data/products.parquet"), how="left")
    valid_columns = ["earlier_purchases", "days_since", "paid", "department", "product_type", "household_id"]
    findings = {
        name: screen_values(rows[name], rows.again, unit=rows.household_id)
        for name in [*valid_columns, "days_to_last"]
    }
    assert [name for name in findings if findings[name]] == ["days_to_last"]


def test_the_purest_of_many_valid_categories_is_not_suspected():
    generator = np.random.default_rng(0)
    rates = np.array([0.003, 0.02, 0.04, 0.1, 0.15, 0.2, 0.25, 0.3, 0.3, 0.35, 0.4, 0.4])
    department = generator.integers(len(rates), size=60_000)
    label = generator.random(60_000) < rates[department]
    options = {"task": create_task("log_loss"), "undated": True, "unit": np.arange(60_000)}
    values = pd.Series(department).astype("str")

    assert screen_column(values, label, **options) is None
    assert '"0"' in screen_column(values, label & (department > 0), **options)
