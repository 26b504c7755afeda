"""Warning messages about drift, skew, live tests and source history."""

from collections.abc import Mapping, Sequence

from featureproof.evaluation.skew import SKEW_THRESHOLD
from featureproof.ingestion.findings import HistoryFinding
from featureproof.stats.drift import DRIFT_THRESHOLD
from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.records import LiveTest

MAX_LISTED_COUNT = 5


def format_drift_warning(drift: Mapping[str, float]) -> str | None:
    summary = _format_largest(drift, DRIFT_THRESHOLD, ".2f")
    return summary and f"Tonight's rows have drifted from the training rows, by stability index: {summary}."


def format_skew_warning(skew: Mapping[str, FeatureSkew]) -> str | None:
    summary = _format_largest(
        {name: feature_skew["share"] for name, feature_skew in skew.items()}, SKEW_THRESHOLD, ".0%"
    )
    return summary and f"Served values differ from what the tables now give for the same rows: {summary}."


def format_live_test_warnings(test: LiveTest) -> list[str]:
    """Return the warnings of this run's analysis of `test`, each with the candidate's name."""
    if test.result is None:
        return []
    if not test.is_running and test.result["decision"] == "continue":
        return []  # an edit or a leak ended the test, and its result is an earlier run's
    warnings = test.result.get("warnings", ())
    return [f"Live test of {test.candidate}: {warning}" for warning in warnings]


def format_history_warnings(findings: Sequence[HistoryFinding]) -> list[str]:
    """Return a warning for the latest finding of each column."""
    latest = {(finding.table, finding.column): finding for finding in findings}
    return [f"{finding.message}. The observed times are used." for finding in latest.values()]


def _format_largest(values: Mapping[str, float], limit: float, format_spec: str) -> str | None:
    """Return a list of the largest `values` above `limit`, as text, or None if there are none."""
    names = sorted((name for name in values if values[name] > limit), key=values.__getitem__, reverse=True)
    suffix = f" and {len(names) - MAX_LISTED_COUNT} more" if len(names) > MAX_LISTED_COUNT else ""
    return (
        ", ".join(f"{name} ({values[name]:{format_spec}})" for name in names[:MAX_LISTED_COUNT]) + suffix
        if names
        else None
    )
