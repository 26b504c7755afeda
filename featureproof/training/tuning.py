"""Hyperparameter search with Optuna's TPE sampler."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.training.folds import compute_test_matrix, iter_forward_folds
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.models.learners import Learner
from featureproof.transforms.models.learners.option_changes import (
    FlatOptions,
    apply_options,
    get_learning_options,
)

VALIDATION_FOLD_COUNT = 2
SIGNIFICANT_DIGITS = 3

SEARCH_SPACES: dict[str, dict[str, tuple[float, float]]] = {
    "lightgbm": {
        "params.learning_rate": (0.02, 0.3),
        "params.num_leaves": (2, 128),
        "params.min_data_in_leaf": (5, 500),
        "params.lambda_l2": (0.01, 300.0),
        "params.feature_fraction": (0.4, 1.0),
    },
    "linear": {"strength": (0.001, 10_000.0)},
}
"""By learner kind, the bounds of each option on a log scale. Integer bounds mean an integer option."""


@dataclass(frozen=True)
class _ValidationSplit:
    """The matrices of one inner fold, which all trials share."""

    training: TrainingSet
    matrix: pd.DataFrame
    test_matrix: pd.DataFrame
    test_label: np.ndarray

    def compute_losses(self, learner: Learner) -> np.ndarray:
        training = self.training
        predictor = learner.fit(self.matrix, training.label, training.task, holdout=training.holdout_mask)
        return training.task.compute_row_losses(self.test_label, predictor.predict(self.test_matrix))


def tune_learner(
    training_set: TrainingSet, definition: ModelDefinition, trial_count: int, seed: int
) -> FlatOptions:
    """Return the options with the lowest loss on forward folds of `training_set`, the only rows read.

    The result is empty if none of the `trial_count` trials beats `definition.model`.
    """
    import optuna  # slow to import

    splits, learner = list(_iter_splits(training_set, definition)), definition.model
    distributions: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.IntDistribution(int(low), int(high), log=True)
        if isinstance(low, int)
        else optuna.distributions.FloatDistribution(low, high, log=True)
        for name, (low, high) in SEARCH_SPACES[learner.kind].items()
    }

    def compute_loss(options: FlatOptions) -> float:
        trial_learner = apply_options(learner, options)
        return float(np.concatenate([split.compute_losses(trial_learner) for split in splits]).mean())

    best_options: FlatOptions = {}
    best_loss = compute_loss(best_options)
    with _silence_optuna():
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        for _ in range(trial_count):
            trial = study.ask(distributions)
            options = {name: _round_value(value) for name, value in trial.params.items()}
            study.tell(trial, loss := compute_loss(options))
            if loss < best_loss:
                best_options, best_loss = options, loss
    current = get_learning_options(learner)
    return {name: value for name, value in best_options.items() if value != current.get(name)}


def _iter_splits(training_set: TrainingSet, definition: ModelDefinition) -> Iterator[_ValidationSplit]:
    """Yield forward folds or, if the history is too short for any, a split at the holdout rows."""
    folds = list(iter_forward_folds(training_set, VALIDATION_FOLD_COUNT, definition.model.max_rows))
    for train, test in folds or [(~training_set.holdout_mask, training_set.holdout_mask)]:
        training = training_set.take_rows(train)
        matrix = training.compute_selected_matrix(definition)
        test_matrix = compute_test_matrix(training_set, training, test, definition.modelled)
        yield _ValidationSplit(training, matrix, test_matrix, training_set.label[test])


def _round_value(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.{SIGNIFICANT_DIGITS}g}")


@contextmanager
def _silence_optuna() -> Iterator[None]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
