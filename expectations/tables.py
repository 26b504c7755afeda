"""The validation suite of a source table, derived from its configuration."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Protocol

import pandas as pd

from featureproof.expectations.columns import build_column_rules, infer_column_types
from featureproof.expectations.options import ColumnCheck, Staleness
from featureproof.expectations.report import ValidationReport
from featureproof.expectations.rules import (
    PartialRuleResult,
    Rule,
    evaluate_partition,
    expect_between,
    expect_column,
    expect_not_null,
    expect_rows,
    expect_unique,
    merge_partial_results,
)
from featureproof.transforms.core.progress import report_progress
from featureproof.transforms.core.row_hashes import hash_rows


class PartitionedRows(Protocol):
    """A table's rows in partitions. All versions of a key are in the same partition."""

    @property
    def count(self) -> int: ...

    def map_partitions[T](self, work: Callable[[pd.DataFrame], T], by: str | None = None) -> list[T]:
        """Return `work` applied to each partition. With `by`, the rows are repartitioned by that column."""


@dataclass(frozen=True)
class _SinglePartition:
    frame: pd.DataFrame
    count: int = 1

    def map_partitions[T](self, work: Callable[[pd.DataFrame], T], by: str | None = None) -> list[T]:
        return [work(self.frame)]


def validate_table(
    rows: pd.DataFrame | PartitionedRows,
    *,
    table: str,
    key: Sequence[str] = (),
    version: str | None = None,
    tie_breakers: Sequence[str] = (),
    required: Sequence[str] = (),
    checks: Mapping[str, ColumnCheck] = MappingProxyType({}),
    stale_after: Staleness | None = None,
    newest: pd.Timestamp | None = None,
    now: pd.Timestamp,
) -> ValidationReport:
    """Check that the table has rows, a valid key and fresh data, and passes `checks`.

    `key` and `required` columns may not be null. Rows that share a key and a `version` (the `known_at`
    column, if any) must be exact repeats; a row whose version is null is not yet known, and is left out.
    Rows that differ in one of `tie_breakers` (the `sequence` and `valid_to` columns) are separate versions.
    `newest` is when the latest row became known. Calendar days and bounds without a zone are in `now`'s zone.
    """
    partitions: PartitionedRows = _SinglePartition(rows) if isinstance(rows, pd.DataFrame) else rows
    identity = list(dict.fromkeys([*key, *([version] if version else [])]))
    checks, freshness_rules = (
        dict(checks),
        [_build_freshness_rule(stale_after, newest, now)] if stale_after else [],
    )
    column_types = _infer_table_types(partitions, list(checks)) if partitions.count > 1 and checks else None

    def validate_partition(frame: pd.DataFrame) -> list[PartialRuleResult]:
        rules = [expect_rows(frame, "Check its source and its `where`.")]
        if len(frame):
            missing = [name for name in dict.fromkeys([*identity, *required]) if name not in frame]
            rules += [expect_column(frame, name) for name in missing]
            if not missing:
                rules += _build_key_rules(frame, key, identity, required, tie_breakers)
                rules += build_column_rules(frame, checks, key, now.tz, column_types)
            rules += freshness_rules
        return evaluate_partition(rules, frame, identity)

    def validate_uniqueness(name: str, frame: pd.DataFrame) -> PartialRuleResult:
        rules = build_column_rules(frame, {name: checks[name]}, key, now.tz, column_types)
        return evaluate_partition([rule for rule in rules if rule.name == "unique"], frame, identity)[0]

    with report_progress(f"validating {table}"):
        partition_results, results = partitions.map_partitions(validate_partition), []
    for partial_results in zip(
        *(
            [suite_results for suite_results in partition_results if suite_results[0].row_count]
            or partition_results[:1]
        ),
        strict=True,
    ):
        rule = partial_results[0].rule
        if rule.name == "unique" and partitions.count > 1:  # duplicates may be in other partitions
            partial_results = tuple(
                partitions.map_partitions(partial(validate_uniqueness, rule.columns[0]), by=rule.columns[0])
            )
        results.append(merge_partial_results(partial_results, table))
    return ValidationReport(tuple(results))


def _infer_table_types(partitions: PartitionedRows, names: list[str]) -> dict[str, str]:
    """Return the types of the columns `names`. Partitions can disagree only on integer versus number."""
    column_types: dict[str, str] = {}
    for partition_types in partitions.map_partitions(partial(infer_column_types, names=names)):
        column_types |= {
            name: column_type
            for name, column_type in partition_types.items()
            if column_types.get(name) != "number"
        }
    return column_types


def _build_key_rules(
    frame: pd.DataFrame,
    key: Sequence[str],
    identity: list[str],
    required: Sequence[str],
    tie_breakers: Sequence[str],
) -> Iterator[Rule]:
    for name in dict.fromkeys([*key, *required]):
        requirement = "Every row needs its key" if name in key else "Every row needs it"
        hint = f"{requirement}: correct the source, or leave these rows out with `where`."
        yield Rule((name,), "not_null", expect_not_null(frame[name]), "is null", hint)
    if key:
        hint = (
            "Two versions of a key cannot become known at once. If they are changes to one row, order them "
            "with `sequence: COLUMN`; if they are different rows, add to `key`."
            if len(identity) > len(key)
            else "Correct the source, add to `key`, or declare `known_at` if these are versions of one row."
        )
        problem = "is repeated with different values"
        versions = frame[identity]
        if tie_breakers:  # hashed, since a null tie breaker is a value and a null version is not
            versions = versions.assign(__tie_breaker=hash_rows(frame, tie_breakers))
        yield Rule(tuple(identity), "unique_key", expect_unique(versions, frame), problem, hint)


def _build_freshness_rule(staleness: Staleness, newest: pd.Timestamp | None, now: pd.Timestamp) -> Rule:
    max_age = staleness.after
    if newest is None or pd.isna(newest):
        age, problem = float("inf"), "is stale: none of its rows is known yet"
    else:
        newest = newest.tz_convert(now.tz)
        elapsed = now.tz_localize(None) - newest.tz_localize(None) if max_age.is_calendar else now - newest
        age = elapsed // pd.Timedelta(microseconds=1)
        problem = (
            f"is stale: its newest row is from {newest:%Y-%m-%d %H:%M}, "
            f"more than {max_age} before {now:%Y-%m-%d %H:%M %Z}"
        )
    hint = f"Check the job that loads it, or write `stale_after: {{after: {max_age}, warn: true}}`."
    return Rule(
        (),
        "stale_after",
        expect_between(pd.Series([age]), high=max_age.microseconds),
        problem,
        hint,
        staleness.warn,
        False,
    )
