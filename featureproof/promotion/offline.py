"""The offline stage: selects the candidates to evaluate, and applies the leakage checks and the ablation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.evaluation.ablation import AblationResult, run_ablation, tune_candidates
from featureproof.evaluation.leakage import find_data_leaks, find_history_leak, find_joint_leak
from featureproof.evaluation.leakage_finding import LeakageFinding
from featureproof.ingestion.findings import HistoryFinding
from featureproof.promotion.gains import GainAssessment, GainEvaluator, compute_unit_losses
from featureproof.promotion.redundancy import Redundancy, find_redundant_candidates
from featureproof.promotion.rerun import Rerun
from featureproof.promotion.traffic import list_offline_winners
from featureproof.promotion.transitions import mark_suspected_leak
from featureproof.promotion.verdict import digest_candidate, fingerprint_candidate
from featureproof.registry.plan import RunPlan
from featureproof.storage.records import CandidateDecision
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.digests import compute_digest

_NO_FOLDS = "Waiting for more history: no fold has enough settled labels before it to learn from."
_LIVE_FAILURES = ("test_lost", "test_inconclusive", "test_invalid", "rolled_back")
_WAITING = ("queued", "underpowered", "redundant")
_UNDECIDED = ("passed_offline", "waiting_for_traffic", "test_running", "test_interrupted")


@dataclass
class OfflineEvaluator:
    """Evaluates candidates against `base`, the champion's definition after this run's live verdicts.

    `history` has all stored decisions, oldest first. `load_training_set` is called only if a candidate needs
    an ablation. Nothing is stored.
    """

    plan: RunPlan
    base: ModelDefinition
    run_date: str
    history: Sequence[CandidateDecision]
    findings: Sequence[HistoryFinding]
    load_training_set: Callable[[], TrainingSet]
    rerun: Rerun
    live_decisions: Mapping[str, CandidateDecision] = field(default_factory=dict)
    """This run's decision on each candidate that was in a live test."""
    unit_losses: pd.DataFrame | None = field(default=None, init=False)
    """Each unit's held-out loss under `base`, if an ablation was run."""

    def evaluate_candidates(self, excluded: Collection[str] = ()) -> dict[str, CandidateDecision]:
        """Return the decision of each candidate, except `excluded` and those in `live_decisions`.

        A decision that still applies is reused, because repeated tests inflate the false-positive rate.
        """
        decisions = {
            name: self._get_current_decision(name)
            for name in self.plan.candidates
            if name not in excluded and name not in self.live_decisions
        }
        unchanged = self._get_unchanged_decisions(decisions)
        decisions |= unchanged
        waiting = [name for name in decisions if name not in unchanged and decisions[name].state in _WAITING]
        for name in waiting:
            if leak := self._find_history_leak(name):
                decisions[name] = self._apply_leak(decisions[name], leak)
        pending = {name: decisions[name] for name in waiting if decisions[name].needs_evaluation}
        if not pending:
            return decisions
        accepted = [
            name
            for name, decision in self._latest_decisions.items()
            if decision.state == "testing" and name in self.plan.candidates.keys() - decisions.keys()
        ]
        accepted += [winner.candidate for winner in list_offline_winners(list(decisions.values()))]
        return decisions | self._screen_and_ablate(pending, accepted)

    @cached_property
    def _latest_decisions(self) -> dict[str, CandidateDecision]:
        return {decision.candidate: decision for decision in self.history} | dict(self.live_decisions)

    def _get_unchanged_decisions(self, current: dict[str, CandidateDecision]) -> dict[str, CandidateDecision]:
        """Return the stored decisions that a rerun of a completed run keeps, whatever the data is now."""
        if not self.rerun.is_unchanged:
            return {}
        stored = self._latest_decisions
        return {
            name: stored[name]
            for name in current.keys() & stored.keys() - self.rerun.retried_candidates
            if self.rerun.is_rolled_back or stored[name].fingerprint == current[name].fingerprint
        }

    def _get_current_decision(self, name: str) -> CandidateDecision:
        """Return the stored decision that applies to the candidate's current entry, or else a new one."""
        history = [decision for decision in self.history if decision.candidate == name]
        is_interrupted = bool(history) and history[-1].reason_code == "test_interrupted"
        if is_interrupted and history[-1].run_date == self.run_date:
            return history[-1]  # only a later run evaluates it again, not a rerun of this one
        rejection_reason = self.plan.get_rejection_reason(name, self.base)
        if rejection_reason:
            fingerprint = compute_digest(self.base.fingerprint, self.plan.get_feature_change(name))
        else:
            fingerprint = fingerprint_candidate(self.plan, name, self.base)
            if history and self._outlasts_promotions(history[-1]):
                return history[-1]
        last = next((decision for decision in reversed(history) if decision.fingerprint == fingerprint), None)
        if last and self._is_still_valid(last):
            return last
        is_reopened_test = bool(last and last.state == "suspected_leak" and last.evidence.test_result)
        attempt = history[-1].attempt + (is_interrupted or is_reopened_test) if history else 1
        if rejection_reason:
            reason = f"It cannot be tried: {rejection_reason}"
            return CandidateDecision(
                name, self.run_date, fingerprint, "invalid", reason, attempt, reason_code="not_applicable"
            )
        run_date = last.run_date if last and last.reason_code == "no_folds" else self.run_date
        return CandidateDecision(
            name,
            run_date,
            fingerprint,
            "queued",
            _NO_FOLDS,
            attempt,
            needs_evaluation=True,
            reason_code="no_folds",
        )

    def _outlasts_promotions(self, decision: CandidateDecision) -> bool:
        """Whether `decision` is a live failure or a duplicate that applies to any later champion too."""
        return (
            decision.reason_code in (*_LIVE_FAILURES, "redundant")
            and not self.plan.override
            and decision.evidence.candidate_digest == digest_candidate(self.plan, decision.candidate)
            and self._is_still_valid(decision)
        )

    def _is_undecided_or_promoted(self, name: str) -> bool:
        latest = self._latest_decisions[name]
        if latest.state == "promoted":
            added = latest.evidence.ablation.added_features if latest.evidence.ablation else []
            return set(added) <= set(self.base.modelled)
        return latest.reason_code in _UNDECIDED and name in self.plan.candidates

    def _digest_experiment(self) -> str:
        options = self.plan.file.config.experiment
        return compute_digest(options.to_dict(), options.has_fixed_duration)

    def _is_still_valid(self, decision: CandidateDecision) -> bool:
        evidence = decision.evidence
        if decision.state == "redundant" and evidence.redundant_with:
            return self._is_undecided_or_promoted(evidence.redundant_with)
        is_planned = decision.state in ("underpowered", "queued") and evidence.experiment_digest
        if is_planned and evidence.experiment_digest != self._digest_experiment():
            return False
        if decision.state == "underpowered" and evidence.requirement:
            training_set = self.load_training_set()
            return not evidence.requirement.is_met(len(training_set), len(np.unique(training_set.unit)))
        if decision.state == "suspected_leak" and evidence.suspect_feature:
            if evidence.leak_cause == "history":
                return self._find_history_leak(decision.candidate) is not None
            is_reviewed = self.plan.merged_definition.features[evidence.suspect_feature].reviewed
            return not is_reviewed or evidence.leak_cause == "audit"
        # These states are found again only after a rollback, or after a removal from the champion.
        return not decision.needs_evaluation and decision.state not in ("promoted", "testing")

    def _get_added_features(self, name: str) -> list[str]:
        return self.plan.get_feature_change(name)["adds"]

    def _find_history_leak(self, name: str) -> LeakageFinding | None:
        return find_history_leak(self.plan.merged_definition, self._get_added_features(name), self.findings)

    def _screen_and_ablate(
        self, pending: dict[str, CandidateDecision], accepted: Sequence[str]
    ) -> dict[str, CandidateDecision]:
        definition, training_set = self.plan.merged_definition, self.load_training_set()
        added = {name: self._get_added_features(name) for name in pending}
        leaks = find_data_leaks(
            definition, [feature for features in added.values() for feature in features], training_set
        )
        decisions = {}
        for name, decision in pending.items():
            if candidate_leaks := [leaks[feature] for feature in added[name] if feature in leaks]:
                decisions[name] = self._apply_leak(decision, candidate_leaks[0])
        names = [name for name in pending if name not in decisions]
        plan = tune_candidates(self.plan, names, self.base, training_set)
        variants = {name: plan.build_variant_definition(name, self.base) for name in names}
        if variants and (ablation := run_ablation(training_set, self.base, variants)):
            self.unit_losses = compute_unit_losses(ablation, training_set)
            evaluator = GainEvaluator(plan, ablation, training_set)
            for name in variants:
                decisions[name] = self._apply_assessment(
                    pending[name], evaluator.assess_candidate(name), plan
                )
                if decisions[name].reason_code == "passed_offline" and (
                    leak := find_joint_leak(definition, added[name], training_set, ablation, name)
                ):
                    decisions[name] = self._apply_leak(decisions[name], leak)
            decisions |= self._select_forward(decisions, accepted, ablation)
        return decisions

    def _select_forward(
        self, decisions: Mapping[str, CandidateDecision], accepted: Sequence[str], ablation: AblationResult
    ) -> dict[str, CandidateDecision]:
        """Return a `redundant` decision for each winner that adds nothing to `accepted` or better ones."""
        winners = {
            winner.candidate: winner.evidence.plan.cap if winner.evidence.plan else None
            for winner in list_offline_winners(list(decisions.values()))
        }
        redundancies = find_redundant_candidates(
            self.plan, self.base, self.load_training_set(), ablation, accepted, winners
        )
        return {name: self._apply_redundancy(decisions[name], found) for name, found in redundancies.items()}

    def _apply_redundancy(self, decision: CandidateDecision, redundancy: Redundancy) -> CandidateDecision:
        better = redundancy.better_candidate
        digest = digest_candidate(self.plan, decision.candidate) if redundancy.is_duplicate else None
        return replace(
            decision,
            state="redundant",
            reason_code="redundant",
            reason=f"{redundancy.explanation} It is evaluated again if {better} fails.",
            evidence=replace(decision.evidence, redundant_with=better, candidate_digest=digest),
        )

    def _apply_leak(self, decision: CandidateDecision, leak: LeakageFinding) -> CandidateDecision:
        return mark_suspected_leak(replace(decision, run_date=self.run_date), leak)

    def _apply_assessment(
        self, decision: CandidateDecision, assessment: GainAssessment, plan: RunPlan
    ) -> CandidateDecision:
        evidence = replace(
            assessment.evidence,
            experiment_digest=self._digest_experiment(),
            tuned_params=plan.tuned_params.get(decision.candidate),
        )
        return replace(
            decision,
            run_date=self.run_date,
            state=assessment.state,
            reason_code=assessment.reason_code,
            reason=assessment.reason,
            evidence=evidence,
            needs_evaluation=assessment.reason_code == "insufficient_data",
        )
