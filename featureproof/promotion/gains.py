"""Assessment of each candidate's offline gain from the held-out losses of an ablation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.evaluation.ablation import AblationResult
from featureproof.experiments.live_analysis import build_decision_rules
from featureproof.promotion.verdict import get_noninferiority_margin
from featureproof.registry.plan import RunPlan
from featureproof.stats.analysis_plan import LabelCap
from featureproof.stats.effect import Effect, format_effect
from featureproof.stats.estimate import MIN_DAYS
from featureproof.stats.planning import DurationPlan, LiveDesign
from featureproof.stats.screen import (
    Holdout,
    LossComparison,
    ScreenCode,
    ScreenResult,
    compute_capped_losses,
    fit_label_cap,
    screen_gain,
    select_comparison,
)
from featureproof.storage.evidence import AblationMetrics, CandidateEvidence, LiveTestForecast
from featureproof.storage.records import CandidateState, ReasonCode
from featureproof.storage.unit_keys import format_unit_keys
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP

_STATES: dict[ScreenCode, CandidateState] = {"passed_offline": "queued", "underpowered": "underpowered"}
"""Every other code is a rejection."""


@dataclass(frozen=True)
class GainAssessment:
    state: CandidateState
    reason_code: ReasonCode
    reason: str
    evidence: CandidateEvidence


class GainEvaluator:
    """Screens each variant of an ablation by its own paired gain, and plans its live test."""

    def __init__(self, plan: RunPlan, ablation: AblationResult, training_set: TrainingSet) -> None:
        self._plan, self._ablation, self._training_set = plan, ablation, training_set
        self._holdout = _build_holdout(ablation, training_set)
        options = plan.file.config.experiment
        self._design = LiveDesign(
            build_decision_rules(options),
            is_paired=options.resolved_design == "shadow",
            can_extend=not options.has_fixed_duration,
            measures_loss=not options.metric,
            claims_long_run=options.claim == "long_run",
        )

    def assess_candidate(self, name: str) -> GainAssessment:
        base, variant = self._ablation.base, self._ablation.variants[name]
        tolerate = get_noninferiority_margin(self._plan, name)
        uncapped = LossComparison(self._holdout, base.loss, variant.loss, tolerate)
        if uncapped.estimate.days < MIN_DAYS:
            reason = f"Waiting for more history: {uncapped.estimate.insufficient_data_reason}."
            return GainAssessment("queued", "insufficient_data", reason, CandidateEvidence())
        comparison = select_comparison(uncapped, base.scores, variant.scores, self._design.rules.alpha)
        metrics = self._compute_metrics(name, comparison, uncapped)
        result = screen_gain(
            comparison,
            self._design,
            self._plan.file.config.ablation.min_gain,
            is_removal=bool(metrics.removed_features and not metrics.added_features),
        )
        return self._build_assessment(name, metrics, result)

    def _build_assessment(self, name: str, metrics: AblationMetrics, result: ScreenResult) -> GainAssessment:
        summary = _format_gain(metrics)
        caveat = ""
        if not result.duration:
            caveat = _format_short_history_caveat(self._plan, metrics.added_features, self._training_set)
        if explanation := self._explain_selection_drop(name, metrics.added_features):
            reason = f"{summary} {explanation}{caveat}"
            return GainAssessment(
                "rejected_offline", "dropped_by_selection", reason, CandidateEvidence(metrics)
            )
        evidence = CandidateEvidence(
            metrics,
            _to_stored_forecast(result.duration) if result.duration else None,
            plan=result.plan,
            requirement=result.requirement,
        )
        reason = f"{summary} {result.explanation}{caveat}"
        return GainAssessment(_STATES.get(result.code, "rejected_offline"), result.code, reason, evidence)

    def _compute_metrics(
        self, name: str, comparison: LossComparison, uncapped: LossComparison
    ) -> AblationMetrics:
        estimate, alpha, fold = comparison.estimate, self._design.rules.alpha, self._ablation.fold
        task, label, change = self._holdout.task, self._holdout.label, self._plan.get_feature_change(name)
        effect, uncapped_effect = comparison.compute_effect(alpha), uncapped.compute_effect(alpha)
        low, high = (bound - comparison.margin for bound in estimate.compute_interval(alpha))
        return AblationMetrics(
            loss_name=task.loss_name,
            gain=effect.gain,
            relative_gain=effect.relative_gain or 0.0,
            gain_low=low,
            gain_high=high,
            p_value=estimate.p_value,
            corrected_p_value=estimate.p_value,
            baseline_metrics=task.summarize_metrics(label, self._ablation.base.scores),
            candidate_metrics=task.summarize_metrics(label, self._ablation.variants[name].scores),
            gain_by_fold=(
                np.bincount(fold, comparison.base_loss - comparison.loss) / np.bincount(fold)
            ).tolist(),
            row_count=estimate.rows,
            unit_count=estimate.units,
            day_count=estimate.days,
            added_features=change["adds"],
            removed_features=change["removes"],
            uncapped_gain=uncapped_effect.gain if comparison.cap else None,
            uncapped_relative_gain=uncapped_effect.relative_gain if comparison.cap else None,
            cap=comparison.cap,
        )

    def _explain_selection_drop(self, name: str, added_features: list[str]) -> str | None:
        columns = list(self._training_set.compute_matrix(added_features))
        dropped = self._ablation.variants[name].dropped
        if columns and all(column in dropped for column in columns):
            return f"Selection drops it in every fold: {dropped[columns[0]]}."
        return None


def compute_unit_losses(ablation: AblationResult, training_set: TrainingSet) -> pd.DataFrame:
    """Return each unit's mean held-out loss under the champion, a covariate for variance reduction."""
    units = format_unit_keys(training_set.scope.rows.iloc[ablation.rows], training_set.unit_columns)
    loss = ablation.base.loss
    if cap := _fit_cap(ablation, training_set):
        loss = compute_capped_losses(
            training_set.task, training_set.label[ablation.rows], ablation.base.scores, cap
        )
    return pd.DataFrame({"unit": units, "loss": loss}).groupby("unit", as_index=False).mean()


