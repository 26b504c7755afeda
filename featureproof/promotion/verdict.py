"""The verdicts on the running live tests after one pipeline run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from featureproof.config.definition import ModelDefinition
from featureproof.config.entries import DropCandidate
from featureproof.config.experiment import ExperimentOptions
from featureproof.evaluation.leakage import find_history_leak
from featureproof.evaluation.skew import SKEW_THRESHOLD
from featureproof.ingestion.findings import HistoryFinding
from featureproof.promotion.transitions import mark_suspected_leak, mark_test_interrupted
from featureproof.registry.plan import RunPlan
from featureproof.stats.result import ExperimentResult
from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.records import (
    CandidateDecision,
    CandidateState,
    ChampionChange,
    LiveTest,
    ModelVersion,
    ReasonCode,
)
from featureproof.storage.serialization import to_stored_dict
from featureproof.transforms.core.digests import compute_digest

_TRANSITIONS: dict[str, tuple[CandidateState, ReasonCode]] = {
    "win": ("promoted", "test_won"),
    "loss": ("rejected_online", "test_lost"),
    "inconclusive": ("inconclusive", "test_inconclusive"),
    "invalid": ("invalid", "test_invalid"),
    "continue": ("testing", "test_running"),
}
_REPLAY_CAVEAT = " A replay cannot measure a business effect, so this was judged by loss, without guardrails."


@dataclass(frozen=True)
class Verdict:
    """The state of a live test after a run, and the decision on its candidate."""

    test: LiveTest
    decision: CandidateDecision

    @property
    def is_win(self) -> bool:
        return self.decision.state == "promoted"


def fingerprint_comparison(base: ModelDefinition, variant: ModelDefinition, margin: float) -> str:
    """Return the fingerprint that a decision applies to: both definitions and the margin."""
    return compute_digest(base.fingerprint, variant.fingerprint, margin)


def fingerprint_candidate(plan: RunPlan, name: str, base: ModelDefinition) -> str:
    """Return the fingerprint of the comparison of `base` with and without the candidate `name`."""
    variant = plan.build_variant_definition(name, base)
    return fingerprint_comparison(base, variant, get_noninferiority_margin(plan, name))


def digest_candidate(plan: RunPlan, name: str) -> str:
    """Return a digest of the candidate `name` and of everything that it reads, whatever the champion is."""
    change = plan.get_feature_change(name)
    fingerprints = list(map(plan.merged_definition.fingerprint_feature, change["adds"]))
    return compute_digest(change, fingerprints, get_noninferiority_margin(plan, name))


def get_noninferiority_margin(plan: RunPlan, name: str) -> float:
    """Return the relative loss increase with which candidate `name` can still win. 0 unless it is a drop."""
    candidate = plan.candidates[name]
    return candidate.tolerate if isinstance(candidate, DropCandidate) else 0.0


def find_invalidating_edit(plan: RunPlan, test: LiveTest) -> str | None:
    """Return a description of the project file edit that invalidates the running `test`, or None."""
    name = test.candidate
    if plan.replaces_champion:
        return "The champion was overridden"
    if name not in plan.candidates:
        return "The candidate was removed"
    if fingerprint_candidate(plan, name, plan.baseline_definition) != test.fingerprint:
        return "The candidate, or something that it reads, was edited"
    options = plan.file.config.experiment
    design = "auto" if options.design == "auto" else test.design  # `auto` accepts the design in progress
    if ExperimentOptions.model_validate(test.options | {"design": design}) != options:
        return "The `experiment:` block was edited"
    return None


def decide_verdict(
    plan: RunPlan,
    test: LiveTest,
    decision: CandidateDecision,
    findings: Sequence[HistoryFinding],
    skew: Mapping[str, FeatureSkew],
    analyze: Callable[[], ExperimentResult],
    replay: bool,
) -> Verdict:
    """Return the verdict on `test`. `decision` is the candidate's latest, with this run's date.

    `analyze` is not called if an edit or a history leak ends the test.
    """
    ended_test = replace(test, run_date=decision.run_date, is_running=False)
    if edit := find_invalidating_edit(plan, test):
        reason = f"{edit} in mid-test, so the rows served so far are not valid evidence."
        return Verdict(ended_test, mark_test_interrupted(decision, reason))
    added = plan.get_feature_change(test.candidate)["adds"]
    if leak := find_history_leak(plan.merged_definition, added, findings):
        return Verdict(ended_test, mark_suspected_leak(decision, leak))

    result = analyze()
    options = plan.file.config.experiment
    reason = f"Live, on {_describe_metric(test, options, replay)}: {result.reason}"
    if margin := get_noninferiority_margin(plan, test.candidate):
        reason += f" The figures credit it with the {margin:.1%} that a removal may cost."
    candidate_skew = {name: skew[name] for name in added if name in skew}
    if result.decision in ("loss", "inconclusive") and result.rows:
        reason += _format_skew_explanation(candidate_skew)
    if replay and options.outcomes:
        reason += _REPLAY_CAVEAT
    stored_result, (state, reason_code) = to_stored_dict(result), _TRANSITIONS[result.decision]
    evidence = replace(decision.evidence, test_result=stored_result, skew=candidate_skew)
    return Verdict(
        replace(ended_test, is_running=result.decision == "continue", result=stored_result),
        replace(decision, state=state, reason_code=reason_code, reason=reason, evidence=evidence),
    )


def apply_winners(plan: RunPlan, verdicts: Sequence[Verdict]) -> ModelDefinition:
    """Return the champion's definition with each winner among `verdicts` applied."""
    plan = plan.with_tuned_params(verdict.decision for verdict in verdicts)
    definition = plan.baseline_definition
    for verdict in verdicts:
        if verdict.is_win:
            definition = plan.build_variant_definition(verdict.test.candidate, definition)
    return definition


