"""Importance by shuffling a group of columns between rows (Breiman, Machine Learning 45, 2001)."""

import numpy as np

from featureproof.transforms.models.learners import Predictor
from featureproof.transforms.models.learners.boosting import LightGBMPredictor
from featureproof.transforms.models.learners.linear import LinearPredictor
from featureproof.transforms.models.learners.matrix_encoding import EncodedMatrix
from featureproof.transforms.models.task import Task

MAX_BATCH_VALUES = 20_000_000
"""The approximate number of margin shifts in one batch of groups."""


def compute_permutation_importance(
    predictor: Predictor,
    rows: EncodedMatrix,
    label: np.ndarray,
    task: Task,
    groups: list[list[str]],
    permutations: np.ndarray,
) -> np.ndarray:
    """Return the increase in loss, with shape (groups, repeats).

    Row `i` takes the values of a group from row `permutations[repeat, i]`.
    """
    margin = predictor.predict_margin(rows)
    baseline_loss = task.compute_loss(label, predictor.apply_inverse_link(margin))
    loss_increases = np.zeros((len(groups), len(permutations)))
    batch_size = max(1, MAX_BATCH_VALUES // permutations.size)
    for start in range(0, len(groups), batch_size):
        shifts = _compute_shifts(predictor, rows, groups[start : start + batch_size], permutations)
        for group, repeat in zip(*np.nonzero(shifts.any(axis=2)), strict=True):
            scores = predictor.apply_inverse_link(margin + shifts[group, repeat])
            loss_increases[start + group, repeat] = task.compute_loss(label, scores) - baseline_loss
    return loss_increases


def _compute_shifts(
    predictor: Predictor, rows: EncodedMatrix, groups: list[list[str]], permutations: np.ndarray
) -> np.ndarray:
    """Return the change in each margin, with shape (groups, repeats, rows)."""
    if isinstance(predictor, LightGBMPredictor):
        from featureproof.transforms.importance.tree_walk import compute_margin_shifts  # loads numba

        return compute_margin_shifts(predictor, rows, groups, permutations)
    terms = np.zeros((len(groups), rows.row_count))
    if isinstance(predictor, LinearPredictor):
        for term, group in zip(terms, groups, strict=True):
            for name in group:
                row_indices, values = predictor.compute_term(name, rows)
                term[row_indices] += values
    return terms[:, permutations] - terms[:, None, :]
