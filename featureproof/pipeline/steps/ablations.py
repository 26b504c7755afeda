"""The ablations step: screen the candidates for leaks, measure them offline, and pick those to test."""

from dataclasses import dataclass, field

from featureproof.pipeline.context import RunContext, get_completed_run, load_state
from featureproof.pipeline.outputs import StepOutput
from featureproof.pipeline.steps.live_analysis import get_champion_definition, read_live_analysis
from featureproof.pipeline.steps.selection import load_selected_training_set
from featureproof.pipeline.steps.tables import read_findings
from featureproof.promotion.offline import OfflineEvaluator
from featureproof.promotion.rerun import detect_rerun
from featureproof.promotion.traffic import Arm, allocate_arms, list_offline_winners, mark_waiting
from featureproof.storage.parquet import write_parquet
from featureproof.storage.records import CandidateDecision


@dataclass(frozen=True)
class AblationsOutput(StepOutput):
    decisions: dict[str, CandidateDecision]
    """The state of every candidate except those that were in a live test."""
    arms: dict[str, Arm] = field(default_factory=dict)
    """The offline winners whose live tests can start in this run, in descending order of gain."""


def evaluate_candidates(context: RunContext) -> AblationsOutput:
    state, verdicts = load_state(context), read_live_analysis(context).verdicts
    champion_definition = get_champion_definition(context)
    rerun = detect_rerun(state, get_completed_run(context))
    feature_names = [*champion_definition.modelled, *state.plan.candidate_features]
    evaluator = OfflineEvaluator(
        state.plan,
        champion_definition,
        context.run_date,
        state.ledger.list_records(CandidateDecision),
        read_findings(context),
        lambda: load_selected_training_set(context, feature_names),
        rerun,
        {verdict.test.candidate: verdict.decision for verdict in verdicts},
    )
    decisions = evaluator.evaluate_candidates()
    if evaluator.unit_losses is not None:
        write_parquet(
            state.home.get_baseline_path(champion_definition.fingerprint), evaluator.unit_losses, {}
        )
    is_repeat = rerun.is_unchanged and decisions.items() <= state.ledger.get_latest_decisions().items()
    if is_repeat or rerun.is_rolled_back:
        return AblationsOutput(decisions)
    winners = list_offline_winners(list(decisions.values()))
    running = [verdict for verdict in verdicts if verdict.test.is_running]
    arms = allocate_arms(state.file.config.experiment, running, winners)
    for winner in winners:
        decisions[winner.candidate] = winner if winner.candidate in arms else mark_waiting(winner)
    return AblationsOutput(decisions, arms)
