"""The live analysis step: one interim analysis per run date, of each running test and recent promotion."""

from dataclasses import dataclass, field, replace
from functools import partial

from featureproof.config.definition import ModelDefinition
from featureproof.experiments.assignment import select_assigned_rows
from featureproof.experiments.live_analysis import LiveAnalysis
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.step_names import LIVE_ANALYSIS, SCORES
from featureproof.pipeline.steps.scores import ScoresOutput
from featureproof.pipeline.steps.tables import read_findings
from featureproof.promotion.realized_gain import measure_realized_gain
from featureproof.promotion.verdict import (
    Verdict,
    apply_winners,
    decide_verdict,
    end_conflicting_tests,
    find_invalidating_edit,
    get_noninferiority_margin,
)
from featureproof.registry.deployment import Deployment, Variant
from featureproof.stats.result import ExperimentResult
from featureproof.storage.parquet import read_parquet
from featureproof.storage.prediction_log import PredictionLog
from featureproof.storage.records import RealizedGain


@dataclass(frozen=True)
class LiveAnalysisOutput(StepOutput):
    verdicts: list[Verdict]
    """One for each test that was running, in the order in which they started."""
    realized_gains: list[RealizedGain] = field(default_factory=list)
    """One for each promotion whose previous champion was still being scored."""


def analyze_live_test(context: RunContext) -> LiveAnalysisOutput:
    state = load_state(context)
    if not (deployment := state.deployment):
        return LiveAnalysisOutput([])
    decisions, findings = state.ledger.get_latest_decisions(), read_findings(context)
    skew, verdicts = read_output(context, SCORES, ScoresOutput).skew, []
    for variant in deployment.variants:
        test, decision = variant.test, decisions[variant.test.candidate]
        if test.run_date == context.run_date and not find_invalidating_edit(state.plan, test):
            verdicts.append(Verdict(test, decision))
            continue
        decision = replace(decision, run_date=context.run_date)
        analyze = partial(_compute_result, context, deployment, variant)
        verdicts.append(
            decide_verdict(state.plan, test, decision, findings, skew, analyze, context.is_replay)
        )
    realized_gains = [
        _update_realized_gain(context, deployment, record)
        for record in state.ledger.get_realized_gains()
        if record.is_running
    ]
    return LiveAnalysisOutput(end_conflicting_tests(state.plan, verdicts), realized_gains)


def read_live_analysis(context: RunContext) -> LiveAnalysisOutput:
    return read_output(context, LIVE_ANALYSIS, LiveAnalysisOutput)


def get_champion_definition(context: RunContext) -> ModelDefinition:
    """Return the champion's definition once this run's winners are promoted."""
    return apply_winners(load_state(context).plan, read_live_analysis(context).verdicts)


def _compute_result(context: RunContext, deployment: Deployment, variant: Variant) -> ExperimentResult:
    directory, test = context.state_directory, variant.test
    path = directory.get_baseline_path(test.salt)
    baseline_losses = read_parquet(path).set_index("unit")["loss"] if path.exists() else None
    log = select_assigned_rows(PredictionLog(directory.prediction_log_path).read_scores(variant.id), variant)
    margin = get_noninferiority_margin(load_state(context).plan, test.candidate)
    return LiveAnalysis(
        deployment, test, load_dataset(context), log, baseline_losses, margin
    ).compute_result()


def _update_realized_gain(context: RunContext, deployment: Deployment, record: RealizedGain) -> RealizedGain:
    monitor = deployment.find_monitor(record)
    if monitor is None or context.override:
        return replace(record, run_date=context.run_date, is_running=False)
    if record.run_date == context.run_date:
        return record
    log = PredictionLog(context.state_directory.prediction_log_path).read_scores(monitor.id)
    record = replace(record, run_date=context.run_date)
    return measure_realized_gain(record, deployment, monitor, load_dataset(context), log)
