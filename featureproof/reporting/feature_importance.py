"""The importance, availability and computation time of each of the champion's features."""

from collections.abc import Sequence
from dataclasses import dataclass

from featureproof.config.definition import ModelDefinition
from featureproof.storage.records import RunCompleted
from featureproof.training.model import Model
from featureproof.transforms.engine.graph import Edge


@dataclass(frozen=True)
class FeatureCost:
    seconds: float
    row_count: int


@dataclass(frozen=True)
class FeatureImportance:
    name: str
    kind: str
    gain: float
    """The share of the training gain of the feature's columns."""
    shap: float | None
    """The sum of its columns' mean absolute SHAP values."""
    availability: list[str]
    """When each source of the feature becomes known."""
    cost: FeatureCost | None
    """The computation time, including upstream features."""


def rank_features(model: Model, runs: Sequence[RunCompleted]) -> list[FeatureImportance]:
    """Return the modelled features in descending order of gain."""
    costs = _get_feature_costs(runs)
    definition, graph = model.definition, model.definition.graph
    importance_by_column = {row["column"]: row for row in model.metadata.importance}
    importances = []
    for name in definition.modelled:
        rows = [
            importance_by_column[column]
            for column in model.metadata.feature_columns.get(name, ())
            if column in importance_by_column
        ]
        shap_values = [row["shap_mean"] for row in rows if row.get("shap_mean") is not None]
        seconds = sum(
            costs[feature].seconds for feature in graph.get_upstream_features([name]) if feature in costs
        )
        source_edges = graph.get_source_edges([name])
        # Join keys are not a source of the feature's values.
        availability = [
            _describe_availability(definition, edge)
            for edge in source_edges
            if not (edge.source == "row" and edge.is_join_key)
        ]
        importances.append(
            FeatureImportance(
                name,
                definition.features[name].kind,
                sum(row["gain"] for row in rows),
                sum(shap_values) if shap_values else None,
                list(dict.fromkeys(availability)),
                FeatureCost(seconds, costs[name].row_count) if name in costs else None,
            )
        )
    return sorted(importances, key=lambda importance: -importance.gain)


def _get_feature_costs(runs: Sequence[RunCompleted]) -> dict[str, FeatureCost]:
    """Return each feature's computation with the most rows. Incremental runs are not representative."""
    costs: dict[str, FeatureCost] = {}
    for run in runs:
        for name, seconds in run.metadata.feature_seconds.items():
            row_count = (run.metadata.computed_row_counts or {}).get(name, run.metadata.row_count)
            if name not in costs or row_count >= costs[name].row_count:
                costs[name] = FeatureCost(seconds, row_count)
    return costs


def _describe_availability(definition: ModelDefinition, edge: Edge) -> str:
    if edge.source == "row":
        return "with the request"
    if edge.source == "label":
        return "labels: once settled"
    table = definition.tables[edge.name]
    if table.known_at:
        return f"{edge.name}: at {table.known_at}"
    if table.delay:
        return (
            f"{edge.name}: {f'{table.delay} after' if table.delay.microseconds else 'at'} {table.happened_at}"
        )
    return f"{edge.name}: {'always, as declared' if table.static else 'from when a change is first read'}"
