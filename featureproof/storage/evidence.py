"""The measurements behind a candidate's decision."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from featureproof.stats.analysis_plan import AnalysisPlan, DataRequirement, LabelCap
from featureproof.storage.serialization import JsonObject, StoredAs

LeakCause = Literal["history", "screen", "audit"]


class FeatureSkew(TypedDict):
    """The number of served rows that were compared with the tables, and the share of them that differ."""

    rows: int
    share: float


@dataclass(frozen=True)
class AblationMetrics:
    """A candidate's offline gain: the mean decrease in held-out loss per row, with its interval."""

    loss_name: Annotated[str, StoredAs("loss")]
    gain: float
    relative_gain: float
    gain_low: Annotated[float, StoredAs("low")]
    gain_high: Annotated[float, StoredAs("high")]
    p_value: float
    corrected_p_value: Annotated[float, StoredAs("p_corrected")]
    baseline_metrics: Annotated[dict[str, float], StoredAs("without")]
    candidate_metrics: Annotated[dict[str, float], StoredAs("with")]
    gain_by_fold: Annotated[list[float], StoredAs("by_fold")]
    row_count: Annotated[int, StoredAs("rows")]
    unit_count: Annotated[int, StoredAs("units")]
    day_count: Annotated[int, StoredAs("days")]
    added_features: Annotated[list[str], StoredAs("adds")]
    removed_features: Annotated[list[str], StoredAs("removes")]
    uncapped_gain: Annotated[float | None, StoredAs("uncapped_gain", optional=True)] = None
    uncapped_relative_gain: Annotated[float | None, StoredAs("uncapped_relative_gain", optional=True)] = None
    cap: Annotated[LabelCap | None, StoredAs("cap", optional=True)] = None


@dataclass(frozen=True)
class LiveTestForecast:
    """Each design's probability of a win and mean duration in days, if the offline gain holds."""

    split_power: float
    split_days: float
    shadow_power: float
    shadow_days: float
    advice: str


@dataclass(frozen=True)
class CandidateEvidence:
    """A field is None until the candidate reaches the stage that measures it."""

    ablation: Annotated[AblationMetrics | None, StoredAs("ablation", optional=True)] = None
    forecast: Annotated[LiveTestForecast | None, StoredAs("forecast", optional=True)] = None
    test_result: Annotated[JsonObject | None, StoredAs("test", optional=True)] = None
    """The live test's `ExperimentResult`, as JSON data."""
    skew: Annotated[dict[str, FeatureSkew] | None, StoredAs("skew", optional=True)] = None
    leak_cause: Annotated[LeakCause | None, StoredAs("leak", optional=True)] = None
    suspect_feature: Annotated[str | None, StoredAs("suspect", optional=True)] = None
    plan: Annotated[AnalysisPlan | None, StoredAs("plan", optional=True)] = None
    requirement: Annotated[DataRequirement | None, StoredAs("requirement", optional=True)] = None
    """The size of the training set at which an `underpowered` candidate is evaluated again."""
    experiment_digest: Annotated[str | None, StoredAs("experiment", optional=True)] = None
    """The digest of the `experiment:` block that `plan` or `requirement` was computed for."""
    tuned_params: Annotated[JsonObject | None, StoredAs("tuned_params", optional=True)] = None
    redundant_with: Annotated[str | None, StoredAs("redundant_with", optional=True)] = None
    """The better candidate, beside which a `redundant` one adds nothing."""
    candidate_digest: Annotated[str | None, StoredAs("candidate_digest", optional=True)] = None
    """The digest of the candidate alone, if the decision remains valid when others are promoted."""
