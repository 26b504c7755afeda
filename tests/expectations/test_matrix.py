import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from featureproof.expectations.matrix import validate_matrix
from featureproof.expectations.options import ColumnCheck
from featureproof.transforms.models.task import create_task

BINARY, REGRESSION = create_task("log_loss"), create_task("rmse")
FRAME = pd.DataFrame(
    {
        "spend": [1.0, np.nan, 3.0],
        "ratio": pd.array([1.0, None, 2.0], dtype="Float64"),
        "city": pd.array(["a", None, "b"], dtype="str"),
        "plan": pd.Categorical([1, None, 2]),
        "word": pd.arrays.SparseArray([0.0, 0.5, 0.0], fill_value=0.0),
    }
)
LABEL = pd.Series([0, 1, 1], index=[5, 6, 7])


def summarize_results(results):
    return [(result.column, result.rule, result.unexpected) for result in results]


def test_a_valid_matrix_passes():
    report = validate_matrix(FRAME, label=LABEL, task=BINARY)
    assert report.passed
    assert not report.warnings
    assert validate_matrix(FRAME[[]], label=LABEL.astype("boolean"), task=BINARY).passed


def test_a_matrix_needs_rows():
    report = validate_matrix(FRAME.iloc[:0], label=LABEL.iloc[:0], task=BINARY)
    assert report.message.startswith("training matrix has no rows")


@pytest.mark.parametrize(
    ("label", "task", "rule", "message"),
    [
        ([1, 1, 1], BINARY, "both_classes", "is 1 in every row"),
        ([0, 1, 2], BINARY, "binary", "label=2, spend=3.0"),
        ([0, 1, None], BINARY, "not_null", "is null in 1 of 3 rows"),
        ([None, None, None], BINARY, "not_null", "is null in 3 of 3 rows"),
        ([2.5, 2.5, 2.5], REGRESSION, "not_constant", "is 2.5 in every row"),
        ([0, 1, -np.inf], REGRESSION, "finite", "is infinite in 1 of 3 rows"),
    ],
)
def test_a_label_must_be_learnable(label, task, rule, message):
    report = validate_matrix(FRAME, label=pd.Series(label), task=task)
    assert [result.rule for result in report.failures] == [rule]
    assert message in report.message


def test_infinities_fail_and_empty_columns_warn():
    frame = FRAME.assign(
        spend=[np.inf, -np.inf, 1], word=pd.arrays.SparseArray([0, np.inf, 0], fill_value=0.0), city=None
    )
    report = validate_matrix(frame, label=LABEL, task=BINARY)
    assert summarize_results(report.failures) == [("spend", "finite", 2), ("word", "finite", 1)]
    assert summarize_results(report.warnings) == [("city", "has_values", 3)]
    assert (
        '"spend" is infinite in 2 of 3 rows' in json.loads(json.dumps(asdict(report.failures[0])))["message"]
    )


def test_every_bad_column_is_reported_and_the_message_stays_short():
    report = validate_matrix(pd.DataFrame(np.full((3, 300), np.inf)), label=LABEL, task=BINARY)
    assert len(report.failures) == 300
    assert report.message.endswith("And 280 more.")


def test_checks_apply_to_every_type_of_column():
    checks = {"word": ColumnCheck(max=0.1), "plan": ColumnCheck(min=2), "city": ColumnCheck(not_null=True)}
    report = validate_matrix(FRAME, label=LABEL, task=BINARY, checks=checks)
    assert summarize_results(report.failures) == [
        ("word", "max", 1),
        ("plan", "min", 1),
        ("city", "not_null", 1),
    ]
