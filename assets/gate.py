"""The assets of the scores, the live test, the ablations, the model and the promotion."""

from collections.abc import Iterator, Mapping

from featureproof.assets.checks import Check, OutputSummary
from featureproof.assets.factory import StepAsset, build_step_asset
from featureproof.assets.links import get_model_link, get_runs_link, get_tracking_target
from featureproof.assets.metadata import describe_artifact, to_table_metadata
from featureproof.evaluation.warnings import format_drift_warning, format_skew_warning
from featureproof.pipeline import step_names
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.graph import Step
from featureproof.pipeline.steps.ablations import AblationsOutput
from featureproof.pipeline.steps.commit import CommitOutput
from featureproof.pipeline.steps.live_analysis import LiveAnalysisOutput
from featureproof.pipeline.steps.model import ModelOutput, load_champion
from featureproof.pipeline.steps.scores import ScoresOutput, load_scores
from featureproof.registry.plan import RunPlan
from featureproof.reporting.verdict_tables import tabulate_decisions, tabulate_realized_gains, tabulate_tests
from featureproof.tracking.publish import publish_ledger
from featureproof.transforms.core.errors import RunFailedError

MAX_IMPORTANCE_ROWS = 50

NO_DRIFT = Check("no_drift", "The run's features and scores are distributed like the training rows'.")
NO_SKEW = Check("no_skew", "The values that were served equal what the tables now give for those rows.")
NO_WORSE = Check("no_worse", "The refit is not clearly worse than the model that is serving.")
IN_MLFLOW = Check("in_mlflow", "MLflow has every run, and its aliases name the served models.", blocking=True)


def build_gate_assets(plan: RunPlan, steps: Mapping[str, Step]) -> Iterator[StepAsset]:
    learner = plan.baseline_definition.model
    yield build_step_asset(
        steps[step_names.SCORES],
        _summarize_scores,
        group="serving",
        description="The rows that are new since the previous run, scored by the models that were serving.",
        checks=[NO_DRIFT, NO_SKEW],
    )
    yield build_step_asset(
        steps[step_names.LIVE_ANALYSIS],
        _summarize_live_analysis,
        group="gate",
        description="Each running A/B test, analyzed on the served rows whose outcomes have settled.",
        options=plan.file.config.experiment.to_dict(),
        kinds=["python"],
    )
    yield build_step_asset(
        steps[step_names.ABLATIONS],
        _summarize_ablations,
        group="gate",
        description="Each candidate's leak screen, and the model with and without it on held-out days.",
        kinds=["mlflow"],
    )
    yield build_step_asset(
        steps[step_names.MODEL],
        _summarize_model,
        group="gate",
        description="The champion and each challenger, trained together on the same rows.",
        options=learner.to_dict(),
        kinds=["lightgbm" if learner.kind == "lightgbm" else "scikitlearn"],
        checks=[NO_WORSE],
    )
    yield build_step_asset(
        steps[step_names.COMMIT],
        _publish_commit,
        group="gate",
        description="The run's decisions, committed atomically. Only this asset changes what is served.",
        kinds=["mlflow"],
        checks=[IN_MLFLOW],
    )


def _summarize_scores(context: RunContext, output: ScoresOutput) -> OutputSummary:
    drift_rows = [{"column": name, "index": value} for name, value in output.drift.items()]
    skew_rows = [{"feature": name, **skew} for name, skew in output.skew.items()]
    return OutputSummary(
        describe_artifact(load_scores(context)),
        {NO_DRIFT: format_drift_warning(output.drift), NO_SKEW: format_skew_warning(output.skew)},
        {NO_DRIFT: {"drift": to_table_metadata(drift_rows)}, NO_SKEW: {"skew": to_table_metadata(skew_rows)}},
    )


def _summarize_live_analysis(context: RunContext, output: LiveAnalysisOutput) -> OutputSummary:
    decisions = {verdict.decision.candidate: verdict.decision for verdict in output.verdicts}
    metadata: dict[str, object] = (
        {"tests": to_table_metadata(tabulate_tests([verdict.test for verdict in output.verdicts], decisions))}
        if output.verdicts
        else {"state": "No test was running when this run started."}
    )
    if output.realized_gains:
        metadata["realized_gains"] = to_table_metadata(tabulate_realized_gains(output.realized_gains))
    return OutputSummary(metadata | get_runs_link(context, view="live_tests"))


def _summarize_ablations(context: RunContext, output: AblationsOutput) -> OutputSummary:
    candidates = to_table_metadata(tabulate_decisions(output.decisions.values()))
    return OutputSummary({"candidates": candidates, **get_runs_link(context, view="ablations")})


def _summarize_model(context: RunContext, output: ModelOutput) -> OutputSummary:
    record, model_metadata = output.champion, load_champion(context).model.metadata
    importance = sorted(model_metadata.importance, key=lambda column: -column["gain"])
    metadata = {
        "version": record.version,
        "trained": record.run_date,
        "training_rows": model_metadata.row_count,
        **{name: float(value) for name, value in record.metrics.items() if value is not None},
        "importance": to_table_metadata(importance[:MAX_IMPORTANCE_ROWS]),
        **get_model_link(context),
    }
    return OutputSummary(metadata, {NO_WORSE: "\n".join(output.warnings)})


def _publish_commit(context: RunContext, output: CommitOutput) -> OutputSummary:
    """Publish the ledger to MLflow, and summarize the commit. An outage fails only the asset's check."""
    ledger = context.state_directory.open_ledger(output.ledger_revision)
    metadata = {
        "champion": output.champion.version,
        "features": ", ".join(output.champion.features),
        "decided": to_table_metadata(tabulate_decisions(output.decisions)),
        "running_tests": to_table_metadata(
            tabulate_tests(ledger.running_tests, ledger.get_latest_decisions())
        ),
    }
    try:
        publish_ledger(get_tracking_target(context))
    except RunFailedError as error:
        return OutputSummary(metadata, {IN_MLFLOW: str(error)})
    return OutputSummary(metadata | get_runs_link(context, run_date=context.run_date))
