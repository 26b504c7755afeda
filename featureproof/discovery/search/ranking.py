"""Column importance in a small LightGBM model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.training.training_set import TrainingSet
from featureproof.transforms.importance.permutation import compute_permutation_importance
from featureproof.transforms.models.learners import LightGBM

PERMUTATION_COUNT = 2

# Each tree sees a subset of the columns, so that near-duplicate columns all receive gain.
RANKING_LEARNER = LightGBM(
    max_rounds=100,
    patience=10,
    params={
        "feature_fraction": 0.3,
        "max_bin": 31,
        "bin_construct_sample_cnt": 5000,
        "num_leaves": 16,
        "learning_rate": 0.15,
    },
)


@dataclass(frozen=True)
class ColumnImportance:
    gain: float
    stable_gain: float
    """The geometric mean of the gain and the permutation importance on the newest rows.

    Gain alone favours a column that only identifies the date, such as a month's mean temperature.
    """


def measure_column_importance(matrix: pd.DataFrame, examples: TrainingSet) -> dict[str, ColumnImportance]:
    """Fit a model on `matrix`, and return the importance of each column that it splits on."""
    is_holdout, task = examples.holdout_mask, examples.task.surrogate_task
    model = RANKING_LEARNER.fit(matrix, examples.label, task, holdout=is_holdout)
    gains = {name: gain for name, gain in model.compute_gains().items() if gain > 0}
    generator = np.random.default_rng(0)
    permutations = np.array([generator.permutation(is_holdout.sum()) for _ in range(PERMUTATION_COUNT)])
    rows, groups = model.encoding.transform(matrix[is_holdout]), [[name] for name in gains]
    loss_increases = compute_permutation_importance(
        model, rows, examples.label[is_holdout], task, groups, permutations
    ).mean(axis=1)
    return {
        name: ColumnImportance(gain, (gain * max(loss_increase, 0)) ** 0.5)
        for (name, gain), loss_increase in zip(gains.items(), loss_increases, strict=True)
    }
