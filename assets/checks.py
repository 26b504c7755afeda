"""Asset checks: their declarations, and their results as tables."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from featureproof.assets.metadata import to_table_metadata
from featureproof.expectations.report import (
    MAX_REPORTED_RESULTS,
    FailureDetails,
    RuleResult,
    ValidationReport,
)


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    blocking: bool = False


@dataclass(frozen=True)
class OutputSummary:
    """What Dagster shows about a step's output."""

    metadata: Mapping[str, Any]
    check_failures: Mapping[Check, str | None] = field(default_factory=dict)
    """The message of each check that failed, with one line per problem."""
    check_metadata: Mapping[Check, Mapping[str, Any]] = field(default_factory=dict)
    rule_results: Mapping[Check, Sequence[RuleResult]] = field(default_factory=dict)
    """The results of each check that is a suite of expectations."""
    skipped_checks: Collection[Check] = ()
    """The checks that were not evaluated, because a blocking check failed first."""

    def get_failure(self, check: Check) -> str | None:
        """Return the full message of `check`, or None if it did not fail."""
        failures = _filter_failures(self.rule_results.get(check, ()))
        return ValidationReport(failures).message if failures else self.check_failures.get(check) or None


EXPECTATIONS = Check("expectations", "The Great Expectations suite. A failure stops the run.", blocking=True)
LENIENT_EXPECTATIONS = Check("lenient_expectations", "The expectations whose failure is only a warning.")


def split_results(report: ValidationReport) -> dict[Check, list[RuleResult]]:
    """Return the results of `report` by the check that they belong to."""
    return {
        EXPECTATIONS: [result for result in report.results if not result.warn],
        LENIENT_EXPECTATIONS: [result for result in report.results if result.warn],
    }


def build_check_specs(checks: Sequence[Check], key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(check.name, asset=key, description=check.description, blocking=check.blocking)
        for check in checks
    ]


def build_check_results(checks: Sequence[Check], summary: OutputSummary) -> list[dg.AssetCheckResult]:
    """Return the results of those `checks` that were evaluated."""
    return [_build_check_result(check, summary) for check in checks if not _is_skipped(check, summary)]


def build_check_failure(checks: Sequence[Check], summary: OutputSummary) -> dg.Failure | None:
    """Return the step's failure if a blocking check failed. The details are in the check's result."""
    names = [f'"{check.name}"' for check in checks if check.blocking and summary.get_failure(check)]
    if not names:
        return None
    return dg.Failure(
        f"The check {' and '.join(names)} failed. The asset's Checks tab has the details.",
        allow_retries=False,
    )


def tabulate_failures(failures: Sequence[RuleResult]) -> dg.MetadataValue:
    return to_table_metadata([_to_failure_record(failure) for failure in failures])


def _is_skipped(check: Check, summary: OutputSummary) -> bool:
    """Whether `check` is in `skipped_checks`, or a suite that failed stopped before the check's rules."""
    if check in summary.skipped_checks:
        return True
    return summary.rule_results.get(check) == [] and summary.get_failure(EXPECTATIONS) is not None


def _build_check_result(check: Check, summary: OutputSummary) -> dg.AssetCheckResult:
    message = summary.get_failure(check)
    if results := summary.rule_results.get(check):
        description, metadata = _describe_results(results)
    elif message:
        description, metadata = _describe_message(message)
    else:
        description, metadata = None, {}
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=not message,
        severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        description=description,
        metadata={**metadata, **summary.check_metadata.get(check, {})},
    )


def _describe_message(message: str) -> tuple[str, dict[str, Any]]:
    lines = message.splitlines()
    description = "1 problem." if len(lines) == 1 else f"{len(lines):,} problems."
    return description, {"problems": to_table_metadata([{"problem": line} for line in lines])}


def _describe_results(results: Sequence[RuleResult]) -> tuple[str, dict[str, Any]]:
    """Return a one-line description of `results`, and tables of the failures and their sample rows."""
    failures = _filter_failures(results)
    if not failures:
        return f"{len(results):,} of {len(results):,} expectations passed.", {}
    shown = failures[:MAX_REPORTED_RESULTS]
    metadata = {"failures": tabulate_failures(shown)}
    samples = [
        {"failed rule": " ".join(filter(None, [failure.column, f"({failure.rule})"])), **row}
        for failure in shown
        for row in (failure.details.samples if failure.details else ())
    ]
    if samples:
        metadata["sample rows"] = to_table_metadata(samples)
    return f"{len(failures):,} of {len(results):,} expectations failed.", metadata


def _to_failure_record(failure: RuleResult) -> dict[str, Any]:
    details = failure.details or FailureDetails(failure.message, "")
    return {"column": failure.column, "rule": failure.rule, "problem": details.problem, "fix": details.hint}


def _filter_failures(results: Sequence[RuleResult]) -> tuple[RuleResult, ...]:
    return tuple(result for result in results if not result.passed)
