"""The options and the data preparation that all learners share."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.options import Options
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.core.threads import get_thread_count, map_parallel
from featureproof.transforms.models.learners.matrix_encoding import (
    EncodedMatrix,
    MatrixEncoder,
    require_columns,
)
from featureproof.transforms.models.learners.predictor import ConstantPredictor, Predictor
from featureproof.transforms.models.task import Task


@dataclass(frozen=True)
class TrainingData:
    """Encoded training rows, and holdout rows for early stopping, which may be empty."""

    task: Task
    encoding: MatrixEncoder
    rows: EncodedMatrix
    label: np.ndarray
    holdout_rows: EncodedMatrix
    holdout_label: np.ndarray
    positive_weight: float = 1.0
    """The weight of a training row with label 1, relative to one with label 0."""

    def select_columns(self, names: list[str]) -> TrainingData:
        rows, holdout_rows = self.rows.select_columns(names), self.holdout_rows.select_columns(names)
        return replace(
            self, encoding=self.encoding.select_columns(names), rows=rows, holdout_rows=holdout_rows
        )


class BaseLearner(Options):
    """The `model:` block."""

    kind: str
    max_rows: int | None = Field(default=None, ge=1)
    """Train on a deterministic sample of at most this many rows."""
    folds: int = Field(default=3, ge=1, le=20)
    """The number of forward-in-time folds on which the model and each candidate are evaluated."""
    refit_every: Duration = Duration("1d")
    """The age at which the champion is retrained."""

    def fit(
        self,
        matrix: pd.DataFrame,
        label: np.ndarray,
        task: Task,
        *,
        holdout: np.ndarray | None = None,
        rounds: int | None = None,
        threads: int | None = None,
    ) -> Predictor:
        """Return a model of `label`. The result does not depend on `threads`.

        With the row mask `holdout`, it trains on the other rows and stops early on these. Otherwise it trains
        for `rounds` boosting rounds on all rows.
        """
        return self._fit_predictor(
            self._prepare_data(matrix, label, task, holdout), rounds, threads or get_thread_count()
        )

    def fit_column_subsets(
        self,
        matrix: pd.DataFrame,
        label: np.ndarray,
        task: Task,
        column_sets: list[list[str]],
        *,
        holdout: np.ndarray | None = None,
        rounds: int | None = None,
    ) -> list[Predictor]:
        """Return the result of `fit` for each of `column_sets`, encoding once and fitting in parallel."""
        required_columns = list(dict.fromkeys(name for names in column_sets for name in names))
        require_columns(required_columns, matrix.columns)
        training = self._prepare_data(matrix[required_columns], label, task, holdout)
        distinct_sets = list(dict.fromkeys(map(tuple, column_sets)))
        thread_count = get_thread_count() if len(distinct_sets) == 1 else 1
        predictors = map_parallel(
            lambda names: self._fit_predictor(training.select_columns(list(names)), rounds, thread_count),
            distinct_sets,
        )
        predictor_by_columns = dict(zip(distinct_sets, predictors, strict=True))
        return [predictor_by_columns[tuple(names)] for names in column_sets]

    def _prepare_data(
        self, matrix: pd.DataFrame, label: np.ndarray, task: Task, holdout: np.ndarray | None
    ) -> TrainingData:
        label = np.asarray(label, np.float64)
        _validate_label(label, task, len(matrix))
        holdout_mask = np.zeros(len(label), bool)
        if holdout is not None and not np.all(holdout):
            holdout_mask = np.asarray(holdout, bool)
        training_mask, holdout_mask = (
            sample_rows(~holdout_mask, self.max_rows),
            sample_rows(holdout_mask, self.max_rows),
        )
        encoder = MatrixEncoder.fit(matrix, training_mask)
        rows = encoder.transform(matrix)
        return TrainingData(
            task,
            encoder,
            rows.filter_rows(training_mask),
            label[training_mask],
            rows.filter_rows(holdout_mask),
            label[holdout_mask],
        )

    def _fit_predictor(self, training: TrainingData, rounds: int | None, thread_count: int) -> Predictor:
        if training.encoding.columns and not is_constant(training.label):
            return self._train_predictor(training, rounds, thread_count)
        link = training.task.link
        return ConstantPredictor(
            training.encoding, link, 0, link.to_margin(self._compute_constant_score(training))
        )

    def _compute_constant_score(self, training: TrainingData) -> float:
        """Return the score that this learner predicts if no column is informative."""
        return float(training.label.mean())

    @abstractmethod
    def _train_predictor(self, training: TrainingData, rounds: int | None, thread_count: int) -> Predictor:
        """Train on `training`, which has at least one column and two distinct labels."""


def _validate_label(label: np.ndarray, task: Task, row_count: int) -> None:
    if len(label) != row_count:
        raise FeatureproofError(
            f"There are {len(label):,} labels for {row_count:,} rows. Give one label per row."
        )
    if row_count == 0:
        raise FeatureproofError("There are no rows to train on. Wait for labels to settle, or add history.")
    is_invalid = task.find_invalid_labels(label)
    if is_invalid.any():
        raise FeatureproofError(
            f"A label is {label[is_invalid][0]:g}, but for {task.metric} "
            f"each must be {task.label_requirement}."
        )
