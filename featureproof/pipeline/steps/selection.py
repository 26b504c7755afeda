"""The step of one entry under `selection`: the columns that it drops from the final fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.frames import load_frame, store_frame
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.step_names import get_selection_step
from featureproof.pipeline.steps.training_matrix import load_training_set
from featureproof.storage.artifacts import Artifact
from featureproof.training.training_set import DroppedColumns, TrainingSet


@dataclass(frozen=True)
class SelectionOutput(StepOutput):
    dropped_columns: DroppedColumns


def select_columns(context: RunContext, index: int) -> SelectionOutput:
    """Apply the selector at the zero-based `index` to the columns that the earlier selectors kept."""
    definition = load_state(context).plan.baseline_definition
    training_set = load_selected_training_set(context, definition.modelled, step_count=index)
    dropped_columns = training_set.get_dropped_columns(definition, index + 1)[index]
    store_frame(
        context, _get_path(context, index), training_set.compute_selected_matrix(definition, index + 1)
    )
    return SelectionOutput(dropped_columns)


def load_selected_matrix(context: RunContext, index: int) -> Artifact:
    return load_frame(context, _get_path(context, index))


def load_selected_training_set(
    context: RunContext, names: Iterable[str], step_count: int | None = None
) -> TrainingSet:
    """Return `load_training_set`, with the stored results of the first `step_count` selectors, or of all."""
    definition, training_set = load_state(context).plan.baseline_definition, load_training_set(context, names)
    dropped_columns = [
        read_output(context, get_selection_step(index, selector.kind), SelectionOutput).dropped_columns
        for index, selector in enumerate(definition.selection[:step_count])
    ]
    training_set.set_dropped_columns(definition, dropped_columns)
    return training_set


def _get_path(context: RunContext, index: int) -> Path:
    return context.state_directory.artifacts_directory / "selection" / f"{index + 1}.parquet"
