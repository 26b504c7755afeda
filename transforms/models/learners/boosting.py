"""Gradient-boosted trees, by LightGBM."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.core.threads import get_thread_count
from featureproof.transforms.models.learners.base import BaseLearner, TrainingData
from featureproof.transforms.models.learners.boosting_params import (
    DEFAULT_PARAMS,
    FIXED_PARAMS,
    ParameterValue,
    validate_params,
)
from featureproof.transforms.models.learners.matrix_encoding import EncodedMatrix
from featureproof.transforms.models.learners.predictor import Predictor
from featureproof.transforms.models.links import LOGIT

DEFAULT_ROUNDS = 100
"""The number of boosting rounds if there are no holdout rows and `rounds` is None."""

ROWS_PER_THREAD = 1000

MAX_CALIBRATION_ROWS = 200_000

BoosterResult = tuple[int, str]
"""The tree count, and the booster in LightGBM's text format."""


@dataclass(frozen=True)
class LightGBMPredictor(Predictor):
    """A fitted LightGBM model. The booster identifies columns by index, since LightGBM rejects many names."""

    kind = "lightgbm"

    text: str
    """The booster in LightGBM's own text format."""
    offset: float = 0.0
    """Added to the booster's output: a numeric label's median, or the correction for class weights."""

    @cached_property
    def booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def compute_gains(self) -> dict[str, float]:
        return dict(zip(self.columns, self.booster.feature_importance("gain").tolist(), strict=True))

    def predict_margin(self, encoded: EncodedMatrix) -> np.ndarray:
        return (
            self._predict_booster(encoded, raw_score=True) + self.offset if encoded.row_count else np.empty(0)
        )

    def compute_shap_values(self, encoded: EncodedMatrix) -> np.ndarray:
        if not encoded.row_count:
            return np.empty((0, len(self.columns) + 1))
        values = self._predict_booster(encoded, pred_contrib=True)
        values = values if isinstance(values, np.ndarray) else values.toarray()
        values[:, -1] += self.offset
        return values

    def _predict_booster(self, encoded: EncodedMatrix, **predict_options: bool) -> Any:
        array = encoded.to_array()
        thread_count = min(get_thread_count(), 1 + encoded.row_count // ROWS_PER_THREAD)
        row_major_array = array if isinstance(array, np.ndarray) else array.tocsr()
        return self.booster.predict(row_major_array, num_threads=thread_count, **predict_options)


class LightGBM(BaseLearner):
    """Gradient-boosted trees. They handle nulls and categories natively, and do not need scaled inputs."""

    kind: Literal["lightgbm"] = "lightgbm"
    max_rounds: int = Field(default=500, ge=1, le=100_000)
    """The maximum number of trees."""
    patience: int = Field(default=20, ge=1)
    """Stop after this many trees without an improvement in the holdout loss."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds LightGBM's sampling."""
    params: dict[str, ParameterValue] = Field(default_factory=dict)
    """LightGBM's own parameters by their main names, such as `num_leaves` or `learning_rate`."""

    @field_validator("params", mode="before")
    @classmethod
    def _validate_params(cls, params: Any) -> Any:
        return validate_params(params) if isinstance(params, dict) else params

    def _compute_constant_score(self, training: TrainingData) -> float:
        # Trees for MAE start from the median; against the mean, any column at all would look like a gain.
        return training.task.compute_initial_score(training.label)

    def _train_predictor(self, training: TrainingData, rounds: int | None, thread_count: int) -> Predictor:
        run_params = {"objective": training.task.objective, "seed": self.seed, "num_threads": thread_count}
        # Feature bundling tolerates conflicts, so adding a column could change how others are binned.
        # It is enabled only for sparse columns, which train ten times slower without it.
        bundling_params = {"enable_bundle": training.rows.has_sparse}
        params: dict[str, Any] = DEFAULT_PARAMS | self.params | FIXED_PARAMS | run_params | bundling_params
        if rounds is None:
            rounds = (
                self.max_rounds if training.holdout_rows.row_count else min(self.max_rounds, DEFAULT_ROUNDS)
            )
        task = training.task
        positive_weight = float(params.pop("scale_pos_weight", 1))
        is_unbalanced = params.pop("is_unbalance", False)
        if len(task.classes) != 2:
            positive_weight = 1.0
        elif is_unbalanced:
            positive_weight = 1 / training.label.mean() - 1
        # LightGBM stores labels as float32, which cannot distinguish 1e9 from 1e9 + 30.
        offset = task.compute_label_offset(training.label)
        adjusted = replace(
            training,
            label=training.label - offset,
            holdout_label=training.holdout_label - offset,
            positive_weight=positive_weight,
        )
        predictor = LightGBMPredictor(
            training.encoding, task.link, *self._train_booster(params, adjusted, rounds), offset
        )
        return predictor if positive_weight == 1 else _calibrate_intercept(predictor, training)

    def _train_booster(self, params: dict[str, Any], training: TrainingData, rounds: int) -> BoosterResult:
        return train_booster(params, training, rounds, self.patience)


def _calibrate_intercept(predictor: LightGBMPredictor, training: TrainingData) -> LightGBMPredictor:
    """Return `predictor` with the `offset` at which its mean probability is the training positive rate.

    Class weights shift the log-odds by the weight's logarithm only asymptotically, so the shift is fitted.
    """
    from scipy.optimize import brentq

    margin = predictor.predict_margin(
        training.rows.filter_rows(sample_rows(training.rows.row_count, MAX_CALIBRATION_ROWS))
    )
    rate = training.label.mean()
    log_odds = np.log(rate / (1 - rate))
    bounds = log_odds - margin.max() - 1, log_odds - margin.min() + 1
    return replace(
        predictor, offset=float(brentq(lambda shift: LOGIT.to_scores(margin + shift).mean() - rate, *bounds))
    )


def train_booster(
    params: dict[str, Any], training: TrainingData, rounds: int, early_stopping_rounds: int
) -> BoosterResult:
    """Train for at most `rounds` rounds, with early stopping if `training` has holdout rows."""
    import lightgbm

    encoder = training.encoding
    categorical_indices = [
        index for index, name in enumerate(encoder.columns) if name in encoder.vocabularies
    ]
    weights = holdout_offsets = None
    if training.positive_weight != 1:
        # Unlike `scale_pos_weight`, row weights also move the initial score. The held-out loss is that of
        # the scores with the weight's shift removed; otherwise it rises from the first tree.
        weights = np.where(training.label == 1, training.positive_weight, 1.0)
        holdout_offsets = np.full(training.holdout_rows.row_count, -np.log(training.positive_weight))
    dataset = lightgbm.Dataset(
        training.rows.to_array(), training.label, weight=weights, categorical_feature=categorical_indices
    )
    validation_sets = []
    if training.holdout_rows.row_count:
        validation_sets = [
            dataset.create_valid(
                training.holdout_rows.to_array(), training.holdout_label, init_score=holdout_offsets
            )
        ]
    callbacks: list[Any] = (
        [lightgbm.early_stopping(early_stopping_rounds, verbose=False)] if validation_sets else []
    )
    try:
        booster = lightgbm.train(
            params, dataset, max(rounds, 1), validation_sets, callbacks=callbacks, keep_training_booster=True
        )
    except lightgbm.basic.LightGBMError as error:
        raise FeatureproofError(f"LightGBM training failed: {error}. Check model.params.") from error
    if "machines" in params:
        booster.free_network()
    tree_count = min(booster.best_iteration or booster.num_trees(), booster.num_trees())
    # The trailing parameter section contains the thread count, and prediction does not need it.
    return tree_count, booster.model_to_string(tree_count).partition("\nparameters:\n")[0]
