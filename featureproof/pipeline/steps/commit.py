"""The commit step: append a run's records to the ledger atomically. Only this changes what is served."""

from dataclasses import asdict, dataclass

from featureproof.evaluation.warnings import (
    format_drift_warning,
    format_history_warnings,
    format_live_test_warnings,
    format_skew_warning,
)
from featureproof.pipeline import step_names
from featureproof.pipeline.context import RunContext, get_completed_run, get_previous_run, load_state
from featureproof.pipeline.outputs import (
    StepOutput,
    UpstreamOutputError,
    find_output,
    read_output,
    verify_outputs,
)
from featureproof.pipeline.steps.ablations import AblationsOutput
from featureproof.pipeline.steps.features import FeatureOutput
from featureproof.pipeline.steps.live_analysis import read_live_analysis
from featureproof.pipeline.steps.model import ModelOutput
from featureproof.pipeline.steps.rows import RowsOutput
from featureproof.pipeline.steps.scores import ScoresOutput
from featureproof.pipeline.steps.tables import read_table_outputs
from featureproof.pipeline.steps.training_matrix import TrainingMatrixOutput
from featureproof.promotion.realized_gain import format_reversal, mark_gain_reversed, start_monitoring
from featureproof.reporting.status import digest_candidate_entries
from featureproof.storage.records import (
    CandidateDecision,
    ModelVersion,
    RealizedGain,
    Record,
    RunCompleted,
    RunFailed,
)
from featureproof.storage.run_metadata import CheckSummary, RunMetadata, TableSummary


@dataclass(frozen=True)
class CommitOutput(StepOutput):
    ledger_revision: int
    """The revision after the commit. It equals the context's if a rerun had nothing to add."""
    champion: ModelVersion
    decisions: list[CandidateDecision]
    """The decisions that the run added."""
    warnings: list[str]


def commit_run(context: RunContext) -> CommitOutput:
    """Append the run's records if the ledger is still at `context.ledger_revision`, and raise otherwise.

    Every table and the training matrix are upstream of the model, so verifying its output proves that their
    stored validation results passed, for the inputs that were trained on. A rerun adds only what changed.
    """
    verify_outputs(context, [step_names.MODEL])
    state, model = load_state(context), read_output(context, step_names.MODEL, ModelOutput)
    if not all((state.home.models_directory / version.file).exists() for version in model.versions):
        raise UpstreamOutputError(step_names.MODEL, "stale: a model file has been deleted")
    stored_decisions = state.ledger.get_latest_decisions()
    decisions = read_output(context, step_names.ABLATIONS, AblationsOutput).decisions
    decisions |= {verdict.decision.candidate: verdict.decision for verdict in model.verdicts}
    realized_gains = _list_realized_gains(context, model)
    for gain in realized_gains:
        for name in gain.candidates if gain.is_reversed else ():
            if name in state.plan.promoted:
                decisions[name] = mark_gain_reversed(stored_decisions[name], gain)
    new_decisions = [
        decision for name, decision in decisions.items() if decision != stored_decisions.get(name)
    ]
    running_tests, stored_gains = state.ledger.running_tests, state.ledger.get_realized_gains()
    records: list[Record] = [
        *model.versions,
        *model.champion_changes,
        *(verdict.test for verdict in model.verdicts if verdict.test not in running_tests),
        *new_decisions,
        *(gain for gain in realized_gains if gain not in stored_gains),
    ]
    metadata, completed_run = _build_metadata(context, model), get_completed_run(context)
    if (
        not records
        and completed_run
        and completed_run.metadata.config_digest == context.config_digest
        and not state.ledger.is_later(RunFailed, RunCompleted)
    ):
        return CommitOutput(context.ledger_revision, model.champion, [], metadata.warnings)
    seen_until = completed_run.seen_until if completed_run else context.seen_until
    entry_digests = digest_candidate_entries(state.file.document)
    records.append(RunCompleted(context.run_date, context.run_timestamp, seen_until, entry_digests, metadata))
    ledger = state.home.open_ledger()
    ledger.append_records(records, expected_revision=context.ledger_revision)
    return CommitOutput(ledger.revision, model.champion, new_decisions, metadata.warnings)


def _list_realized_gains(context: RunContext, model: ModelOutput) -> list[RealizedGain]:
    """Return this run's measurements of earlier promotions, and a new record if it promotes a candidate."""
    state, gains = load_state(context), read_live_analysis(context).realized_gains
    winners = [verdict for verdict in model.verdicts if verdict.is_win]
    if not (winners and state.champion_change):
        return gains
    version = state.champion_change.version
    return [*gains, start_monitoring(state.plan, winners, version, context.run_timestamp, context.is_replay)]


def _build_metadata(context: RunContext, model: ModelOutput) -> RunMetadata:
    state, tables, live = load_state(context), read_table_outputs(context), read_live_analysis(context)
    matrix = read_output(context, step_names.TRAINING_MATRIX, TrainingMatrixOutput)
    scores = read_output(context, step_names.SCORES, ScoresOutput)
    # A feature that is neither in the champion nor a candidate is not upstream of the commit.
    features = {
        name: output
        for name in state.plan.merged_definition.features
        if (output := find_output(context, step_names.get_feature_step(name), FeatureOutput))
    }
    reports = [*(table.report for table in tables.values()), matrix.report]
    check_warnings = [result for report in reports for result in report.warnings]
    findings = [finding for table in tables.values() for finding in table.findings]
    warnings = [
        *matrix.champion_leak_warnings,
        *state.file.format_issues(state.plan.find_held_back_edits()),
        *(result.message for result in check_warnings),
        *(warning for table in tables.values() for warning in table.warnings),
        *matrix.warnings,
        *format_history_warnings(findings),
        *scores.warnings,
        format_drift_warning(scores.drift),
        format_skew_warning(scores.skew),
        *(warning for verdict in live.verdicts for warning in format_live_test_warnings(verdict.test)),
        *(format_reversal(gain) for gain in live.realized_gains if gain.is_reversed),
        *model.warnings,
    ]
    # Recording every finding so far on every run would make the ledger grow quadratically.
    previous_run = get_previous_run(context)
    last_observed_at = previous_run.metadata.observed_at if previous_run else 0
    return RunMetadata(
        config_digest=context.config_digest,
        observed_at=context.observed_at,
        tables={name: TableSummary(table.row_count, table.fingerprint) for name, table in tables.items()},
        row_count=read_output(context, step_names.ROWS, RowsOutput).row_count,
        training_row_count=matrix.row_count,
        scored_row_count=scores.row_count,
        checks=CheckSummary(sum(len(report.results) for report in reports), [*map(asdict, check_warnings)]),
        findings=[asdict(finding) for finding in findings if finding.at > last_observed_at],
        champion_leaks=matrix.champion_leak_warnings,
        drift=scores.drift,
        skew=scores.skew,
        feature_seconds={name: feature.seconds for name, feature in features.items()},
        computed_row_counts={name: feature.computed_row_count for name, feature in features.items()},
        warnings=list(filter(None, warnings)),
    )
