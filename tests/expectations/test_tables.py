import json
from dataclasses import asdict
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.expectations.options import ColumnCheck, Staleness
from featureproof.expectations.rules import expect_between
from featureproof.expectations.runner import run_expectations
from featureproof.expectations.tables import validate_table

TIMEZONE = "America/New_York"
NOW = pd.Timestamp("2025-03-10 02:00", tz=TIMEZONE)
ORDERS = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "amount": [5.0, -2.5, np.nan, 40.0],
        "items": pd.array([1, None, 3, 3], dtype="Int64"),
        "whole": [1.0, np.nan, 20.0, 3.0],
        "price": pd.array(
            [Decimal("1.5"), None, Decimal(2), Decimal(3)], dtype=pd.ArrowDtype(pa.decimal128(5, 2))
        ),
        "status": pd.array(["paid", "paid!", None, "支払"], dtype="str"),
        "grade": pd.Categorical(["1", "2", None, "3"]),
        "paid": pd.array([True, None, False, True], dtype="boolean"),
        "at": pd.to_datetime(["2025-03-01 04:59", "2025-03-01 05:00", None, "2025-03-05 00:00"], utc=True),
        "day": pd.array(
            [date(2025, 3, 1), None, date(2025, 2, 1), date(2025, 4, 1)], pd.ArrowDtype(pa.date32())
        ),
        "nothing": np.nan,
        "answer": pd.array(["true", "unsure", "TRUE", "false"], dtype="str"),
        "tags": pd.array([[1], None, [1], None], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
    },
    index=[9, 9, 0, 1],
)


def validate_orders(frame=ORDERS, checks=None, **declared):
    checks = {name: ColumnCheck(**check) for name, check in (checks or {}).items()}
    return validate_table(frame, table="orders", checks=checks, now=NOW, **declared)


def summarize_failures(report):
    return [(result.column, result.rule, result.unexpected) for result in report.failures]


@pytest.mark.parametrize(
    ("column", "check", "failures"),
    [
        ("amount", {"min": 0, "max": 40}, {"min": 1}),
        ("amount", {"min": 0, "mostly": 0.6}, {}),
        ("amount", {"not_null": True, "type": "integer"}, {"not_null": 1, "type": 0}),
        (
            "items",
            {"unique": True, "max": 2, "one_of": [1], "type": "number"},
            {"max": 2, "unique": 2, "one_of": 2},
        ),
        ("whole", {"type": "integer", "matches": r"\d", "one_of": [1, 3, 20]}, {"matches": 1}),
        ("price", {"type": "number", "max": 2}, {"max": 1}),
        ("status", {"matches": r"\w+", "one_of": "paid", "type": "text"}, {"one_of": 2, "matches": 1}),
        ("status", {"min": 0}, {"min": 0}),
        ("grade", {"one_of": [1, 2], "type": "text", "unique": True}, {"one_of": 1}),
        ("paid", {"one_of": [True], "type": "boolean"}, {"one_of": 1}),
        ("at", {"min": "2025-03-01", "type": "timestamp"}, {"min": 1}),
        ("at", {"max": "2025-03-01T04:59:00Z"}, {"max": 2}),
        ("day", {"min": "2025-03-01", "max": "2025-04-01", "type": "date"}, {"min": 1}),
        ("nothing", {"not_null": True}, {"not_null": 4}),
        ("id", {"one_of": ["1", "2.0", "03", "none"]}, {"one_of": 2}),
        ("answer", {"one_of": [True, "unsure"]}, {"one_of": 1}),
        ("tags", {"unique": True}, {"unique": 2}),
        ("amout", {"min": 0}, {"exists": 0}),
    ],
)
def test_a_check_counts_its_violations(column, check, failures):
    report = validate_orders(checks={column: check})
    assert summarize_failures(report) == [(column, rule, count) for rule, count in failures.items()]
    assert "could not be checked" not in report.message


