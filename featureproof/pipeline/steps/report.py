"""The report step: write the HTML report, and log it to MLflow."""

from dataclasses import dataclass

from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.outputs import StepOutput
from featureproof.reporting.page import write_report
from featureproof.tracking.publish import log_report
from featureproof.transforms.core.errors import FeatureproofError


@dataclass(frozen=True)
class ReportOutput(StepOutput):
    is_written: bool
    error: str | None = None
    """Why the report was not written or not logged. The run is committed regardless."""


def publish_report(context: RunContext) -> ReportOutput:
    path = None
    try:
        path = write_report(context.project_path, context.state_path)
        log_report(load_state(context), context.run_date, path)
    except FeatureproofError as error:
        return ReportOutput(path is not None, str(error))
    return ReportOutput(True)
