"""Detection of a refit that is clearly worse than the serving model."""

import numpy as np

from featureproof.stats.paired import estimate_paired_gain
from featureproof.training.model import Model
from featureproof.training.trainer import HoldoutFit
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Floats, Mask

MIN_LOSS_INCREASE, MAX_P_VALUE = 0.05, 0.05
"""The relative loss increase and p-value that reject a refit, on rows that neither model has seen."""
MIN_UNPAIRED_LOSS_INCREASE = 0.1
"""The same threshold for losses on two different held-out sets."""
MIN_ROW_COUNT = 100


def get_refit_rejection_reason(serving_model: Model, refit: HoldoutFit) -> str | None:
    """Return the reason to reject `refit`, or None. It uses rows that neither model was trained on."""
    training_set, task = refit.training_set, refit.training_set.task
    if task != serving_model.task:
        return (
            f"the serving model uses the metric {serving_model.task.metric!r}, "
            f"but the labels require {task.metric!r}"
        )
    is_unseen = _get_unseen_rows(serving_model, training_set)
    if is_unseen.sum() < MIN_ROW_COUNT:
        return _compare_with_stored_metric(serving_model, refit)
    scores = refit.scores[is_unseen[training_set.holdout_mask]]
    serving_loss, refit_loss = _compute_losses(serving_model, training_set, is_unseen, scores)
    # One run's new rows may share a single day, so each row is its own day cluster.
    day = np.arange(len(scores))
    increase = estimate_paired_gain(refit_loss - serving_loss, training_set.unit[is_unseen], day)
    if increase.insufficient_data_reason:
        return _compare_with_stored_metric(serving_model, refit)
    if increase.mean > MIN_LOSS_INCREASE * serving_loss.mean() and increase.p_value < MAX_P_VALUE:
        return (
            f"its {task.loss_name} is {refit_loss.mean():.4g} against {serving_loss.mean():.4g}, "
            f"on {len(scores):,} rows that neither has seen"
        )
    return None


def select_recent_holdout(serving_model: Model, training_set: TrainingSet) -> Mask | None:
    """Return the newer half of the held-out rows that `serving_model` has not seen; None if too few.

    A fit that holds out only these rows is trained on every older row, as the final model would be.
    """
    unseen_indices = np.flatnonzero(_get_unseen_rows(serving_model, training_set))
    if len(unseen_indices) < MIN_ROW_COUNT:
        return None
    holdout = np.zeros(len(training_set), bool)
    holdout[unseen_indices[-max(MIN_ROW_COUNT, len(unseen_indices) // 2) :]] = True
    return holdout


def _get_unseen_rows(serving_model: Model, training_set: TrainingSet) -> Mask:
    is_newer = training_set.usable_from > serving_model.metadata.newest_label_timestamp
    return training_set.holdout_mask & is_newer


def _compute_losses(
    serving_model: Model, training_set: TrainingSet, rows: Mask, scores: Floats
) -> tuple[Floats, Floats]:
    """Return the loss per row of `serving_model`, and that of the refit's `scores`."""
    task, label = training_set.task, training_set.label[rows]
    serving_scores = serving_model.predict(training_set.scope, rows)
    return task.compute_row_losses(label, serving_scores), task.compute_row_losses(label, scores)


def _compare_with_stored_metric(serving_model: Model, refit: HoldoutFit) -> str | None:
    """Like `worse_than`, for too few unseen rows: use the serving model's metric at training time."""
    task, training_set, holdout = serving_model.task, refit.training_set, refit.training_set.holdout_mask
    stored_metric, refit_metric = serving_model.metadata.metrics[task.metric], refit.metrics[task.metric]
    if stored_metric is None:
        return None
    if not task.to_loss(refit_metric) > task.to_loss(stored_metric) * (1 + MIN_UNPAIRED_LOSS_INCREASE):
        return None
    # The two held-out sets differ, and the newer one may be harder for any model.
    predictor = refit.learner.fit(refit.matrix, training_set.label, task, rounds=refit.predictor.rounds)
    scores = predictor.predict(refit.matrix[holdout])
    serving_loss, refit_loss = _compute_losses(serving_model, training_set, holdout, scores)
    if refit_loss.mean() > serving_loss.mean() * (1 + MIN_LOSS_INCREASE):
        return (
            f"its held-out {task.metric} is {refit_metric:.4g}, "
            f"against {stored_metric:.4g} when the serving model was trained"
        )
    return None
