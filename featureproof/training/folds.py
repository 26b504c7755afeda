"""Forward-in-time folds, whose test rows are later than all of their training labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.engine.scope import FittedStates

TEST_DAY_SHARE = 0.5
MIN_TRAINING_ROWS = 50


def iter_forward_folds(
    training_set: TrainingSet, fold_count: int, max_rows: int | None
) -> Iterator[tuple[Mask, Mask]]:
    """Yield training and test masks, each of at most `max_rows` rows, for `fold_count` ranges of days.

    The ranges cover the newer half of the days. A fold with too few training rows or a constant label is
    skipped.
    """
    days = np.unique(training_set.day)
    for test_days in np.array_split(days[int(len(days) * (1 - TEST_DAY_SHARE)) :], fold_count):
        test_mask = np.isin(training_set.day, test_days)
        if not test_mask.any():
            continue
        train_mask = training_set.labels.is_usable_at(int(training_set.scope.as_of[test_mask].min()) - 1) & (
            training_set.day < test_days[0]
        )
        if train_mask.sum() >= MIN_TRAINING_ROWS and np.ptp(training_set.label[train_mask]) > 0:
            yield sample_rows(train_mask, max_rows), sample_rows(test_mask, max_rows)


def compute_test_matrix(
    training_set: TrainingSet, fold: TrainingSet, test_mask: Mask, features: list[str]
) -> pd.DataFrame:
    """Return `features` for the `test_mask` rows of `training_set`, with the states fitted on `fold`."""
    return training_set.scope.take_rows(test_mask, FittedStates(fold.scope.fit.states)).compute_matrix(
        features
    )
