"""Writing a scored batch to the prediction log."""

import numpy as np

from featureproof.datasets.request_rows import get_row_key
from featureproof.serving.batch import ScoredBatch, VariantPredictions
from featureproof.storage.log_batches import (
    CHAMPION_ID,
    VARIANT,
    WRITTEN,
    format_enrolled_column,
    format_score_column,
)
from featureproof.storage.prediction_log import (
    REQUESTED,
    SCORE,
    VALUE_PREFIX,
    VERSION,
    Columns,
    PredictionLog,
)
from featureproof.transforms.core.sparse import is_sparse
from featureproof.transforms.core.timestamps import Timestamps


def log_batch(
    log: PredictionLog,
    batch: ScoredBatch,
    row_columns: list[str],
    written_at: int | Timestamps,
    idempotency_key: str | None = None,
) -> None:
    """Append the scores of `batch`, its rows' keys and `row_columns`, and the feature values to `log`.

    Only a pipeline run passes `idempotency_key`, so rows without one are logged as requests. The feature
    values are a sample of the dense columns, which suffices for the skew check.
    """
    rows, definition = batch.scope.rows, batch.deployment.definition
    names = dict.fromkeys([*definition.question.entity, "as_of", *get_row_key(definition), *row_columns])
    identity: Columns = {name: rows[name] for name in names if name in rows}
    identity[WRITTEN] = np.broadcast_to(written_at, len(rows))
    scores = identity | {
        VARIANT: batch.routing.served_by,
        VERSION: batch.columns["model_version"],
        SCORE: batch.columns["score"],
        REQUESTED: np.full(len(rows), idempotency_key is None),
    }
    for predictions in batch.predictions[1:]:
        enrollment = batch.routing.enrollments[predictions.variant_id]
        enrolled = np.ma.masked_array(enrollment.enrolled, enrollment.excluded)
        scores[format_enrolled_column(predictions.variant_id)] = enrolled
        scores[format_score_column(predictions.variant_id)] = predictions.aligned_scores
    values = [
        _build_value_columns(identity, predictions)
        for predictions in batch.predictions
        if predictions.row_mask.any() and predictions.variant_id >= CHAMPION_ID  # a monitor's id is negative
    ]
    log.append(list(batch.routing.enrollments), scores, values, idempotency_key)


def _build_value_columns(identity: Columns, predictions: VariantPredictions) -> Columns:
    """Return the `identity` columns, the model and the feature values of the rows of `predictions`."""
    row_mask, row_count = predictions.row_mask, len(predictions.scores)
    columns = (
        dict(identity) if row_mask.all() else {name: values[row_mask] for name, values in identity.items()}
    )
    columns[VARIANT] = np.full(row_count, predictions.variant_id)
    columns[VERSION] = np.full(row_count, predictions.deployed_model.record.version)
    for name, values in predictions.matrix.items():
        if not is_sparse(values):
            columns[f"{VALUE_PREFIX}{name}"] = (
                values.to_numpy() if isinstance(values.dtype, np.dtype) else values
            )
    return columns
