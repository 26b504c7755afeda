"""Scoring a batch of rows with a deployment. Pipeline runs, the CLI and the HTTP server all use this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.registry.deployment import DeployedModel, Deployment
from featureproof.serving.routing import Routing, route_rows
from featureproof.storage.log_batches import CHAMPION_ID
from featureproof.transforms.core.columns import Floats, Mask
from featureproof.transforms.engine.scope import Scope


@dataclass(frozen=True, eq=False)
class VariantPredictions:
    """One model's feature matrix and scores, for the rows of a batch that `row_mask` selects."""

    variant_id: int
    deployed_model: DeployedModel
    row_mask: Mask
    matrix: pd.DataFrame
    scores: Floats

    @cached_property
    def aligned_scores(self) -> Floats:
        """One score for each row of the batch. NaN outside `row_mask`."""
        scores = np.full(len(self.row_mask), np.nan)
        scores[self.row_mask] = self.scores
        return scores


@dataclass(frozen=True, eq=False)
class ScoredBatch:
    deployment: Deployment
    scope: Scope
    routing: Routing
    predictions: list[VariantPredictions]
    """In the order of `deployment.models`, so the champion's are first."""

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The `score`, `arm` and `model_version` that each row is served."""
        served_by = self.routing.served_by
        scores, versions = np.empty(len(served_by)), np.empty(len(served_by), np.int64)
        for predictions in self.predictions:
            is_served = served_by == predictions.variant_id
            np.copyto(scores, predictions.aligned_scores, where=is_served)
            np.copyto(versions, predictions.deployed_model.record.version, where=is_served)
        arms = np.where(served_by == CHAMPION_ID, "champion", "challenger")
        return {"score": scores, "arm": arms, "model_version": versions}

    def get_predictions(self, variant_id: int) -> VariantPredictions:
        return {predictions.variant_id: predictions for predictions in self.predictions}[variant_id]


def score_batch(deployment: Deployment, scope: Scope) -> ScoredBatch:
    """Score each row with the model that serves it, and with each shadow variant that enrolls it."""
    routing = route_rows(deployment, scope)
    requests = [(CHAMPION_ID, deployment.champion, routing.served_by == CHAMPION_ID)]
    for variant in deployment.scored_variants:
        is_shadow = variant.options.design == "shadow"
        row_mask = routing.enrollments[variant.id].enrolled if is_shadow else routing.served_by == variant.id
        requests.append((variant.id, variant.challenger, row_mask))
    if sum(row_mask.any() for _, _, row_mask in requests) > 1:
        # Computing the shared features once for all rows is faster than once for each model's rows.
        shared_features = deployment.champion.model.definition.modelled
        scope.compute_matrix(name for name in shared_features if not scope.graph.is_fitted(name))
    return ScoredBatch(deployment, scope, routing, [_predict_rows(scope, *request) for request in requests])


def _predict_rows(
    scope: Scope, variant_id: int, deployed: DeployedModel, row_mask: Mask
) -> VariantPredictions:
    if not row_mask.any():
        return VariantPredictions(variant_id, deployed, row_mask, pd.DataFrame(), np.empty(0))
    matrix = deployed.model.compute_matrix(scope, row_mask)
    return VariantPredictions(
        variant_id, deployed, row_mask, matrix, deployed.model.predictor.predict(matrix)
    )
