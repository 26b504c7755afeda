"""Leakage checks of features: source history, implausible predictive power, and the audit."""

from collections.abc import Iterable, Sequence

import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.evaluation.ablation import AblationResult
from featureproof.evaluation.audit import audit_features
from featureproof.evaluation.latest_version import detect_latest_version_leak, has_replaced_versions
from featureproof.evaluation.leakage_finding import LeakageFinding
from featureproof.evaluation.leakage_screen import screen_column, screen_model
from featureproof.ingestion.findings import HistoryFinding
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.sparse import to_dense
from featureproof.transforms.kinds.elapsed import Elapsed

MAX_FUTURE_DATE_SHARE = 0.01

_REVIEW_HINT = "If it is not a leak, say why in `reviewed: REASON` on its entry."
SOURCE_HINT = f"Check when its source becomes known. {_REVIEW_HINT}"
_VERSION_HISTORY_HINT = (
    "Export every version, or replace `known_at` with `overwritten: true`; for columns that never change, "
    f"use the creation time as `known_at`. {_REVIEW_HINT}"
)


def find_history_leak(
    definition: ModelDefinition, names: Iterable[str], findings: Sequence[HistoryFinding]
) -> LeakageFinding | None:
    """Return a finding if one of the features `names` reads data that became known later than declared."""
    for name in _filter_unreviewed(definition, names):
        edges = [use.edge for use in definition.expand_edges(definition.graph.get_source_edges([name]), ())]
        for finding in (finding for finding in findings if finding.serious):
            read_columns = [
                edge.column for edge in edges if edge.source == "table" and edge.name == finding.table
            ]
            if not read_columns:
                continue
            table = definition.tables[finding.table]
            columns = {
                column.casefold()
                for column in table.get_upstream_columns(
                    [*filter(None, read_columns), *table.declared_columns]
                )
            }
            if finding.column is None or finding.column.casefold() in columns:
                hint = "`overwritten: true`" if table.static else "a longer `delay`, or a true `known_at`"
                return LeakageFinding(
                    name,
                    "history",
                    f"{finding.message}, so offline {name} saw values that were not there yet. "
                    f"Declare {finding.table} with {hint}. {_REVIEW_HINT}",
                )
    return None


def find_data_leaks(
    definition: ModelDefinition, names: Sequence[str], training_set: TrainingSet
) -> dict[str, LeakageFinding]:
    """Return a finding for each feature that fails the audit, the latest-version check or the screen."""
    training_set.compute_matrix(list(names))  # the audit needs their fitted states
    hint = "Make it read only its own row and what was known before `as_of`."
    leaks = {
        name: LeakageFinding(name, "audit", f"{name} fails the audit: {mismatch}. {hint}")
        for name, mismatch in audit_features(training_set.scope, names).items()
    }
    for name in _filter_unreviewed(definition, names):
        if name in leaks:
            continue
        if evidence := detect_latest_version_leak(training_set, name):
            leaks[name] = LeakageFinding(name, "screen", f"{evidence}. {_VERSION_HISTORY_HINT}")
        elif evidence := _screen_feature(definition, name, training_set):
            leaks[name] = LeakageFinding(name, "screen", f"{evidence}. {SOURCE_HINT}")
    return leaks


def get_latest_version_warnings(
    names: Iterable[str], training_set: TrainingSet, *, has_passed: bool = False
) -> list[str]:
    """Return a warning for each of the champion's features `names` that reads a latest-version table.

    If the champion `has_passed` before, only features with evidence from snapshots are checked again.
    """
    names = [name for name in names if not has_passed or has_replaced_versions(training_set.scope, name)]
    return [
        f"Suspected leak in the champion's feature {name}: {evidence}. {_VERSION_HISTORY_HINT}"
        for name in names
        if (evidence := detect_latest_version_leak(training_set, name))
    ]


def find_joint_leak(
    definition: ModelDefinition,
    names: Sequence[str],
    training_set: TrainingSet,
    ablation: AblationResult,
    variant: str,
) -> LeakageFinding | None:
    """Return a finding if the features `names`, which `variant` adds, make the model implausibly good."""
    if not (
        undated := [name for name in _filter_unreviewed(definition, names) if is_undated(definition, name)]
    ):
        return None
    before, after = ablation.base.scores, ablation.variants[variant].scores
    if evidence := screen_model(training_set.label[ablation.rows], before, after, task=training_set.task):
        return LeakageFinding(
            undated[0], "screen", f"{undated[0]} predicts implausibly well: {evidence}. {SOURCE_HINT}"
        )
    return None


def find_future_static_dates(definition: ModelDefinition, name: str, values: pd.Series) -> str | None:
    """Return the evidence that a static table's date, such as `cancelled_at`, was written after `as_of`."""
    kind = definition.features[name]
    if not isinstance(kind, Elapsed):
        return None
    edge, future_share = (
        definition.graph.resolve_reference(kind.of),
        (values < 0).sum() / max(values.count(), 1),
    )
    if (
        edge.source == "table"
        and definition.tables[edge.name].static
        and future_share > MAX_FUTURE_DATE_SHARE
    ):
        return f"{future_share:.0%} of the dates in {kind.of} lie after as_of, and its table is static"
    return None


def _screen_feature(definition: ModelDefinition, name: str, training_set: TrainingSet) -> str | None:
    undated = is_undated(definition, name)
    for column, values in training_set.compute_matrix([name]).items():
        dense = to_dense(values)
        if evidence := screen_column(
            dense, training_set.label, task=training_set.task, undated=undated, unit=training_set.unit
        ):
            return f"{column} predicts implausibly well: {evidence}"
        if evidence := find_future_static_dates(definition, name, dense):
            return evidence
    return None


def _filter_unreviewed(definition: ModelDefinition, names: Iterable[str]) -> list[str]:
    return [name for name in names if not definition.features[name].reviewed]


def is_undated(definition: ModelDefinition, name: str) -> bool:
    """Whether feature `name` reads `row.` or a static table, whose values have no `known_at`."""
    return any(
        (edge.source == "row" and edge.column != "as_of")
        or (edge.source == "table" and definition.tables[edge.name].static)
        for edge in definition.graph.get_source_edges([name])
        if not edge.is_join_key
    )
