"""The step graph of a project, and the execution of one step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from featureproof.config.definition import ColumnUse
from featureproof.pipeline import step_names
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.outputs import StepOutput, find_output, verify_outputs, write_output
from featureproof.pipeline.step_names import (
    get_feature_step,
    get_selection_step,
    get_source_step,
    get_table_step,
)
from featureproof.pipeline.steps.ablations import evaluate_candidates
from featureproof.pipeline.steps.commit import CommitOutput, commit_run
from featureproof.pipeline.steps.features import compute_feature
from featureproof.pipeline.steps.fitted_features import fit_feature
from featureproof.pipeline.steps.labels import build_labels
from featureproof.pipeline.steps.live_analysis import analyze_live_test
from featureproof.pipeline.steps.model import train_models
from featureproof.pipeline.steps.report import publish_report
from featureproof.pipeline.steps.rows import build_rows
from featureproof.pipeline.steps.scores import score_rows
from featureproof.pipeline.steps.selection import select_columns
from featureproof.pipeline.steps.tables import ingest_table
from featureproof.pipeline.steps.training_matrix import build_training_matrix, list_matrix_features
from featureproof.registry.plan import RunPlan
from featureproof.registry.project_state import ProjectState
from featureproof.transforms.core.errors import RunFailedError


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[[RunContext], StepOutput]
    upstream: list[str]
    """The names of the steps whose outputs `function` reads."""


def build_steps(state: ProjectState) -> dict[str, Step]:
    """Return the steps by name, in topological order, including features that only the champion has."""
    return {step.name: step for step in (*_iter_data_steps(state.plan), *_iter_model_steps(state))}


def get_steps(context: RunContext) -> dict[str, Step]:
    return get_cache(context.run_id).get_or_compute(Step, lambda: build_steps(load_state(context)))


def execute_step(context: RunContext, step_name: str) -> Any:
    """Verify the upstream outputs of `step_name`, run it, and store and return its output.

    A failed blocking check of the step itself is not raised; it is the output's `failure`.
    """
    if step_name not in get_steps(context):
        raise RunFailedError(f'The project no longer has "{step_name}". Reload the code location.')
    step, cache = get_steps(context)[step_name], get_cache(context.run_id)
    fingerprints = verify_outputs(context, step.upstream)
    cache.track_fingerprints(fingerprints)
    if step_name == step_names.COMMIT and (commit := find_output(context, step_name, CommitOutput)):
        verify_outputs(context, [step_name])
        return commit  # a run commits once, even if its asset is retried for an MLflow outage
    with load_state(context).file.add_error_location():
        output = step.function(context)
    upstream_fingerprints = {name: fingerprints[name] for name in step.upstream}
    cache.track_fingerprints({step_name: write_output(context, step_name, output, upstream_fingerprints)})
    return output


def _iter_data_steps(plan: RunPlan) -> Iterator[Step]:
    definition, graph = plan.merged_definition, plan.merged_definition.graph
    for name in definition.tables:
        yield Step(get_table_step(name), partial(ingest_table, name=name), [])
    rows = definition.question.rows
    yield Step(step_names.ROWS, build_rows, [get_table_step(rows.table)] if rows else [])
    label_uses = (use for use in definition.iter_task_uses() if use.config_path[:2] == ("question", "label"))
    yield Step(step_names.LABELS, build_labels, [step_names.ROWS, *_list_table_steps(label_uses)])
    for name in graph.get_upstream_features(graph.features):
        upstream = [step_names.ROWS, *map(get_source_step, graph.get_edges(name))]
        if graph.is_fitted(name):
            yield Step(
                get_feature_step(name), partial(fit_feature, name=name), [*upstream, step_names.LABELS]
            )
        else:
            yield Step(get_feature_step(name), partial(compute_feature, name=name), upstream)


def _iter_model_steps(state: ProjectState) -> Iterator[Step]:
    plan = state.plan
    # Both the matrix and the scores read every table's history findings.
    tables = [get_table_step(name) for name in plan.merged_definition.tables]
    matrix_features = map(get_feature_step, list_matrix_features(plan))
    yield Step(
        step_names.TRAINING_MATRIX, build_training_matrix, [*tables, step_names.LABELS, *matrix_features]
    )
    selected = step_names.TRAINING_MATRIX
    for index, selector in enumerate(plan.baseline_definition.selection):
        name = get_selection_step(index, selector.kind)
        yield Step(name, partial(select_columns, index=index), [selected])
        selected = name
    served_features = map(get_feature_step, _list_served_features(state))
    yield Step(step_names.SCORES, score_rows, [*tables, step_names.ROWS, *served_features])
    outcome_uses = (
        use
        for use in plan.uses
        if use.config_path[:1] == ("experiment",) and use.config_path != ("experiment", "unit")
    )
    yield Step(
        step_names.LIVE_ANALYSIS,
        analyze_live_test,
        [step_names.SCORES, step_names.LABELS, *_list_table_steps(outcome_uses)],
    )
    candidate_features = map(get_feature_step, plan.candidate_features)
    yield Step(
        step_names.ABLATIONS, evaluate_candidates, [selected, step_names.LIVE_ANALYSIS, *candidate_features]
    )
    yield Step(step_names.MODEL, train_models, [selected, step_names.ABLATIONS])
    yield Step(step_names.COMMIT, commit_run, [step_names.MODEL, step_names.LIVE_ANALYSIS])
    yield Step(step_names.REPORT, publish_report, [step_names.COMMIT])


def _list_table_steps(uses: Iterable[ColumnUse]) -> list[str]:
    return [get_table_step(use.edge.name) for use in uses if use.edge.source == "table"]


def _list_served_features(state: ProjectState) -> list[str]:
    models = state.deployment.models if state.deployment else ()
    names = [
        *state.plan.baseline_definition.modelled,
        *(name for model in models for name in model.record.features),
    ]
    return [name for name in names if name in state.plan.merged_definition.features]
