"""A synthetic dataset, and adapters for comparing permutation importance with scikit-learn's."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator


def generate_dataset(row_count: int, column_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a matrix and binary labels. Effects decrease with the column index.

    One column in ten is categorical, and one in three has nulls.
    """
    generator = np.random.default_rng(0)
    matrix, margin = {}, np.zeros(row_count)
    for index in range(column_count):
        if index % 10 == 3:
            codes = generator.integers(0, 50, row_count)
            values, effect = pd.Series(codes).astype("str"), generator.normal(size=50)[codes]
        else:
            effect = generator.normal(size=row_count)
            values = pd.Series(effect)
        margin += effect / (1 + index / 3)
        matrix[f"x{index}"] = values.mask(generator.random(row_count) < 0.1) if index % 3 == 0 else values
    return pd.DataFrame(matrix), (margin + generator.logistic(size=row_count) > 0).astype(float)


class PrefittedEstimator(BaseEstimator):
    """An estimator for `permutation_importance`, which requires `fit`. The scoring function predicts."""

    def fit(self) -> None:
        raise NotImplementedError


def generate_sklearn_permutations(seed: int, row_count: int, repeat_count: int) -> np.ndarray:
    """Return the permutations that `permutation_importance(random_state=seed)` applies to every column."""
    generator = np.random.RandomState(np.random.RandomState(seed).randint(np.iinfo(np.int32).max + 1))
    shuffle, permutations = np.arange(row_count), [np.arange(row_count)]
    for _ in range(repeat_count):
        generator.shuffle(shuffle)
        permutations.append(permutations[-1][shuffle])
    return np.array(permutations[1:])
