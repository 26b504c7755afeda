"""The rows step: the entity and `as_of` of every prediction row up to the run timestamp."""

from dataclasses import dataclass

from featureproof.pipeline.context import RunContext
from featureproof.pipeline.frames import load_frame, store_frame
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.run_dataset import RunDataset
from featureproof.pipeline.step_names import ROWS
from featureproof.pipeline.steps.tables import load_catalog
from featureproof.storage.artifacts import Artifact

FILE_NAME = "rows.parquet"


@dataclass(frozen=True)
class RowsOutput(StepOutput):
    row_count: int


def build_rows(context: RunContext) -> RowsOutput:
    rows = RunDataset(load_catalog(context), context).scope.rows
    store_frame(context, context.state_directory.artifacts_directory / FILE_NAME, rows)
    return RowsOutput(len(rows))


def load_rows(context: RunContext) -> Artifact:
    read_output(context, ROWS, RowsOutput)
    return load_frame(context, context.state_directory.artifacts_directory / FILE_NAME)
