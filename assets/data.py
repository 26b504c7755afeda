"""The assets of the tables, the prediction rows and the labels."""

from collections.abc import Iterator, Mapping
from functools import partial

from featureproof.assets.checks import (
    EXPECTATIONS,
    LENIENT_EXPECTATIONS,
    Check,
    OutputSummary,
    split_results,
    tabulate_failures,
)
from featureproof.assets.factory import StepAsset, build_step_asset
from featureproof.assets.metadata import describe_artifact
from featureproof.evaluation.warnings import format_history_warnings
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.graph import Step
from featureproof.pipeline.step_names import LABELS, ROWS, get_table_step
from featureproof.pipeline.steps.labels import LabelsOutput, load_labels
from featureproof.pipeline.steps.rows import RowsOutput, load_rows
from featureproof.pipeline.steps.tables import TableOutput, get_versions_artifact
from featureproof.registry.plan import RunPlan

DECLARATION_HOLDS = Check(
    "declaration_holds", "No row arrived or changed later than the table's entry declares."
)


def build_data_assets(plan: RunPlan, steps: Mapping[str, Step]) -> Iterator[StepAsset]:
    definition, task = plan.merged_definition, plan.merged_definition.question
    for name, table in definition.tables.items():
        can_warn = any(rule and rule.warn for rule in [*table.checks.values(), table.stale_after])
        yield build_step_asset(
            steps[get_table_step(name)],
            partial(_summarize_table, name),
            group="tables",
            description="Every version of the table's rows, with the interval in which each is visible.",
            options=table.to_dict(),
            checks=[EXPECTATIONS, *([LENIENT_EXPECTATIONS] if can_warn else []), DECLARATION_HOLDS],
        )
    yield build_step_asset(
        steps[ROWS],
        _summarize_rows,
        group="question",
        description="The entity and as_of of each prediction row.",
        options=task.rows.to_dict() if task.rows else None,
    )
    yield build_step_asset(
        steps[LABELS],
        _summarize_labels,
        group="question",
        description="Each prediction row's label, null until it has settled.",
        options=task.label.to_dict() if task.label else None,
    )


def _summarize_table(name: str, context: RunContext, output: TableOutput) -> OutputSummary:
    rule_results = split_results(output.report)
    if output.failure:
        return OutputSummary({}, rule_results=rule_results, skipped_checks=[DECLARATION_HOLDS])
    metadata = describe_artifact(get_versions_artifact(context, name)) | {"fingerprint": output.fingerprint}
    if warnings := output.report.warnings:  # `has_values` can warn on a table without LENIENT_EXPECTATIONS
        metadata["warnings"] = tabulate_failures(warnings)
    return OutputSummary(
        metadata,
        {DECLARATION_HOLDS: "\n".join(format_history_warnings(output.findings))},
        rule_results=rule_results,
    )


def _summarize_rows(context: RunContext, output: RowsOutput) -> OutputSummary:
    artifact, options = load_rows(context), load_state(context).plan.merged_definition.question.required_rows
    source_columns = {name: name for name in artifact.frame} | {"as_of": options.as_of}
    table_step = get_table_step(options.table)
    lineage = {name: [(table_step, column)] for name, column in source_columns.items() if column}
    return OutputSummary(describe_artifact(artifact, lineage))


def _summarize_labels(context: RunContext, output: LabelsOutput) -> OutputSummary:
    mean = {} if output.mean is None else {"mean": output.mean}
    return OutputSummary(describe_artifact(load_labels(context)) | {"settled": output.settled_count} | mean)
