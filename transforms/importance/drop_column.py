"""Importance by refitting the model without a group of columns."""

import numpy as np
import pandas as pd

from featureproof.transforms.selection import SelectionContext


def compute_drop_column_importance(
    matrix: pd.DataFrame,
    context: SelectionContext,
    groups: list[list[str]],
    holdout_matrix: pd.DataFrame,
    holdout_label: np.ndarray,
) -> np.ndarray:
    """Return one row per group: the increase in holdout loss without it, and its standard error."""
    all_columns = list(matrix.columns)
    reduced_column_sets = [[name for name in all_columns if name not in group] for group in map(set, groups)]
    models = context.learner.fit_column_subsets(
        matrix, context.label, context.task, [all_columns, *reduced_column_sets], holdout=context.holdout_mask
    )
    full_scores, *reduced_scores = (model.predict(holdout_matrix) for model in models)
    task = context.task
    full_loss = task.compute_loss(holdout_label, full_scores)
    results = np.empty((len(groups), 2))
    for index, scores in enumerate(reduced_scores):
        standard_error = task.compute_difference_standard_error(holdout_label, full_scores, scores)
        results[index] = task.compute_loss(holdout_label, scores) - full_loss, standard_error
    return results
