"""The suite and the profile of one feature's columns."""

import numpy as np
import pandas as pd
import pytest

from featureproof.expectations.features import ColumnProfile, profile_column, validate_feature
from featureproof.expectations.options import ColumnCheck


def validate_columns(checks=None, **columns):
    frame = pd.DataFrame(columns)
    identity = pd.DataFrame({"customer_id": np.arange(len(frame)) + 100})
    checks = {name: ColumnCheck(**options) for name, options in (checks or {}).items()}
    return validate_feature(frame, name="spend", identity=identity, checks=checks)


def list_failures(report):
    return [(result.column, result.rule, result.unexpected) for result in report.results if not result.passed]


@pytest.mark.parametrize(
    "columns",
    [
        {"mean": [np.nan] * 999 + [1e300], "std": [np.nan] * 1000},
        {"constant": [0, 0], "flag": [True, False], "city": pd.Categorical(["a", None]), "text": ["x", None]},
        {"word": pd.arrays.SparseArray([0.0, 2.0], fill_value=0)},
        {"no_rows": np.zeros(0)},
        {},
    ],
)
def test_valid_columns_pass_by_default(columns):
    assert list_failures(validate_columns(**columns)) == []


def test_a_feature_without_any_value_fails():
    report = validate_columns(mean=[np.nan] * 2, city=pd.Series([None] * 2, dtype="str"))

    assert list_failures(report) == [("mean", "has_values", 2), ("city", "has_values", 2)]


def test_failures_have_sample_rows_and_ignore_the_checks_of_other_features():
    checks = {"total": {"max": 10}, "mean": {"not_null": True, "mostly": 0.8}, "other": {"min": 0}}

    report = validate_columns(checks, total=[1, 11, 2, 3], mean=[-np.inf, 1, np.nan, 2])

    assert list_failures(report) == [("mean", "finite", 1), ("total", "max", 1), ("mean", "not_null", 1)]
    infinite, above_max, _ = (failure.details for failure in report.failures)
    assert (above_max.problem, above_max.samples[0]["customer_id"]) == ("is above 10 in 1 of 4 rows", "101")
    assert (infinite.samples[0]["mean"], infinite.samples[0]["customer_id"]) == ("-inf", "100")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, np.nan, -2, np.inf], ColumnProfile(0.25, 1, -2, np.inf)),
        (pd.arrays.SparseArray([0.0, 0.0, 3.0], fill_value=0), ColumnProfile(0, 0, 0, 3)),
        (pd.array([None, 4], dtype="Int64"), ColumnProfile(0.5, 0, 4, 4)),
        (pd.Categorical(["a", None]), ColumnProfile(0.5, 0, None, None)),
        ([np.nan], ColumnProfile(1, 0, None, None)),
        (np.zeros(0), ColumnProfile(0, 0, None, None)),
    ],
)
def test_profile(values, expected):
    assert profile_column(pd.Series(values)) == expected
