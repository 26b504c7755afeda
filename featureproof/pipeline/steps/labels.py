"""The labels step: each prediction row's label, which is null until it has settled."""

from dataclasses import dataclass

import pandas as pd

from featureproof.datasets.labels import Labels
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.frames import load_frame, store_frame
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.run_dataset import RunDataset
from featureproof.pipeline.step_names import LABELS
from featureproof.pipeline.steps.rows import load_rows
from featureproof.pipeline.steps.tables import load_catalog
from featureproof.storage.artifacts import Artifact
from featureproof.transforms.core.timestamps import to_datetimes
from featureproof.transforms.engine.scope import Scope

FILE_NAME = "labels.parquet"
SETTLED_COLUMN, DUE_COLUMN = "__settled", "__due"
"""Integer timestamps, which keep the sentinel values that `settled_at` cannot represent."""


@dataclass(frozen=True)
class LabelsOutput(StepOutput):
    settled_count: int
    mean: float | None
    """The mean of the settled labels; None if there are none."""


def build_labels(context: RunContext) -> LabelsOutput:
    dataset = RunDataset(load_catalog(context), context)
    scope = Scope(dataset.inputs, load_rows(context).frame)
    labels = dataset.compute_labels(scope)
    columns = {
        "label": labels.value,
        "settled_at": to_datetimes(labels.settled, dataset.definition.timezone),
        SETTLED_COLUMN: labels.settled,
        DUE_COLUMN: labels.due,
    }
    store_frame(context, context.state_directory.artifacts_directory / FILE_NAME, pd.DataFrame(columns))
    settled = labels.value[labels.is_known]
    return LabelsOutput(len(settled), float(settled.mean()) if len(settled) else None)


def load_labels(context: RunContext) -> Artifact:
    read_output(context, LABELS, LabelsOutput)
    return load_frame(context, context.state_directory.artifacts_directory / FILE_NAME)


def to_labels(frame: pd.DataFrame) -> Labels:
    """Convert the frame of `load_labels` to arrays."""
    return Labels(*(frame[column].to_numpy() for column in ("label", SETTLED_COLUMN, DUE_COLUMN)))
