"""The inputs of the drift and skew checks, which warn and never fail a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import pandas as pd

from featureproof.evaluation.skew import measure_skew
from featureproof.pipeline.context import RunContext, get_previous_run, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.run_dataset import RunDataset
from featureproof.pipeline.steps.tables import load_stored_tables, read_findings
from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.prediction_log import PredictionLog
from featureproof.training.model import Model

MAX_SKEW_ROWS = 5_000


@contextmanager
def capture_errors(check_name: str, warnings: list[str]) -> Iterator[None]:
    """Append any exception of the block to `warnings`, instead of raising it."""
    try:
        yield
    except Exception as error:
        warnings.append(f"The {check_name} check was skipped: {str(error) or repr(error)}")


def measure_served_skew(context: RunContext, warn: Callable[[str], None]) -> dict[str, FeatureSkew]:
    """Compare the feature values served before this run with those that the tables give now."""
    state, previous_run = load_state(context), get_previous_run(context)
    if previous_run is None or state.plan.replaces_champion:
        return {}
    served_before = previous_run.run_timestamp + 1 if context.is_replay else context.run_timestamp
    served_values = PredictionLog(state.home.prediction_log_path).sample_values(served_before, MAX_SKEW_ROWS)

    @cache
    def load_model(version: int) -> Model | None:
        path = state.home.models_directory / state.ledger.get_model_version(version).file
        return Model.load(path, state.file.directory) if path.exists() else None

    dataset: RunDataset = load_dataset(context)
    if read_findings(context):
        dataset = RunDataset(load_stored_tables(context).build_declared_catalog(), context)
    return measure_skew(served_values, dataset, load_model, warn)


def select_drift_columns(model: Model, matrix: pd.DataFrame) -> pd.DataFrame:
    """Return `matrix` without the features of `as_of` alone: one run has one weekday, which is not drift."""
    graph = model.definition.graph
    calendar_columns = [
        column
        for name, columns in model.metadata.feature_columns.items()
        if all(edge.column == "as_of" for edge in graph.get_source_edges([name]))
        for column in columns
    ]
    return matrix.drop(columns=calendar_columns, errors="ignore")
