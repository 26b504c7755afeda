"""The ledger's record types. Timestamps are microseconds since 1970 in UTC; run dates are ISO dates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from featureproof.stats.analysis_plan import AnalysisPlan
from featureproof.storage.evidence import CandidateEvidence
from featureproof.storage.run_metadata import RunMetadata
from featureproof.storage.serialization import JsonObject, StoredAs

CandidateState = Literal[
    "queued",
    "suspected_leak",
    "rejected_offline",
    "redundant",
    "underpowered",
    "testing",
    "promoted",
    "rejected_online",
    "inconclusive",
    "invalid",
]
ReasonCode = Literal[
    "no_folds",
    "insufficient_data",
    "retry_requested",
    "not_applicable",
    "suspected_leak",
    "dropped_by_selection",
    "no_gain",
    "not_significant",
    "below_min_gain",
    "removal_too_costly",
    "passed_offline",
    "test_running",
    "test_won",
    "test_lost",
    "test_inconclusive",
    "test_invalid",
    "test_interrupted",
    "rolled_back",
    "underpowered",
    "redundant",
    "waiting_for_traffic",
    "gain_reversed",
]
ChampionChangeCause = Literal["first", "refit", "promotion", "override", "rollback"]


@dataclass(frozen=True)
class RunCompleted:
    """A pipeline run that was committed."""

    run_date: Annotated[str, StoredAs("night")]
    run_timestamp: Annotated[int, StoredAs("clock")]
    seen_until: int
    """When the prediction rows' table was read. Rows that became known later belong to the next run."""
    candidate_digests: Annotated[dict[str, str], StoredAs("entries")]
    """The digest of each candidate's entry in the project file, by which `status` detects an edit."""
    metadata: Annotated[RunMetadata, StoredAs("facts")]


@dataclass(frozen=True)
class RunFailed:
    """A pipeline run that failed. It changed no model or decision."""

    run_date: Annotated[str, StoredAs("night")]
    message: str


@dataclass(frozen=True)
class ModelVersion:
    """A trained model. `file` is its file name in the `models` directory."""

    version: int
    file: str
    run_date: Annotated[str, StoredAs("night")]
    run_timestamp: Annotated[int, StoredAs("clock")]
    fingerprint: str
    features: list[str]
    metrics: Mapping[str, float | None]


@dataclass(frozen=True)
class ChampionChange:
    """A model version that becomes the champion. The latest such record identifies the served model."""

    version: int
    run_date: Annotated[str, StoredAs("night")]
    cause: ChampionChangeCause
    reason: str
    promoted: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For each promoted candidate, in order of promotion, the features that it `adds` and `removes`."""
    user_reason: Annotated[str | None, StoredAs("user_reason", optional=True)] = None
    """The text that the user gave for an override or a rollback."""


@dataclass(frozen=True)
class LiveTest:
    """The state of a live test after a run. Records with the same `number` describe the same test."""

    number: int
    candidate: str
    fingerprint: str
    options: JsonObject
    """The `experiment:` block when the test started, with its resolved `design`."""
    salt: str
    started_at: Annotated[int, StoredAs("started")]
    run_date: Annotated[str, StoredAs("night")]
    challenger_version: Annotated[int, StoredAs("challenger")]
    """The challenger's model version."""
    score_within: int
    """The maximum time between a row's `as_of` and its score, in microseconds, for the row to count."""
    is_running: Annotated[bool, StoredAs("running")] = True
    result: JsonObject | None = None
    """The latest `ExperimentResult`, as JSON data."""
    arm_start: float = 0.0
    """In a `split` test, the challenger's units have a hash in `[arm_start, arm_start + share)`."""
    control_start: float | None = None
    """The control is the units whose hash is at least this. None means all units outside the arm."""
    arm_share: Annotated[float | None, StoredAs("arm_share", optional=True)] = None
    """The arm's share of the units, if other arms leave less than `experiment.share`."""
    plan: Annotated[AnalysisPlan | None, StoredAs("plan", optional=True)] = None
    """None if release 0.2.0 started the test."""
    baseline_version: Annotated[int | None, StoredAs("baseline", optional=True)] = None
    """The champion version that the challenger was trained with, and is compared with."""
    expected_end_date: Annotated[str | None, StoredAs("expected_end", optional=True)] = None
    """The date on which the last planned day's outcomes settle. A clear result ends the test earlier."""

    @property
    def design(self) -> Literal["split", "shadow"]:
        """Release 0.2.0 omitted `design` if it was `split`, which was its default."""
        return self.options.get("design", "split")


@dataclass(frozen=True)
class RealizedGain:
    """The loss that the served champion saves over the champion from before a promotion, on later rows.

    Records with the same `number`, which is that of the promoted test, describe the same promotion.
    """

    number: int
    candidates: list[str]
    previous_version: int
    started_at: int
    run_date: str
    options: JsonObject
    """The `experiment:` options of the comparison, whose design is always `shadow`."""
    score_within: int
    margin: float | None
    """The relative loss increase that counts as a reversal. None if a business metric decided the test."""
    is_running: Annotated[bool, StoredAs("running")] = True
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    relative_gain: float | None = None
    row_count: int = 0
    day_count: int = 0
    is_reversed: bool = False
    plan: AnalysisPlan | None = None
    """The plan of the promoted test, whose cap applies here too."""


@dataclass(frozen=True)
class CandidateDecision:
    """A candidate's state as of a run. It applies to one `fingerprint` of candidate and champion."""

    candidate: str
    run_date: Annotated[str, StoredAs("night")]
    fingerprint: str
    state: CandidateState
    reason: str
    """The explanation for users. Control flow uses `reason_code`."""
    attempt: int = 1
    evidence: CandidateEvidence = field(default_factory=CandidateEvidence)
    needs_evaluation: Annotated[bool, StoredAs("open")] = False
    """Whether the candidate is evaluated again even if its fingerprint is unchanged."""
    reason_code: ReasonCode = field(kw_only=True)

    def repeats(self, earlier: CandidateDecision) -> bool:
        """Whether this decision is no news after `earlier`, as on each run date of a live test."""
        if (self.state, self.attempt) != (earlier.state, earlier.attempt):
            return False
        if self.reason_code == "gain_reversed":
            return earlier.reason_code == "gain_reversed"
        # Another candidate's promotion changes the fingerprint of a test that continues.
        return self.state == "testing" or self.fingerprint == earlier.fingerprint


Record = (
    RunCompleted | RunFailed | ModelVersion | ChampionChange | LiveTest | CandidateDecision | RealizedGain
)

RECORD_TAGS: dict[type, str] = {
    RunCompleted: "Finished",
    RunFailed: "Failed",
    ModelVersion: "Version",
    ChampionChange: "Champion",
    LiveTest: "LiveTest",
    CandidateDecision: "Decision",
    RealizedGain: "RealizedGain",
}
"""The stored tag of each record type. Tags are part of the storage format and never change."""
