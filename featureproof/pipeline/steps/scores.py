"""The scores step: score the rows that are new since the previous run, with the deployed models."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from featureproof.datasets.prediction_rows import KNOWN
from featureproof.datasets.request_rows import get_row_key
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, get_completed_run, get_previous_run, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.monitoring import capture_errors, measure_served_skew, select_drift_columns
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.run_dataset import RunDataset
from featureproof.pipeline.step_names import SCORES
from featureproof.pipeline.steps.features import load_feature_values
from featureproof.promotion.verdict import find_invalidating_edit
from featureproof.registry.deployment import Deployment
from featureproof.serving.batch import score_batch
from featureproof.serving.batch_logging import log_batch
from featureproof.serving.scorer import Scorer
from featureproof.stats.drift import compute_drift
from featureproof.storage.artifacts import Artifact
from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.parquet import read_metadata, read_parquet, write_parquet
from featureproof.storage.prediction_log import PredictionLog
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.engine.scope import Scope


@dataclass(frozen=True)
class ScoresOutput(StepOutput):
    row_count: int
    drift: dict[str, float]
    """The population stability index of each column and of the scores, against the training rows."""
    skew: dict[str, FeatureSkew]
    """By feature, the share of previously served values that the tables no longer give."""
    warnings: list[str]


def score_rows(context: RunContext) -> ScoresOutput:
    """Score and log the new rows, and measure drift and skew. A completed run is not scored again."""
    artifact = _get_or_score(context)
    get_cache(context.run_id).set_value(SCORES, artifact)
    warnings, skew = list(artifact.metadata["warnings"]), {}
    with capture_errors("skew", warnings):
        skew = measure_served_skew(context, warnings.append)
    return ScoresOutput(artifact.row_count, artifact.metadata["drift"], skew, warnings)


def load_scores(context: RunContext) -> Artifact:
    """Return the run's scores. The frame has no columns if no model could score."""
    read_output(context, SCORES, ScoresOutput)
    return get_cache(context.run_id).get_or_compute(SCORES, lambda: _read_scores(_get_path(context)))


def _get_path(context: RunContext) -> Path:
    return context.state_directory.get_scores_path(context.run_date)


def _read_scores(path: Path) -> Artifact:
    return Artifact(path, read_parquet(path), read_metadata(path)) if path.exists() else _build_empty(path)


def _build_empty(path: Path, *warnings: str) -> Artifact:
    return Artifact(path, pd.DataFrame(), {"drift": {}, "warnings": list(warnings)})


def _get_or_score(context: RunContext) -> Artifact:
    state, path = load_state(context), _get_path(context)
    if get_completed_run(context):
        return _read_scores(path)
    if state.deployment is None:
        return _build_empty(path)
    variants = (
        variant
        for variant in state.deployment.variants
        if not find_invalidating_edit(state.plan, variant.test)
    )
    monitors = () if state.override else state.deployment.monitors
    deployment = replace(state.deployment, variants=tuple(variants), monitors=monitors)
    if not state.plan.replaces_champion:
        load_feature_values(context, deployment.definition.features)
        return _score_new_rows(context, deployment, load_dataset(context))
    # The stored outputs follow the overriding definition, so the old champion reads the sources itself. An
    # override is often made because that champion can no longer be served.
    try:
        catalog = Scorer(replace(state, override=None), {}, context.observed_at).dataset.catalog
        return _score_new_rows(context, deployment, RunDataset(catalog, context))
    except FeatureproofError as error:
        return _build_empty(path, f"The overridden champion could not score tonight's rows: {error}")


def _score_new_rows(context: RunContext, deployment: Deployment, dataset: RunDataset) -> Artifact:
    scope = dataset.scope.take_rows(_find_new_rows(context, dataset.scope))
    batch = score_batch(deployment, scope)
    if len(scope):
        versions = [predictions.deployed_model.record.version for predictions in batch.predictions]
        idempotency_key = compute_digest(context.run_date, len(scope), versions)
        written_at = scope.as_of if context.is_replay else context.reread_at or context.observed_at
        log = PredictionLog(context.state_directory.prediction_log_path)
        log_batch(log, batch, dataset.reader.row_columns, written_at, idempotency_key)
    definition = dataset.definition
    id_columns = dict.fromkeys([*get_row_key(definition), *definition.question.entity, "as_of"])
    frame = scope.rows[list(id_columns)].assign(**batch.columns)
    drift: dict[str, float] = {}
    warnings: list[str] = []
    with capture_errors("drift", warnings):
        champion = batch.predictions[0]
        model = champion.deployed_model.model
        matrix = select_drift_columns(model, champion.matrix)
        drift = compute_drift(model.metadata.drift_reference, matrix, champion.scores)
    metadata = {"drift": drift, "warnings": warnings}
    write_parquet(_get_path(context), frame, metadata)
    return Artifact(_get_path(context), frame, metadata)


def _find_new_rows(context: RunContext, scope: Scope) -> Mask:
    """Return the rows whose `as_of`, or whose arrival in the table, is after the previous run."""
    previous_run = get_previous_run(context)
    if previous_run is None:
        return np.zeros(len(scope), bool)
    is_late = scope.rows[KNOWN].to_numpy() > previous_run.seen_until if KNOWN in scope.rows else False
    return (scope.as_of > previous_run.run_timestamp) | is_late
