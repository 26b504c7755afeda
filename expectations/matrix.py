"""The validation suite of the training matrix."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd

from featureproof.expectations.columns import build_column_rules
from featureproof.expectations.features import build_infinity_rules, build_null_warning
from featureproof.expectations.options import ColumnCheck
from featureproof.expectations.report import RuleResult, ValidationReport
from featureproof.expectations.rules import (
    Rule,
    evaluate_rules,
    expect_between,
    expect_in_set,
    expect_not_null,
    expect_rows,
)
from featureproof.expectations.runner import Expectation
from featureproof.transforms.models.task import Task

SUBJECT = "training matrix"
LABEL = "label"


def validate_matrix(
    frame: pd.DataFrame,
    *,
    label: pd.Series,
    task: Task,
    checks: Mapping[str, ColumnCheck] = MappingProxyType({}),
) -> ValidationReport:
    """Check that `frame` has rows and no infinities, that `label` suits `task` and varies, and `checks`.

    `label` is aligned with `frame` by position. A column that is null in every row is a warning.
    """
    rules = [expect_rows(frame, "No label has settled yet: bring more history, or shorten the label's span.")]
    if not len(frame):
        return ValidationReport(tuple(evaluate_rules(rules, frame, SUBJECT)))
    rules += _build_label_rules(label, task)
    infinity_rules = list(build_infinity_rules(frame))
    rules += [*build_column_rules(frame, checks), *infinity_rules]
    results = evaluate_rules(rules, frame.assign(**{LABEL: label.array}), SUBJECT)
    if not infinity_rules:
        results.append(RuleResult.create_passed(SUBJECT, "finite"))
    null_warnings = [
        build_null_warning(SUBJECT, str(name), len(frame))
        for name, column in frame.items()
        if not column.count()
    ]
    results += null_warnings or [RuleResult.create_passed(SUBJECT, "has_values", warn=True)]
    return ValidationReport(tuple(results))


def _build_label_rules(label: pd.Series, task: Task) -> Iterator[Rule]:
    values = label.astype("float64")
    hint = "Check `question.label` and the table that it reads."
    yield Rule((LABEL,), "not_null", expect_not_null(values), "is null", hint)
    if task.classes:
        yield Rule((LABEL,), "binary", expect_in_set(values, list(task.classes)), "is neither 0 nor 1", hint)
    else:
        max_float = float(np.finfo(float).max)
        yield Rule((LABEL,), "finite", expect_between(values.abs(), high=max_float), "is infinite", hint)
    if values.notna().any():
        extremes = pd.Series([values.min(), values.max()])
        expectation = Expectation("ExpectColumnUniqueValueCountToBeBetween", extremes, {"min_value": 2})
        problem = f"is {values.max():g} in every row, so there is nothing to learn"
        name = "both_classes" if task.classes else "not_constant"
        yield Rule((LABEL,), name, expectation, problem, f"{hint} More history may help.", is_row_level=False)
