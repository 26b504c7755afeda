"""Evaluation metrics, each with a decomposition into per-row losses."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from featureproof.transforms.models.links import MIN_PROBABILITY

MetricName = Literal["log_loss", "auc", "rmse", "mae"]
"""The name of a metric, as in `question.metric`."""


class EvaluationMetric(ABC):
    """One metric. The defaults suit a metric that is the mean of its per-row losses."""

    loss_name: ClassVar[str]
    """The display name of the per-row loss."""

    @abstractmethod
    def compute_row_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return each row's loss, where lower is better."""

    def compute_value(self, label: np.ndarray, scores: np.ndarray) -> float:
        """Return the metric's conventional value, or NaN if there are no rows."""
        return float(self.compute_row_losses(label, scores).mean()) if len(label) else np.nan

    def to_loss(self, value: float) -> float:
        """Return the metric's `value`, oriented so that lower is better."""
        return value

    def compute_difference_standard_error(
        self, label: np.ndarray, scores: np.ndarray, other_scores: np.ndarray
    ) -> float:
        """Return the standard error of the metric's difference between two models, for independent rows."""
        differences = self.compute_row_losses(label, other_scores) - self.compute_row_losses(label, scores)
        return float(differences.std() / np.sqrt(len(label)))


class LogLoss(EvaluationMetric):
    loss_name = "log loss"

    def compute_row_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        likelihoods = np.where(label > 0, scores, 1 - scores)
        return -np.log(np.clip(likelihoods, MIN_PROBABILITY, 1 - MIN_PROBABILITY))


class Auc(EvaluationMetric):
    loss_name = "1 - AUC"

    def compute_row_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return 1 minus the sum of the AUC and each row's influence on it; 0.5 if only one class occurs.

        The influence is the row's placement value minus the AUC, divided by its class's share of the rows
        (DeLong, DeLong and Clarke-Pearson, Biometrics 44, 1988).
        """
        is_positive = label > 0
        if is_positive.all() or not is_positive.any():
            return np.full(len(scores), 0.5)
        positive_scores, negative_scores = scores[is_positive], scores[~is_positive]
        placements = np.empty(len(scores))
        placements[is_positive] = _compute_share_below(positive_scores, np.sort(negative_scores))
        placements[~is_positive] = 1 - _compute_share_below(negative_scores, np.sort(positive_scores))
        auc, positive_rate = placements[is_positive].mean(), is_positive.mean()
        return 1 - (auc + (placements - auc) / np.where(is_positive, positive_rate, 1 - positive_rate))

    def compute_value(self, label: np.ndarray, scores: np.ndarray) -> float:
        return compute_auc(label, scores)

    def to_loss(self, value: float) -> float:
        return 1 - value


class RootMeanSquaredError(EvaluationMetric):
    loss_name = "squared error"

    def compute_row_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (label - scores) ** 2

    def compute_value(self, label: np.ndarray, scores: np.ndarray) -> float:
        return super().compute_value(label, scores) ** 0.5

    def compute_difference_standard_error(
        self, label: np.ndarray, scores: np.ndarray, other_scores: np.ndarray
    ) -> float:
        error = super().compute_difference_standard_error(label, scores, other_scores)
        if not error > 0:
            return error
        # The row losses are squares, and a - b = (a² - b²) / (a + b).
        return error / (self.compute_value(label, other_scores) + self.compute_value(label, scores))


class MeanAbsoluteError(EvaluationMetric):
    loss_name = "absolute error"

    def compute_row_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.abs(label - scores)


def compute_auc(label: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that a positive row outscores a negative one. Ties count as one half.

    The result is NaN unless `label` has both classes.
    """
    is_positive, scores = np.asarray(label) > 0, np.asarray(scores, np.float64)
    if is_positive.all() or not is_positive.any():
        return np.nan
    # Sorting the searched values too makes the binary search cache-friendly.
    return float(_compute_share_below(np.sort(scores[is_positive]), np.sort(scores[~is_positive])).mean())


def _compute_share_below(values: np.ndarray, sorted_reference: np.ndarray) -> np.ndarray:
    """Return the share of `sorted_reference` below each of `values`. Ties count as one half."""
    left = np.searchsorted(sorted_reference, values, "left")
    right = np.searchsorted(sorted_reference, values, "right")
    return (left + right) / (2 * len(sorted_reference))