def _fit_cap(ablation: AblationResult, training_set: TrainingSet) -> LabelCap | None:
    """Return the cap for the labels of the days before every held-out row."""
    is_earlier = training_set.day < training_set.day[ablation.rows].min()
    return fit_label_cap(training_set.task, training_set.label[is_earlier])


def _build_holdout(ablation: AblationResult, training_set: TrainingSet) -> Holdout:
    rows = ablation.rows
    day = training_set.day[rows]
    return Holdout(
        training_set.task,
        training_set.label[rows],
        training_set.unit[rows],
        day,
        cap=_fit_cap(ablation, training_set),
        label_days=float(np.median(training_set.usable_from[rows] - training_set.scope.as_of[rows])) / DAY,
        training_row_count=len(training_set),
        sampling_factor=np.isin(training_set.day, day).sum() / len(day),
    )


def _to_stored_forecast(duration: DurationPlan) -> LiveTestForecast:
    split, shadow = duration.split, duration.shadow
    return LiveTestForecast(split.power, split.days, shadow.power, shadow.days, duration.advice)


def _format_gain(metrics: AblationMetrics) -> str:
    effect = format_effect(Effect(metrics.gain, metrics.gain_low, metrics.gain_high, metrics.relative_gain))
    summary = f"Offline, the gain in {metrics.loss_name} is {effect} on {metrics.row_count:,} held-out rows"
    if not metrics.cap or metrics.uncapped_gain is None:
        return f"{summary}."
    uncapped = format_effect(Effect(metrics.uncapped_gain, relative_gain=metrics.uncapped_relative_gain))
    return f"{summary}, with {metrics.cap.format_description()}. Uncapped, it is {uncapped}."


def _format_short_history_caveat(plan: RunPlan, features: list[str], training_set: TrainingSet) -> str:
    """Return a sentence if `features` read an overwritten table whose history starts after most rows."""
    definition, scope = plan.merged_definition, training_set.scope
    for name in definition.get_source_tables(features):
        if definition.tables[name].overwritten:
            history_start = min(
                scope.world.provider.map_partitions(
                    scope, name, lambda partition: partition.known_at.min(initial=MAX_TIMESTAMP)
                )
            )
            if (share := np.mean(scope.as_of <= history_start)) > 0.5:
                return (
                    f" But {share:.0%} of the rows are older than the history of {name}, and see only nulls "
                    "there: use `featureproof retry` once it has grown."
                )
    return ""