def test_a_failure_names_table_column_rule_rows_and_remedy():
    report = validate_orders(ORDERS[["status", "id", "amount"]], {"amount": {"min": 0}}, key=["id"])
    assert report.message == (
        'orders: "amount" is below 0 in 1 of 4 rows (min). '
        "Correct the data, or loosen the check with `mostly` or `warn: true`.\n"
        "  amount=-2.5, id=2, status='paid!'"
    )
    assert json.loads(json.dumps(asdict(report)))["results"][-1]["unexpected"] == 1


def test_warnings_do_not_fail_the_report():
    report = validate_orders(checks={"amount": {"min": 0, "warn": True}, "nothing": {"min": 0}})
    assert report.passed
    assert [result.rule for result in report.warnings] == ["min", "has_values"]
    assert report.message.startswith('Warning: orders: "amount" is below 0')


def test_an_empty_table_fails():
    report = validate_orders(ORDERS.iloc[:0], {"amount": {"min": 0}}, key=["id"])
    assert summarize_failures(report) == [(None, "not_empty", 0)]
    assert report.message.startswith("orders has no rows")


def test_declared_columns_must_exist_and_be_non_null():
    assert summarize_failures(validate_orders(key=["id", "status"], required=["at"])) == [
        ("status", "not_null", 1),
        ("at", "not_null", 1),
    ]
    assert '"idd" is missing (exists). Did you mean "id"?' in validate_orders(key=["idd"]).message


def test_versions_and_exact_repeats_do_not_break_a_key():
    frame = pd.DataFrame(
        {
            "id": ["a", "a", "a", "b", "b"],
            "known": pd.to_datetime(["2025-01-01", "2025-01-01", "2025-01-02", None, None]),
            "email": ["x", "x", "x", "y", "z"],
            "tags": [[1], [1], [1], [], []],
            "more": pd.array([[1], [1], [1], [], []], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        }
    )
    assert validate_orders(frame, {"email": {"unique": True}}, key=["id"], version="known").passed
    assert summarize_failures(validate_orders(frame, key=["id"])) == [("id", "unique_key", 4)]
    frame.loc[1, "email"] = "y"
    report = validate_orders(frame, {"email": {"unique": True}}, key=["id"], version="known")
    assert summarize_failures(report) == [("id, known", "unique_key", 2), ("email", "unique", 2)]
    assert "id='a', known=2025-01-01 00:00:00, email='y'" in report.message


@pytest.mark.parametrize("seed", range(5))
def test_duplicate_keys_agree_with_pandas(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, [seed + 1, 4, 6, 2], (80, 4)), columns=["a", "b", "known", "value"])
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    duplicates = (
        frame.drop_duplicates().dropna(subset=["a", "b", "known"]).duplicated(["a", "b", "known"], keep=False)
    )
    assert validate_orders(frame, key=["a", "b"], version="known").results[-1].unexpected == duplicates.sum()


@pytest.mark.parametrize(
    ("newest", "after", "fresh"),
    [
        ("2025-03-08 02:00", "2d", True),
        ("2025-03-08 01:30", "2d", False),
        ("2025-03-08 01:30", "48h", True),  # The clocks went forward in between.
        (None, "2d", False),
    ],
)
def test_a_table_goes_stale_by_the_local_calendar(newest, after, fresh):
    newest = newest and pd.Timestamp(newest, tz=TIMEZONE).tz_convert("UTC")
    report = validate_orders(stale_after=Staleness(after=after), newest=newest)
    assert report.passed == fresh
    assert ("orders is stale" in report.message) != fresh
    assert validate_orders(stale_after=Staleness(after=after, warn=True), newest=newest).passed


def test_an_error_inside_an_expectation_is_a_failure_with_its_reason():
    failed, passed = run_expectations(
        [expect_between(pd.Series(["a"]), 0), expect_between(pd.Series([1]), 0)], 3
    )
    assert (failed.passed, passed.passed, passed.error) == (False, True, None)
    assert "same type" in failed.error


def test_validation_prints_nothing_and_writes_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert validate_orders(key=["id"]).message == "All 3 checks passed."
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
