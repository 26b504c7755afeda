"""Analysis of one live test, from the prediction log and the outcome tables."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.config.experiment import ExperimentOptions, Outcome
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.labels import Labels
from featureproof.datasets.outcomes import aggregate_between
from featureproof.experiments.assignment import get_assignment_table, get_treatment_share
from featureproof.experiments.evidence.deadlines import RETRY_ADVICE, EvidenceMonitor
from featureproof.experiments.evidence.selection import Evidence, RowCounts, select_evidence
from featureproof.registry.deployment import Deployment, Variant
from featureproof.stats.effect import format_effect
from featureproof.stats.observations import DecisionRules, Guardrail, Observations
from featureproof.stats.result import ExperimentResult
from featureproof.stats.screen import compute_capped_losses
from featureproof.stats.sequential import run_sequential_test
from featureproof.stats.winsorization import apply_cap
from featureproof.storage.log_batches import CHAMPION_ID, VARIANT, format_score_column
from featureproof.storage.prediction_log import SCORE
from featureproof.storage.records import LiveTest
from featureproof.storage.unit_keys import format_unit_keys
from featureproof.transforms.core.columns import Floats, Indices, Mask, take_rows
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    Timestamps,
    shift_timestamps,
    to_datetimes,
    to_day_numbers,
    to_microseconds,
)
from featureproof.transforms.engine.scope import Scope

_LASTING_GAIN_CLAIM = (
    "The interval allows for the offline variation over time, so the win supports a lasting gain."
)
_TEST_PERIOD_CLAIM = "The win supports a gain on the days of the test."


def build_decision_rules(options: ExperimentOptions) -> DecisionRules:
    return DecisionRules(options.alpha, options.share, options.min_days, int(options.max_duration.days))


@dataclass(frozen=True, kw_only=True)
class LiveResult(ExperimentResult):
    log: RowCounts
    warnings: list[str]
    """Problems with the evidence, each with its fix. `reason` repeats them."""


@dataclass(frozen=True, eq=False)
class LiveAnalysis:
    """The comparison of the champion with the variant of `test`, one of the variants of `deployment`."""

    deployment: Deployment
    test: LiveTest
    dataset: Dataset
    log: pd.DataFrame
    """The test's rows of the prediction log."""
    baseline: pd.Series | None
    """Each unit's loss before the test, indexed by unit key."""
    margin: float = 0.0
    """The non-inferiority margin: the fraction by which the challenger may be worse and still win."""

    def compute_result(self) -> LiveResult:
        """Return the test's result, which is "inconclusive" once a problem is past its deadline."""
        options, counts = self._variant.options, self._selection.counts
        label = self.dataset.definition.question.label
        needs_match = not (options.metric or (label and label.events))
        counts = counts if needs_match else replace(counts, unmatched=0)
        monitor = EvidenceMonitor(self.test, options, self.dataset, counts)
        if len(self._exposures) and (options.metric or len(self._evidence)):
            result, settled_days = self._run_test()
            problems = monitor.check_evidence(_get_as_of(self._exposures), settled_days)
        else:
            result = ExperimentResult("continue", "No served row counts as evidence yet.")
            problems = list(filter(None, [monitor.check_missing_evidence()]))
        if result.decision == "continue" and any(
            problem.deadline <= self.dataset.timestamp for problem in problems
        ):
            result = replace(result, decision="inconclusive", reason="The test timed out.")
        if result.decision == "continue":
            warnings = [monitor.format_warning(problem) for problem in problems]
        else:
            warnings = [problem.message for problem in problems]
        sentences = [result.reason, *self._describe_scope(result), *warnings]
        if result.decision == "inconclusive":
            sentences += [RETRY_ADVICE] if problems else [_get_power_advice(options)]
        result = replace(result, reason=" ".join(sentences))
        return LiveResult(**vars(result), log=counts, warnings=warnings)

    def _describe_scope(self, result: ExperimentResult) -> list[str]:
        """Return sentences on the uncapped effect, and on the claim that a win supports."""
        plan, sentences = self.test.plan, []
        if plan and plan.cap and result.uncapped:
            sentences.append(
                f"It is measured with {plan.cap.format_description()}. "
                f"Uncapped, the gain is {format_effect(result.uncapped)}."
            )
        if result.decision == "win":
            sentences.append(_LASTING_GAIN_CLAIM if plan and plan.variation else _TEST_PERIOD_CLAIM)
        return sentences

    def _run_test(self) -> tuple[ExperimentResult, int]:
        """Return the sequential test's result, and the number of days for which every outcome has settled."""
        options, plan, uncapped = self._variant.options, self.test.plan, None
        if options.metric:
            observations, settled_days = self._observe_outcome(options.metric, "experiment.metric")
        else:
            observations, settled_days = self.observe_losses()
            uncapped = self.observe_losses(apply_plan_cap=False)[0] if plan and plan.cap else None
        guardrails = []
        for name, guardrail in options.guardrails.items():
            observed, days = self._observe_outcome(guardrail, f"experiment.guardrails.{name}")
            guardrails.append(Guardrail(name, observed, guardrail.tolerate, days))
        exposures = self._exposures
        enrolled = (
            (self._find_unit_codes(exposures), self._get_treatment_mask(exposures))
            if options.design == "split"
            else None
        )
        rules = replace(build_decision_rules(options), share=get_treatment_share(self._variant))
        # An assignments table may assign every unit at once, so its dates are not `as_of` dates.
        counts_dates = plan and not (options.metric and options.assignments)
        served_days = self._to_test_days(_get_as_of(self._evidence)) if counts_dates else None
        result = run_sequential_test(
            observations,
            rules,
            settled_days,
            guardrails,
            enrolled,
            uncapped=uncapped,
            served_days=served_days,
        )
        return result, min([settled_days, *(guardrail.settled_days for guardrail in guardrails)])

    @cached_property
    def _variant(self) -> Variant:
        return self.deployment.get_variant(self.test.number)

    @cached_property
    def _selection(self) -> Evidence:
        return select_evidence(self.log, self.test, self.dataset)

    @property
    def _evidence(self) -> pd.DataFrame:
        return self._selection.rows

    @cached_property
    def _exposures(self) -> pd.DataFrame:
        """One row per exposure of a unit to an arm, earliest first."""
        if table := get_assignment_table(self._variant, self.dataset.scope):
            as_of = to_datetimes(table.assigned_at, self.dataset.definition.timezone)
            served_by = np.where(table.treated, self._variant.id, CHAMPION_ID)
            rows = table.units.assign(**{"as_of": as_of, VARIANT: served_by})
            return take_rows(rows, table.assigned_at <= self.dataset.timestamp)
        rows = self._evidence
        return rows.sort_values("as_of", kind="stable", ignore_index=True) if len(rows) else rows

    def observe_losses(self, *, apply_plan_cap: bool = True) -> tuple[Observations, int]:
        """Return each labelled row's loss (`split`) or gain (`shadow`), and the number of settled days."""
        rows, task = self._evidence, self.deployment.champion.model.task
        plan = self.test.plan
        cap, variation = plan.cap if plan and apply_plan_cap else None, plan.variation if plan else None
        labels, day = self._evidence_labels, self._to_test_days(_get_as_of(rows))
        settled_days = self._count_settled_days(day, labels.due)
        included = labels.is_known & (day < settled_days)
        label, unit = labels.value[included], self._find_unit_codes(rows)[included]
        served_scores, treated = rows[SCORE].to_numpy()[included], self._get_treatment_mask(rows)[included]
        if self._variant.options.design == "shadow":
            loss = compute_capped_losses(task, label, served_scores, cap)
            variant_scores = rows[format_score_column(self._variant.id)].to_numpy()[included]
            gain = (
                loss
                - compute_capped_losses(task, label, variant_scores, cap)
                + self._compute_loss_margin(loss)
            )
            return Observations(unit, day[included], gain, baseline=loss, variation=variation), settled_days
        loss = np.empty(len(label), np.float64)
        for arm in (treated, ~treated):  # for AUC, a row's loss depends on the rest of its arm
            loss[arm] = compute_capped_losses(task, label[arm], served_scores[arm], cap)
        before = None
        if self.baseline is not None:
            before = self.baseline.reindex(format_unit_keys(rows, self._variant.unit)).to_numpy()[included]
        loss[treated] -= self._compute_loss_margin(loss[~treated])
        observed = Observations(
            unit, day[included], loss, treated, before=before, better="lower", variation=variation
        )
        return observed, settled_days

    @cached_property
    def _evidence_labels(self) -> Labels:
        dataset, evidence = self.dataset, self._selection
        label, table_index = dataset.definition.question.label, evidence.table_index
        matched = table_index >= 0
        if label and label.events:
            # The table row's own `as_of`, or a slightly earlier request would count that row as its outcome.
            as_of = _get_as_of(evidence.rows).copy()
            as_of[matched] = dataset.scope.as_of[table_index[matched]]
            rows = evidence.rows.assign(as_of=to_datetimes(as_of, dataset.definition.timezone))
            return dataset.compute_labels(Scope(dataset.inputs, rows))
        labels = dataset.labels.take_rows(table_index)
        # A served row that never reaches the table has no label, and must not delay the other rows.
        due = np.where(matched, labels.due, np.where(evidence.pending, MAX_TIMESTAMP, 0))
        return replace(labels, value=np.where(matched, labels.value, np.nan), due=due)

    def _observe_outcome(self, outcome: Outcome, config_path: str) -> tuple[Observations, int]:
        """Return each unit's `outcome` from its first exposure on, and the number of settled days."""
        units = self._find_unit_codes(self._exposures)
        is_first_exposure = ~pd.Series(units).duplicated().to_numpy()
        scope = Scope(self.dataset.inputs, take_rows(self._exposures, is_first_exposure))
        treated = self._get_treatment_mask(scope.rows)
        windows = outcome.build_windows(self._variant.unit)
        values, settled = zip(
            *(self.dataset.compute_outcomes(scope, outcome, window) for window in windows), strict=True
        )
        day = self._to_test_days(scope.as_of)
        settled_days = self._count_settled_days(day, np.max(settled, axis=0))
        included = day < settled_days

        test_start = np.full(len(scope), self.test.started_at)
        before = aggregate_between(
            scope,
            windows[0],
            shift_timestamps(test_start, outcome.within, scope.graph.timezone, -1),
            test_start,
            test_start,
        )
        value = values[0]
        if outcome.stat == "any":
            value, before = (value > 0).astype(np.float64), (before > 0).astype(np.float64)
        denominator = values[1][included] if len(windows) > 1 else None
        value, denominator = apply_cap(value[included], denominator, outcome.cap, config_path)
        if outcome is self._variant.options.metric and self.margin:
            margin = self.margin * np.abs(value) * treated[included]
            value = value + (margin if outcome.better == "higher" else -margin)
        observed = Observations(
            units[is_first_exposure][included],
            day[included],
            value,
            treated[included],
            denominator,
            before[included],
            outcome.better,
        )
        return observed, settled_days

    def _compute_loss_margin(self, control_loss: Floats) -> float:
        return self.margin * float(control_loss.mean()) if len(control_loss) else 0.0

    def _get_treatment_mask(self, rows: pd.DataFrame) -> Mask:
        return rows[VARIANT].to_numpy() == self._variant.id

    def _find_unit_codes(self, rows: pd.DataFrame) -> Indices:
        return self._unit_keys.find_codes([rows[name] for name in self._variant.unit])

    @cached_property
    def _unit_keys(self) -> KeyIndex:
        return KeyIndex([self._exposures[name] for name in self._variant.unit])

    def _to_test_days(self, timestamps: Timestamps) -> Indices:
        """Return the number of calendar days from the first exposure to each timestamp."""
        timezone = self.dataset.definition.timezone
        return (
            to_day_numbers(timestamps, timezone)
            - to_day_numbers(_get_as_of(self._exposures)[:1], timezone)[0]
        )

    def _count_settled_days(self, day: Indices, due: Timestamps) -> int:
        """Return the number of leading days that have ended and whose outcomes have all settled."""
        is_unsettled: Mask = due > self.dataset.timestamp
        return int(
            day.min(where=is_unsettled, initial=self._to_test_days(np.array([self.dataset.timestamp]))[0])
        )


def _get_power_advice(options: ExperimentOptions) -> str:
    alternative = "" if options.design == "shadow" or options.outcomes else " or choose `design: shadow`"
    return f"For more evidence, raise `experiment.max_duration`{alternative}. {RETRY_ADVICE}"


def _get_as_of(rows: pd.DataFrame) -> Timestamps:
    return to_microseconds(rows["as_of"])
