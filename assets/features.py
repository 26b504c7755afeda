"""The assets of the features, the training matrix and the selection steps."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from featureproof.assets.checks import EXPECTATIONS, LENIENT_EXPECTATIONS, Check, OutputSummary, split_results
from featureproof.assets.factory import StepAsset, build_step_asset
from featureproof.assets.lineage import describe_direct_sources, list_direct_sources, tabulate_source_columns
from featureproof.assets.metadata import describe_artifact, to_table_metadata
from featureproof.expectations.features import profile_column, validate_feature
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.graph import Step
from featureproof.pipeline.step_names import (
    LABELS,
    TRAINING_MATRIX,
    get_feature_step,
    get_selection_step,
    get_source_step,
)
from featureproof.pipeline.steps.features import FeatureOutput, load_feature
from featureproof.pipeline.steps.rows import load_rows
from featureproof.pipeline.steps.selection import SelectionOutput, load_selected_matrix
from featureproof.pipeline.steps.training_matrix import TrainingMatrixOutput, load_training_matrix
from featureproof.pipeline.training_rows import load_settled_rows
from featureproof.registry.plan import RunPlan
from featureproof.transforms.core.options import Options

MAX_PROFILED_COLUMNS = 50

FEATURE_EXPECTATIONS = Check(
    "expectations",
    "The feature has values, none is infinite, and its columns pass their `checks`, on all of its rows. "
    "It only warns; `training_matrix` enforces the same rules on the training rows.",
)
NO_LEAK = Check("no_leak", "Each feature that skips the gate passes the gate's leak guards.", blocking=True)


def build_feature_assets(plan: RunPlan, steps: Mapping[str, Step]) -> Iterator[StepAsset]:
    baseline, graph = plan.baseline_definition, plan.merged_definition.graph
    groups = dict.fromkeys(plan.candidate_features, "candidates") | dict.fromkeys(
        baseline.modelled, "features"
    )
    for name, kind in graph.features.items():
        yield build_step_asset(
            steps[get_feature_step(name)],
            partial(_summarize_feature, name),
            group=groups.get(name, "inputs"),
            description=f"{_get_first_paragraph(kind)}\n\n{describe_direct_sources(graph, name)}",
            options=kind.to_dict(),
            metadata={"source columns": tabulate_source_columns(graph, name)},
            checks=[FEATURE_EXPECTATIONS],
        )
    yield build_step_asset(
        steps[TRAINING_MATRIX],
        _summarize_matrix,
        group="training",
        description="The champion's features and the label, for every row whose label has settled.",
        checks=[EXPECTATIONS, LENIENT_EXPECTATIONS, NO_LEAK],
    )
    for index, selector in enumerate(baseline.selection):
        step = steps[get_selection_step(index, selector.kind)]
        yield build_step_asset(
            step,
            partial(_summarize_selection, index, step.upstream[0]),
            group="training",
            description=_get_first_paragraph(selector),
            options=selector.to_dict(),
        )


def _get_first_paragraph(options: Options) -> str:
    """Return the first paragraph of the docstring of `options`, on one line."""
    return " ".join((type(options).__doc__ or "").partition("\n\n")[0].split())


def _summarize_feature(name: str, context: RunContext, output: FeatureOutput) -> OutputSummary:
    state, artifact = load_state(context), load_feature(context, name)
    graph, frame = state.plan.merged_definition.graph, artifact.frame
    metadata = describe_artifact(artifact, dict.fromkeys(frame, list_direct_sources(graph, name))) | {
        "seconds": round(output.seconds, 3),
        "reused": not output.computed_row_count,
        "computed": output.computed_row_count,
    }
    rows = (
        load_settled_rows(context).training_set.scope.rows
        if graph.is_fitted(name)
        else load_rows(context).frame
    )
    report = validate_feature(
        frame, name=name, identity=rows[[*graph.entity, "as_of"]], checks=state.file.config.checks
    )
    return OutputSummary(
        metadata | ({"notes": "\n".join(output.notes)} if output.notes else {}),
        check_metadata={FEATURE_EXPECTATIONS: {"columns": to_table_metadata(_profile_columns(frame))}},
        rule_results={FEATURE_EXPECTATIONS: report.results},
    )


def _profile_columns(frame: pd.DataFrame) -> list[dict[str, object]]:
    profiles = {name: profile_column(frame[name]) for name in frame.columns[:MAX_PROFILED_COLUMNS]}
    return [
        {
            "column": name,
            "null rate": f"{profile.null_rate * 100:.4g}%",
            "infinite": profile.infinity_count,
            "min": profile.min,
            "max": profile.max,
        }
        for name, profile in profiles.items()
    ]


def _summarize_matrix(context: RunContext, output: TrainingMatrixOutput) -> OutputSummary:
    artifact, graph = load_training_matrix(context), load_state(context).plan.merged_definition.graph
    lineage = {
        column: [(LABELS if column == "label" else get_source_step(graph.resolve_reference(column)), column)]
        for column in artifact.frame
    }
    return OutputSummary(
        describe_artifact(artifact, lineage),
        {NO_LEAK: output.leak_message},
        rule_results=split_results(output.report),
        skipped_checks=[] if output.report.passed else [NO_LEAK],
    )


def _summarize_selection(
    index: int, upstream_step: str, context: RunContext, output: SelectionOutput
) -> OutputSummary:
    artifact = load_selected_matrix(context, index)
    dropped = [{"column": column, "why": reason} for column, reason in output.dropped_columns.items()]
    lineage = {column: [(upstream_step, column)] for column in artifact.frame}
    return OutputSummary(describe_artifact(artifact, lineage) | {"dropped": to_table_metadata(dropped)})
