"""Explanation of one row: each feature's value, source rows and contribution to the score. Logs nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.datasets.row_schema import get_request_column_names, get_row_key
from featureproof.serving.feature_table import FeatureTable
from featureproof.serving.json_rows import InvalidFieldError, records_to_frame
from featureproof.serving.scorer import Scorer
from featureproof.transforms.core.columns import is_internal
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.timestamps import MIN_TIMESTAMP, parse_timestamp, to_datetimes
from featureproof.transforms.engine.graph import LABEL, FeatureGraph
from featureproof.transforms.engine.provenance import Provenance
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.models.learners.predictor import BASE_VALUE_COLUMN
from featureproof.transforms.temporal.versioned_table import VersionedTable

VERSION_STATUSES = ("used", "not_yet_known", "superseded", "skipped")


@dataclass(frozen=True)
class ExplainRequest:
    """`row` has the entity columns, and optionally others. `max_rows` limits each list of source rows."""

    row: Mapping[str, Any]
    as_of: object
    now: int
    max_rows: int


def explain_score(scorer: Scorer, request: ExplainRequest) -> dict[str, Any]:
    """Return the row's score, explained by the features of the model that serves it."""
    batch = scorer.score_rows(_build_request_row(scorer.dataset, request))
    predictions = batch.get_predictions(batch.routing.served_by[0])
    model = predictions.deployed_model.model
    contributions = model.predictor.predict_contributions(predictions.matrix).iloc[0].to_dict()
    features = _describe_features(
        model.bind_scope(batch.scope, predictions.row_mask), model.definition.modelled, contributions, request
    )
    served = {name: values[0].item() for name, values in batch.columns.items()}
    scale = model.predictor.link.margin_scale
    return (
        _describe_row(batch.scope)
        | served
        | {"base_value": contributions[BASE_VALUE_COLUMN], "scale": scale, "features": features}
    )


def explain_features(table: FeatureTable, request: ExplainRequest) -> dict[str, Any]:
    """Return the row's features and candidates as the project file defines them, without a score."""
    scope = table.build_scope(_build_request_row(table.dataset, request))
    score_fields = dict.fromkeys(["score", "arm", "model_version", "base_value", "scale"])
    return (
        _describe_row(scope)
        | score_fields
        | {"features": _describe_features(scope, table.names, {}, request)}
    )


def _build_request_row(dataset: Dataset, request: ExplainRequest) -> pd.DataFrame:
    """Return the requested row. If the prediction rows come from a table, it supplies missing columns."""
    definition, columns = dataset.definition, dataset.reader.row_columns
    record = {name: _to_json_value(value) for name, value in request.row.items()}
    names = sorted(get_request_column_names(definition, columns) - {"as_of"})
    if unknown_column := min(record.keys() - set(names), default=None):
        raise FeatureproofError(
            f'The features read no column "{unknown_column}" of a row. '
            f"{suggest_correction(unknown_column, names)}"
        )
    as_of_field = {} if request.as_of is None else {"as_of": str(request.as_of)}
    rows = definition.question.rows
    has_key = any(
        key and set(key) <= record.keys() for key in (get_row_key(definition), definition.question.entity)
    )
    if rows and rows.as_of and has_key:
        until = (
            request.now
            if request.as_of is None
            else parse_timestamp(request.as_of, definition.timezone, "as_of")
        )
        record = _find_table_row(dataset, record, until) | record
    try:
        return records_to_frame([record | as_of_field], dataset, request.now)
    except InvalidFieldError as error:
        if not (rows and rows.as_of) or error.field in record | as_of_field:
            raise
        hint = f" No row of {rows.table} matches at that as_of, so the value cannot be looked up."
        raise FeatureproofError(f"{error}{hint}") from None


