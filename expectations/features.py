"""The validation suite of one feature's columns, and the rules that it shares with the training matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.expectations.columns import build_column_rules
from featureproof.expectations.options import ColumnCheck
from featureproof.expectations.report import FailureDetails, RuleResult, ValidationReport
from featureproof.expectations.rules import Rule, evaluate_rules, expect_between
from featureproof.transforms.core.sparse import is_sparse

_INFINITY_HINT = "Correct the source, or pass the column through an expression, which makes infinities null."
_NULL_HINT = "Check the feature's `by` and `where`, and when its table becomes known."


@dataclass(frozen=True)
class ColumnProfile:
    null_rate: float
    infinity_count: int
    min: float | None
    """The lowest non-null value. None if there is none, or if the column is not numeric."""
    max: float | None


def profile_column(column: pd.Series) -> ColumnProfile:
    null_rate = float(1 - column.count() / len(column)) if len(column) else 0.0
    if null_rate == 1 or column.empty or not pd.api.types.is_numeric_dtype(column.dtype):
        return ColumnProfile(null_rate, 0, None, None)
    low, high = float(column.min()), float(column.max())
    infinity_count = _count_infinities(column) if np.isinf([low, high]).any() else 0
    return ColumnProfile(null_rate, infinity_count, low, high)


def validate_feature(
    frame: pd.DataFrame, *, name: str, identity: pd.DataFrame, checks: Mapping[str, ColumnCheck]
) -> ValidationReport:
    """Check that `frame` has a non-null value and no infinity, and passes the `checks` on its columns.

    `identity` has the entity and `as_of` of each row of `frame`, for the sample rows. One column may be null
    throughout, as a standard deviation over single events is, so `has_values` fails only if all are.
    """
    infinity_rules = list(build_infinity_rules(frame))
    own_checks = {column: check for column, check in checks.items() if column in frame}
    results = [] if infinity_rules else [RuleResult.create_passed(name, "finite")]
    if rules := [*infinity_rules, *build_column_rules(frame, own_checks)]:
        sample_source = identity.set_axis(frame.index).assign(
            **{column: frame[column] for rule in rules for column in rule.columns}
        )
        results += evaluate_rules(rules, sample_source, name)
    if frame.empty or any(column.count() for _, column in frame.items()):
        results.append(RuleResult.create_passed(name, "has_values", warn=True))
    else:
        results += [build_null_warning(name, str(column), len(frame)) for column in frame]
    return ValidationReport(tuple(results))


def build_infinity_rules(frame: pd.DataFrame) -> Iterator[Rule]:
    """Yield a `finite` rule for each column that has an infinity. A rule per column would be much slower."""
    for name, column in frame.items():
        if _count_infinities(column):
            is_infinite = pd.Series(np.isinf(column.to_numpy(dtype=float, na_value=np.nan)), dtype="int8")
            yield Rule(
                (str(name),), "finite", expect_between(is_infinite, high=0), "is infinite", _INFINITY_HINT
            )


def build_null_warning(subject: str, column: str, row_count: int) -> RuleResult:
    details = FailureDetails("is null in every row", _NULL_HINT)
    message = f'{subject}: "{column}" {details.problem} (has_values). {details.hint}'
    return RuleResult(subject, column, "has_values", False, True, row_count, message, details)


def _count_infinities(column: pd.Series) -> int:
    if not pd.api.types.is_float_dtype(column.dtype):
        return 0
    values = column.sparse.sp_values if is_sparse(column) else column
    return int(np.isinf(values).sum())
