"""The project's model fitted on one feature matrix, and a cheap estimate of the gain from more columns."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from featureproof.discovery.search.dataset import SearchDataset
from featureproof.transforms.core.columns import Floats
from featureproof.transforms.models.learners import LightGBM
from featureproof.transforms.models.learners.predictor import Predictor

RESIDUAL_LEARNER = LightGBM(
    max_rounds=30,
    patience=3,
    params={
        "max_bin": 31,
        "bin_construct_sample_cnt": 5000,
        "num_leaves": 8,
        "min_data_in_leaf": 50,
        "learning_rate": 0.2,
    },
)


@dataclass(frozen=True, eq=False)
class SearchFit:
    dataset: SearchDataset
    matrix: pd.DataFrame
    """One row for each of `dataset.examples`."""

    @cached_property
    def scores(self) -> Floats:
        """The predictions for the validation rows."""
        return self._model.predict(self.matrix[self.dataset.is_validation])

    def estimate_residual_gain(self, extended_matrix: pd.DataFrame) -> float:
        """Return the share of validation loss removed by a small residual model on `extended_matrix`."""
        dataset = self.dataset
        task = dataset.examples.task.residual_task
        residual_model = RESIDUAL_LEARNER.fit(
            extended_matrix[~dataset.is_validation],
            self._residuals,
            task,
            holdout=dataset.training_examples.holdout_mask,
        )
        label, corrections = (
            dataset.examples.label[dataset.is_validation],
            residual_model.predict(extended_matrix[dataset.is_validation]),
        )
        loss_before = task.compute_row_losses(label, self.scores).mean()
        loss_after = task.compute_row_losses(label, self.scores + corrections).mean()
        return float(1 - loss_after / loss_before) if loss_before else 0.0

    @cached_property
    def _residuals(self) -> Floats:
        return self.dataset.training_examples.label - self._model.predict(
            self.matrix[~self.dataset.is_validation]
        )

    @cached_property
    def _model(self) -> Predictor:
        training_examples, matrix = self.dataset.training_examples, self.matrix[~self.dataset.is_validation]
        return self.dataset.baseline.model.fit(
            matrix, training_examples.label, training_examples.task, holdout=training_examples.holdout_mask
        )
