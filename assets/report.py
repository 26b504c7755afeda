"""The asset of the HTML report."""

import dagster as dg

from featureproof.assets.checks import Check, OutputSummary
from featureproof.assets.factory import StepAsset, build_step_asset
from featureproof.assets.links import get_runs_link
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.graph import Step
from featureproof.pipeline.steps.report import ReportOutput

DELIVERED = Check(
    "delivered", "The report was written and logged to MLflow. The run is committed regardless."
)


def build_report_asset(step: Step) -> StepAsset:
    return build_step_asset(
        step,
        _summarize_report,
        group="gate",
        description="One HTML page with the run's outcome, the pending decisions and their evidence.",
        kinds=["html"],
        checks=[DELIVERED],
    )


def _summarize_report(context: RunContext, output: ReportOutput) -> OutputSummary:
    metadata = (
        {"path": dg.MetadataValue.path(context.state_directory.report_path)} if output.is_written else {}
    )
    if output.error:
        return OutputSummary(metadata, {DELIVERED: output.error})
    return OutputSummary(metadata | get_runs_link(context, run_date=context.run_date))
