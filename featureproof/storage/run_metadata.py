"""What a completed run measured."""

from dataclasses import dataclass
from typing import Annotated

from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.serialization import JsonObject, StoredAs


@dataclass(frozen=True)
class TableSummary:
    row_count: Annotated[int, StoredAs("rows")]
    fingerprint: str


@dataclass(frozen=True)
class CheckSummary:
    check_count: Annotated[int, StoredAs("run")]
    warnings: Annotated[list[JsonObject], StoredAs("warned")]
    """The `RuleResult` of each check that failed with only a warning, as JSON data."""


@dataclass(frozen=True, kw_only=True)
class RunMetadata:
    config_digest: Annotated[str, StoredAs("file")]
    """The digest of the project file's data."""
    observed_at: Annotated[int, StoredAs("observed")]
    """The timestamp at which the tables count as read."""
    tables: dict[str, TableSummary]
    row_count: Annotated[int, StoredAs("rows")]
    training_row_count: Annotated[int, StoredAs("examples")]
    scored_row_count: Annotated[int, StoredAs("scored")]
    checks: CheckSummary
    findings: list[JsonObject]
    """Each `HistoryFinding` since the previous run, as JSON data."""
    champion_leaks: Annotated[list[str] | None, StoredAs("champion_leaks", optional=True)] = None
    """Warnings of latest-version leaks in the champion. None if the run predates that check."""
    drift: dict[str, float]
    """The population stability index of each column."""
    skew: dict[str, FeatureSkew]
    feature_seconds: Annotated[dict[str, float], StoredAs("seconds")]
    computed_row_counts: Annotated[dict[str, int] | None, StoredAs("computed", optional=True)] = None
    """The number of rows of each feature that were not read from the cache."""
    warnings: list[str]