def _find_table_row(dataset: Dataset, record: Mapping[str, Any], until: int) -> dict[str, Any]:
    """Return the latest prediction row with the keys of `record` and an `as_of` of at most `until`."""
    definition, scope = dataset.definition, dataset.scope
    is_match = scope.as_of <= until
    for name in record.keys() & {*definition.question.entity, *get_row_key(definition)}:
        key_text = to_key_text(pd.Series([record[name]]))[0]
        is_match &= (to_key_text(scope.rows[name]) == key_text).to_numpy(bool)
    if not is_match.any():
        return {}
    latest = np.flatnonzero(is_match)[scope.as_of[is_match].argmax()]
    return _to_records(scope.rows.iloc[[latest]])[0]


def _describe_row(scope: Scope) -> dict[str, Any]:
    (row,) = _to_records(scope.rows)
    return {"as_of": row.pop("as_of"), "row": row}


def _describe_features(
    scope: Scope, modelled: list[str], contributions: Mapping[str, float], request: ExplainRequest
) -> list[dict]:
    """Describe the `modelled` features by descending absolute contribution, and then their inputs."""
    graph, features = scope.graph, []
    for name in dict.fromkeys([*modelled, *graph.get_upstream_features(modelled)]):
        (values,) = _to_records(scope.compute_feature(name))
        column_contributions = {
            column: contributions[column] for column in values if column in contributions and name in modelled
        }
        sources = [
            _describe_source(scope, name, provenance, request.max_rows)
            for provenance in graph.features[name].trace_provenance(scope)
        ]
        features.append(
            {
                "name": name,
                "kind": graph.features[name].kind,
                "contribution": sum(column_contributions.values()) if column_contributions else None,
                "columns": [
                    {"name": column, "value": value, "contribution": column_contributions.get(column)}
                    for column, value in values.items()
                ],
                "reads": graph.get_parents(name),
                "reads_labels": LABEL in graph.get_edges(name),
                "sources": [source for index, source in enumerate(sources) if source not in sources[:index]],
            }
        )
    return sorted(
        features, key=lambda entry: (entry["contribution"] is None, -abs(entry["contribution"] or 0))
    )


def _describe_source(scope: Scope, name: str, provenance: Provenance, max_rows: int) -> dict[str, Any]:
    table, graph = provenance.versioned_table, scope.graph
    columns = _list_source_columns(graph, name, table)
    source: dict[str, Any] = {"table": table.name}
    for status in VERSION_STATUSES:
        versions = getattr(provenance, status)
        # List the versions nearest to `as_of`.
        listed_versions = versions[:max_rows] if status == "not_yet_known" else versions[::-1][:max_rows]
        frame = table.frame[columns].iloc[listed_versions].reset_index(drop=True)
        known_at = table.known_at[listed_versions]
        frame["(known)"] = (
            to_datetimes(known_at, graph.timezone).astype(object).mask(known_at == MIN_TIMESTAMP, "always")
        )
        if table.until is not None:
            frame["(until)"] = to_datetimes(table.until[listed_versions], graph.timezone)
        source[status] = {"count": len(versions), "rows": _to_records(frame)}
    return source


def _list_source_columns(graph: FeatureGraph, name: str, table: VersionedTable) -> list[str]:
    if table.name not in graph.tables:  # the labels
        return list(table.frame)
    edges = (edge for edge in graph.get_edges(name) if (edge.source, edge.name) == ("table", table.name))
    read_columns = [
        *table.key,
        graph.tables[table.name].happened_at,
        *(edge.column for edge in edges),
    ]
    return [column for column in dict.fromkeys(read_columns) if column and column in table.frame]


def _to_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    names = [name for name in frame if not is_internal(name)]
    columns = {name: [_to_json_value(value) for value in frame[name].tolist()] for name in names}
    return [{name: columns[name][row] for name in names} for row in range(len(frame))]


def _to_json_value(value: Any) -> Any:
    """Convert `value` to a JSON scalar."""
    value = value.item() if isinstance(value, np.generic) and not isinstance(value, np.datetime64) else value
    if pd.isna(value):
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