def end_conflicting_tests(plan: RunPlan, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return `verdicts`, with each test ended whose candidate cannot be applied after the other winners."""
    resolved: dict[str, Verdict] = {}
    for verdict in sorted(verdicts, key=lambda verdict: not verdict.is_win):
        name, definition = verdict.test.candidate, apply_winners(plan, list(resolved.values()))
        is_live = verdict.is_win or verdict.test.is_running
        if is_live and (conflict := plan.get_rejection_reason(name, definition)):
            decision = mark_test_interrupted(verdict.decision, f"After another promotion, {conflict}")
            resolved[name] = Verdict(replace(verdict.test, is_running=False), decision)
        else:
            resolved[name] = verdict
    return [resolved[verdict.test.candidate] for verdict in verdicts]


def build_promotion(plan: RunPlan, winners: Sequence[Verdict], version: int) -> ChampionChange:
    """Return the change that makes `version`, which contains all `winners`, the champion."""
    names = [winner.test.candidate for winner in winners]
    promoted = plan.promoted | {name: plan.get_feature_change(name) for name in names}
    reason = " ".join(f"Promoted {winner.test.candidate}. {winner.decision.reason}" for winner in winners)
    return ChampionChange(version, winners[0].test.run_date, "promotion", reason, promoted)


def defer_promotion(verdict: Verdict) -> Verdict:
    """Keep a test that has won running. The next run finds the same win, since its data is unchanged."""
    if not verdict.is_win:
        return verdict
    reason = f"It will be promoted when a refit passes its check. {verdict.decision.reason}"
    decision = replace(verdict.decision, state="testing", reason_code="test_running", reason=reason)
    return Verdict(replace(verdict.test, is_running=True), decision)


def rebase_test(
    plan: RunPlan, verdict: Verdict, base: ModelDefinition, champion: ModelVersion, challenger: ModelVersion
) -> Verdict:
    """Return `verdict` with its test comparing `challenger` with `champion`, which is a fit of `base`."""
    fingerprint = fingerprint_candidate(plan, verdict.test.candidate, base)
    test = replace(
        verdict.test,
        fingerprint=fingerprint,
        challenger_version=challenger.version,
        baseline_version=champion.version,
    )
    return Verdict(test, replace(verdict.decision, fingerprint=fingerprint))


def _describe_metric(test: LiveTest, options: ExperimentOptions, replay: bool) -> str:
    """Return the name of the quantity whose lift the test measures."""
    if test.design == "shadow":
        return "the loss that the challenger saves in shadow"
    if options.metric and not replay:
        return f"the {options.metric.stat} of {options.metric.of} in a split test"
    return "the loss in a split test"


def _format_skew_explanation(skew: Mapping[str, FeatureSkew]) -> str:
    if not skew:
        return ""
    name = max(skew, key=lambda feature: skew[feature]["share"])
    if skew[name]["share"] <= SKEW_THRESHOLD:
        return " Skew does not explain the gap from offline: the served values match the tables."
    return (
        f" Skew may explain the gap from offline: {skew[name]['share']:.0%} of the served values of {name} "
        "differ from what the tables give now."
    )
