"""Rules, which pair an expectation with its failure message, and their evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featureproof.expectations.report import FailureDetails, RuleResult
from featureproof.expectations.runner import Expectation, ExpectationResult, run_expectations
from featureproof.transforms.core.errors import suggest_correction

SAMPLE_ROWS = 3
SAMPLE_COLUMNS = 6
MAX_VALUE_LENGTH = 60


@dataclass(frozen=True)
class Rule:
    """A condition on a table or on its `columns`."""

    columns: tuple[str, ...]
    name: str
    expectation: Expectation
    problem: str
    """The description of a failure. For a row-level rule, it is followed by "in 3 of 100 rows"."""
    hint: str
    warn: bool = False
    is_row_level: bool = True


def expect_between(values: pd.Series, low: Any = None, high: Any = None, **options: Any) -> Expectation:
    """Expect each non-null value to be in `[low, high]`. None is unbounded."""
    return Expectation(
        "ExpectColumnValuesToBeBetween", values, {"min_value": low, "max_value": high, **options}
    )


def expect_in_set(values: pd.Series, allowed: Iterable[Any], **options: Any) -> Expectation:
    """Expect each non-null value to be in `allowed`."""
    return Expectation("ExpectColumnValuesToBeInSet", values, {"value_set": list(allowed), **options})


def expect_not_null(values: pd.Series, **options: Any) -> Expectation:
    """Expect no value to be null."""
    null_flags = np.where(values.isna(), np.float32("nan"), np.float32(0))
    return Expectation("ExpectColumnValuesToNotBeNull", pd.Series(null_flags), options)


def expect_unique(columns: pd.DataFrame, duplicate_keys: pd.DataFrame | None, **options: Any) -> Expectation:
    """Expect no two rows to be equal in all `columns`. Rows with a null are ignored.

    Rows that are equal in `duplicate_keys` count once.
    """
    codes = np.zeros(len(columns), dtype=np.int64)
    is_skipped = np.zeros(len(columns), dtype=bool)
    for _, column in _to_hashable_columns(columns).items():
        column_codes, values = pd.factorize(column)
        is_skipped |= column_codes < 0
        codes = pd.factorize(codes * (len(values) + 1) + column_codes)[0] if codes.any() else column_codes
    if duplicate_keys is not None:
        # Comparing whole rows is expensive, so only rows that share their code are compared.
        duplicate_indices = np.flatnonzero(~is_skipped & (np.bincount(codes + 1)[codes + 1] > 1))
        is_skipped[duplicate_indices] = (
            _to_hashable_columns(duplicate_keys.iloc[duplicate_indices]).duplicated().to_numpy()
        )
    return Expectation(
        "ExpectColumnValuesToBeUnique", pd.Series(np.where(is_skipped, np.nan, codes)), options
    )


def _to_hashable_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with list and struct columns converted to text."""
    nested = [
        name
        for name, dtype in frame.dtypes.items()
        if dtype == np.dtype(object) or dtype.type in (list, dict)
    ]
    texts = {name: pd.Series(map(repr, frame[name].tolist()), frame.index, "str") for name in nested}
    return frame.assign(**{name: text.where(frame[name].notna().to_numpy()) for name, text in texts.items()})


def expect_rows(frame: pd.DataFrame, hint: str) -> Rule:
    """Return the rule that `frame` is not empty. GX passes an empty frame on every value rule."""
    return Rule(
        (), "not_empty", expect_between(pd.Series([len(frame)]), 1), "has no rows", hint, is_row_level=False
    )


def expect_column(frame: pd.DataFrame, column: str, warn: bool = False) -> Rule:
    names = [str(name) for name in frame.columns]
    expectation = expect_in_set(pd.Series([column]), names)
    return Rule(
        (column,), "exists", expectation, "is missing", suggest_correction(column, names), warn, False
    )


@dataclass(frozen=True)
class PartialRuleResult:
    """The result of a rule on one partition."""

    rule: Rule
    """The rule, with its values removed to save memory."""
    result: ExpectationResult
    row_count: int
    samples: list[dict[str, str]]


def evaluate_rules(rules: Sequence[Rule], frame: pd.DataFrame, subject: str) -> list[RuleResult]:
    """Return the result of each rule, with sample rows from `frame`. `subject` is the table's name."""
    return [merge_partial_results([partial], subject) for partial in evaluate_partition(rules, frame)]


def evaluate_partition(
    rules: Sequence[Rule], frame: pd.DataFrame, identity: Sequence[str] = ()
) -> list[PartialRuleResult]:
    """Return each rule's result on `frame`. Sample rows show the rule's columns, then `identity`."""
    partial_results = []
    for rule, result in zip(
        rules, run_expectations([rule.expectation for rule in rules], SAMPLE_ROWS), strict=True
    ):
        sample_columns = [
            name for name in dict.fromkeys([*rule.columns, *identity, *frame.columns]) if name in frame
        ]
        samples = [
            {name: _format_value(frame[name].iloc[row_index]) for name in sample_columns[:SAMPLE_COLUMNS]}
            for row_index in (result.unexpected_indices if rule.is_row_level else ())
        ]
        rule_without_values = replace(rule, expectation=replace(rule.expectation, values=pd.Series()))
        partial_results.append(PartialRuleResult(rule_without_values, result, len(frame), samples))
    return partial_results


def merge_partial_results(partial_results: Sequence[PartialRuleResult], subject: str) -> RuleResult:
    """Return a rule's result on the whole table from its results on all partitions."""
    rule, results = partial_results[0].rule, [partial.result for partial in partial_results]
    column = ", ".join(rule.columns) or None
    unexpected = sum(partial.unexpected for partial in results) if rule.is_row_level else 0
    evaluated_count = sum(partial.evaluated_count for partial in results)
    error = next((partial.error for partial in results if partial.error), None)
    passed = all(partial.passed for partial in results)
    if unexpected and not error:  # `mostly` applies to the whole table, not to each partition
        passed |= (evaluated_count - unexpected) / evaluated_count >= rule.expectation.options.get(
            "mostly", 1
        )
    location = f'{subject}: "{column}"' if column else subject
    result = RuleResult(
        subject, column, rule.name, passed, rule.warn, unexpected, f"{location} passed {rule.name}."
    )
    if passed:
        return result
    if error:
        details = FailureDetails(f"could not be checked: {error.rstrip('.')}", "Check the column's type.")
    else:
        row_count = sum(partition.row_count for partition in partial_results)
        count_text = f" in {unexpected:,} of {row_count:,} rows" if rule.is_row_level else ""
        samples = [row for partition in partial_results for row in partition.samples][:SAMPLE_ROWS]
        details = FailureDetails(rule.problem + count_text, rule.hint, samples)
    lines = [f"{location} {details.problem} ({rule.name}). {details.hint}"]
    lines += ["  " + ", ".join(f"{name}={text}" for name, text in row.items()) for row in details.samples]
    return replace(result, message="\n".join(lines), details=details)


def _format_value(value: Any) -> str:
    if pd.isna(value) is True:
        return "null"
    # repr keeps a line break or a terminal escape in the data from acting on the log.
    text = repr(value) if isinstance(value, str) else " ".join(str(value).split())
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
