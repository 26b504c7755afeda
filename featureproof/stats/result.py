"""The result of a sequential test, as JSON-serializable values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from featureproof.stats.effect import Effect
from featureproof.stats.interim_analysis import InterimAnalysis
from featureproof.stats.split import MeanDifference

Decision = Literal["win", "loss", "continue", "inconclusive", "invalid"]
GUARDRAIL_STATES = {1: "within", 0: "unproven", -1: "harmed"}


@dataclass(frozen=True)
class InterimResult:
    """The test after `day` days. A win needs the lift beyond `boundary`: below it, where lower is better."""

    day: int
    lift: float
    low: float
    high: float
    boundary: float
    units: int
    rows: int


@dataclass(frozen=True)
class GuardrailResult:
    """A guardrail at its latest interim analysis. `state` is "within", "unproven" or "harmed"."""

    name: str
    state: str
    lift: float | None
    interval: tuple[float, float] | None
    control_mean: float | None


@dataclass(frozen=True)
class ExperimentResult:
    """The decision, and the statistics of the analysis that gave it, or of the latest one.

    `lift` is the treatment mean minus the control mean, per row, regardless of `better`. `interval` is
    adjusted for repeated analyses. `p_value` is unadjusted and one-sided, and a win needs it below `level`. A
    statistic that is not yet defined is None, and `looks` omits the days without an interval. `gain` and
    the fields after it are those of `Effect`: positive is an improvement.
    """

    decision: Decision
    reason: str
    lift: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float = 1.0
    units: int = 0
    rows: int = 0
    looks: tuple[InterimResult, ...] = ()
    days: int = 0
    level: float | None = None
    control_mean: float | None = None
    guardrails: tuple[GuardrailResult, ...] = ()
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    relative_gain: float | None = None
    uncapped: Effect | None = None
    """The effect without the analysis plan's cap. None if there is no cap."""


def build_result(
    decision: Decision,
    reason: str,
    analyses: Sequence[InterimAnalysis],
    guardrails: Mapping[str, InterimAnalysis],
    uncapped: InterimAnalysis | None = None,
) -> ExperimentResult:
    """Return the result from the primary metric's `analyses` and each guardrail's latest analysis."""
    guardrail_results = tuple(
        GuardrailResult(
            name,
            GUARDRAIL_STATES[latest.significant_direction],
            _get_lift(latest),
            latest.interval,
            _get_control_mean(latest),
        )
        for name, latest in guardrails.items()
    )
    if not analyses:
        return ExperimentResult(decision, reason, guardrails=guardrail_results)
    latest = analyses[-1]
    return ExperimentResult(
        decision,
        reason,
        lift=_get_lift(latest),
        interval=latest.interval,
        p_value=latest.oriented_estimate.p_value,
        units=latest.estimate.units,
        rows=latest.estimate.rows,
        looks=tuple(
            interim_result for analysis in analyses if (interim_result := _build_interim_result(analysis))
        ),
        days=latest.day,
        level=latest.level,
        control_mean=_get_control_mean(latest),
        guardrails=guardrail_results,
        uncapped=uncapped.effect if uncapped and uncapped.estimate.rows else None,
        **({} if _get_lift(latest) is None else vars(latest.effect)),
    )


def _build_interim_result(analysis: InterimAnalysis) -> InterimResult | None:
    if (interval := analysis.interval) is None:
        return None
    estimate, (low, high) = analysis.estimate, interval
    boundary = estimate.mean - (low if analysis.sign > 0 else high)
    return InterimResult(analysis.day, estimate.mean, low, high, boundary, estimate.units, estimate.rows)


def _get_lift(analysis: InterimAnalysis) -> float | None:
    estimate = analysis.estimate
    if isinstance(estimate, MeanDifference):
        return estimate.mean if estimate.is_control_defined and estimate.is_treatment_defined else None
    return estimate.mean if estimate.rows else None


def _get_control_mean(analysis: InterimAnalysis) -> float | None:
    estimate = analysis.estimate
    return (
        estimate.control_mean
        if isinstance(estimate, MeanDifference) and estimate.is_control_defined
        else None
    )
