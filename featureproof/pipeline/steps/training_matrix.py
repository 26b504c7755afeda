"""The training matrix step: exclude faulty rows, validate the matrix, and screen untested features."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from featureproof.evaluation.champion_screen import find_untested_leaks
from featureproof.evaluation.leakage import get_latest_version_warnings
from featureproof.evaluation.leakage_finding import LeakageFinding
from featureproof.expectations.matrix import validate_matrix
from featureproof.expectations.report import ValidationReport
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, get_previous_run, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.exclusions import Exclusions, find_exclusions
from featureproof.pipeline.frames import load_frame, store_frame
from featureproof.pipeline.outputs import CheckedOutput, read_output
from featureproof.pipeline.step_names import TRAINING_MATRIX
from featureproof.pipeline.steps.tables import read_findings
from featureproof.pipeline.training_rows import TrainingRows, load_settled_rows
from featureproof.registry.plan import RunPlan
from featureproof.storage.artifacts import Artifact
from featureproof.training.training_set import TrainingSet

FILE_NAME, EXCLUSIONS_FILE_NAME = "training_matrix.parquet", "excluded_rows.parquet"


@dataclass(frozen=True)
class TrainingMatrixOutput(CheckedOutput):
    row_count: int
    warnings: list[str]
    leaks: list[LeakageFinding] = field(default_factory=list)
    """Findings on features that enter the champion from the project file, without passing the gate."""
    champion_leak_warnings: list[str] = field(default_factory=list)

    @property
    def leak_message(self) -> str:
        return "\n".join(f"Suspected leak in features.{leak.feature}: {leak.reason}" for leak in self.leaks)

    @property
    def failure(self) -> str | None:
        return super().failure or self.leak_message or None


def build_training_matrix(context: RunContext) -> TrainingMatrixOutput:
    """Store and validate the columns of `list_matrix_features` and the label, for the training rows."""
    plan, directory = load_state(context).plan, context.state_directory.artifacts_directory
    names, rows = list_matrix_features(plan), load_settled_rows(context)
    exclusions = Exclusions(np.zeros(0, bool), [])
    if len(rows.training_set):
        dataset, checks = load_dataset(context), plan.file.config.checks
        exclusions = find_exclusions(dataset, rows.load_features(names), names, checks)
    store_frame(context, directory / EXCLUSIONS_FILE_NAME, pd.DataFrame({"excluded": exclusions.rows}))
    rows = rows.exclude_rows(exclusions.rows)
    get_cache(context.run_id).set_value(TRAINING_MATRIX, rows)

    matrix = rows.load_features(names).compute_matrix(names) if len(rows.training_set) else pd.DataFrame()
    store_frame(context, directory / FILE_NAME, matrix.assign(label=rows.training_set.label))
    report = validate_features(context, matrix, rows.training_set)
    output = TrainingMatrixOutput(list(report.results), len(rows.training_set), exclusions.warnings)
    if report.passed and plan.replaces_champion:
        leaks = find_untested_leaks(
            plan.baseline_definition, plan.champion_definition, rows.training_set, read_findings(context)
        )
        output = replace(output, leaks=leaks)
    if output.failure:
        return output
    return replace(output, champion_leak_warnings=_screen_champion(context, rows.training_set))


def list_matrix_features(plan: RunPlan) -> list[str]:
    """Return the champion's features, and any others with a column under `checks`."""
    graph = plan.merged_definition.graph
    checked = [graph.resolve_reference(column).name for column in plan.file.config.checks]
    names = dict.fromkeys([*plan.baseline_definition.modelled, *checked])
    return [name for name in names if name in graph.features]


def validate_features(
    context: RunContext, matrix: pd.DataFrame, training_set: TrainingSet
) -> ValidationReport:
    """Run the matrix's expectations on `matrix` and the labels of `training_set`."""
    label, checks = pd.Series(training_set.label, name="label"), load_state(context).file.config.checks
    return validate_matrix(matrix, label=label, task=training_set.task, checks=checks)


def load_training_matrix(context: RunContext) -> Artifact:
    """Return the stored matrix, even if it failed its checks. Train on `load_training_set` only."""
    return load_frame(context, context.state_directory.artifacts_directory / FILE_NAME)


def load_training_set(context: RunContext, names: Iterable[str]) -> TrainingSet:
    """Return the training rows with the features `names`. Raises unless the matrix passed its checks."""
    read_output(context, TRAINING_MATRIX, TrainingMatrixOutput)

    def read_rows() -> TrainingRows:
        exclusions = load_frame(
            context, context.state_directory.artifacts_directory / EXCLUSIONS_FILE_NAME
        ).frame
        return load_settled_rows(context).exclude_rows(exclusions["excluded"].to_numpy())

    return get_cache(context.run_id).get_or_compute(TRAINING_MATRIX, read_rows).load_features(names)


def _screen_champion(context: RunContext, training_set: TrainingSet) -> list[str]:
    """Return warnings for the champion's features that read a table with only its latest versions."""
    previous_run, plan = get_previous_run(context), load_state(context).plan
    if previous_run is None:
        return []
    features = plan.merged_definition.features | plan.file_definition.features
    names = [name for name in plan.baseline_definition.modelled if not features[name].reviewed]
    has_passed = previous_run.metadata.champion_leaks == []
    return get_latest_version_warnings(names, training_set, has_passed=has_passed)
