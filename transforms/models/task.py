"""Learning tasks: everything that depends on the type of the label.

Other modules call a `Task` and do not branch on its type or on the name of its metric. To add a task,
subclass `Task`, add it to `TASK_TYPES`, and add its metrics' names to `Metric`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from featureproof.transforms.models.binning import BinnedColumn, OutOfFoldBinMeans
from featureproof.transforms.models.links import IDENTITY, LOGIT, Link
from featureproof.transforms.models.metrics import (
    Auc,
    EvaluationMetric,
    LogLoss,
    MeanAbsoluteError,
    MetricName,
    RootMeanSquaredError,
    compute_auc,
)

MIN_TAIL_VARIANCE_SHARE = 0.1
"""Labels are heavy-tailed if clipping 1% at each end removes this share of their variance (normal: 4%)."""


@dataclass(frozen=True)
class Association:
    """A leakage statistic: how well one column predicts the label, where 1 is perfectly."""

    description: str
    """The statistic's name in a message, with its article."""
    value: float
    null_mean: float
    null_std: float
    """The statistic's standard deviation for a column that is independent of the label."""


@dataclass(frozen=True)
class Task(ABC):
    """The label's domain, the objective, the link, the metrics and the leakage statistics of a model.

    `label` and `scores` are arrays with one entry per row and no nulls.
    """

    metrics: ClassVar[dict[MetricName, EvaluationMetric]]
    """The metrics that are reported. Any of them can be `metric`."""
    link: ClassVar[Link]
    classes: ClassVar[tuple[int, ...]] = ()
    """The valid labels of a classification task; empty for a continuous label."""
    label_requirement: ClassVar[str]
    """Completes the error message "each label must be ..."."""
    score_association_description: ClassVar[str]
    """The name of the result of `compute_score_association` in a message, with its article."""

    metric: MetricName
    """The metric by which models are compared."""

    @property
    def loss_name(self) -> str:
        """The display name of the result of `compute_row_losses`."""
        return self._evaluation_metric.loss_name

    @property
    @abstractmethod
    def objective(self) -> str:
        """LightGBM's `objective` parameter."""

    @property
    def surrogate_task(self) -> Task:
        """The task whose metric is the loss that `objective` minimises."""
        return self

    @property
    def residual_task(self) -> Task:
        """The task for fitting a second model to `label - scores`."""
        return RegressionTask("rmse")

    @property
    def _evaluation_metric(self) -> EvaluationMetric:
        return self.metrics[self.metric]

    def compute_row_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return each row's loss. Their mean is the log loss, 1 - AUC, the squared RMSE or the MAE.

        The differences between two models' row losses are valid input to a paired or clustered test.
        """
        return self._evaluation_metric.compute_row_losses(*_to_floats(label, scores))

    def compute_loss(self, label: np.ndarray, scores: np.ndarray) -> float:
        """Return the value of `metric`, oriented so that lower is better. NaN if there are no rows."""
        return self.to_loss(self._evaluation_metric.compute_value(*_to_floats(label, scores)))

    def to_loss(self, metric_value: float) -> float:
        """Return `metric_value`, oriented so that lower is better: 1 - AUC for an AUC."""
        return self._evaluation_metric.to_loss(metric_value)

    def compute_difference_standard_error(
        self, label: np.ndarray, scores: np.ndarray, other_scores: np.ndarray
    ) -> float:
        """Return the standard error of two models' difference in `compute_loss`, for independent rows."""
        arrays = _to_floats(label, scores, other_scores)
        return self._evaluation_metric.compute_difference_standard_error(*arrays)

    def summarize_metrics(self, label: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        """Return the value of each of `metrics`, by name. An undefined value is NaN."""
        arrays = _to_floats(label, scores)
        return {name: metric.compute_value(*arrays) for name, metric in self.metrics.items()}

    def find_invalid_labels(self, label: np.ndarray) -> np.ndarray:
        """Return the mask of the labels that violate `label_requirement`. NaN is invalid."""
        return ~np.isin(label, self.classes) if self.classes else ~np.isfinite(label)

    def has_rows_per_class(self, label: np.ndarray, min_row_count: int) -> bool:
        """Return whether each of `classes` has at least `min_row_count` rows. True if there are none."""
        return all(np.count_nonzero(label == value) >= min_row_count for value in self.classes)

    def compute_initial_score(self, label: np.ndarray) -> float:
        """Return the constant score that minimises `objective`."""
        return float(label.mean())

    def compute_label_offset(self, label: np.ndarray) -> float:
        """Return a constant that may be subtracted from `label` for training, and added to the margins."""
        return 0.0

    def compute_label_scaling(self, label: np.ndarray) -> tuple[float, float]:
        """Return the center and scale by which a solver may standardise `label`."""
        return 0.0, 1.0

    def has_heavy_tailed_losses(self, label: np.ndarray) -> bool:
        """Return whether a few extreme labels would dominate a comparison of squared errors."""
        return False

    @abstractmethod
    def compute_score_association(self, label: np.ndarray, scores: np.ndarray) -> float:
        """Return the leakage statistic of a model's `scores`; its null value if either array is constant."""

    @abstractmethod
    def compute_column_association(
        self, column: BinnedColumn, label: np.ndarray, fold_indices: np.ndarray
    ) -> Association:
        """Return the leakage statistic of the out-of-fold bin means of `column`. `label` must vary."""

    @abstractmethod
    def find_dominant_labels(self, label: np.ndarray) -> list[float]:
        """Return the label values that a leaking column could single out."""


class BinaryTask(Task):
    """Labels are 0 or 1, and a score is the probability of 1."""

    metrics: ClassVar[dict[MetricName, EvaluationMetric]] = {"log_loss": LogLoss(), "auc": Auc()}
    link = LOGIT
    classes = (0, 1)
    label_requirement = "0 or 1. For a number, use rmse or mae"
    score_association_description = "an AUC"

    @property
    def objective(self) -> str:
        # Early stopping uses log loss under AUC too: it is smoother between rounds, and needs no sort.
        return "binary"

    @property
    def surrogate_task(self) -> Task:
        return BinaryTask("log_loss")

    def compute_score_association(self, label: np.ndarray, scores: np.ndarray) -> float:
        return 0.5 if np.ptp(label) == 0 or np.ptp(scores) == 0 else compute_auc(label, scores)

    def compute_column_association(
        self, column: BinnedColumn, label: np.ndarray, fold_indices: np.ndarray
    ) -> Association:
        bin_means = OutOfFoldBinMeans.from_bins(column, label, fold_indices)
        return Association("an AUC", bin_means.compute_auc(), 0.5, bin_means.compute_null_auc_std())

    def find_dominant_labels(self, label: np.ndarray) -> list[float]:
        return [1.0, 0.0]


class RegressionTask(Task):
    """Labels are finite numbers, and a score is the conditional mean (`rmse`) or median (`mae`)."""

    metrics: ClassVar[dict[MetricName, EvaluationMetric]] = {
        "rmse": RootMeanSquaredError(),
        "mae": MeanAbsoluteError(),
    }
    link = IDENTITY
    label_requirement = "a finite number"
    score_association_description = "a correlation with the label"

    @property
    def objective(self) -> str:
        return "regression_l1" if self.metric == "mae" else "regression"

    @property
    def residual_task(self) -> Task:
        return self

    def compute_initial_score(self, label: np.ndarray) -> float:
        return float(np.median(label) if self.metric == "mae" else label.mean())

    def compute_label_offset(self, label: np.ndarray) -> float:
        return float(np.median(label))

    def compute_label_scaling(self, label: np.ndarray) -> tuple[float, float]:
        return label.mean(), label.std()

    def has_heavy_tailed_losses(self, label: np.ndarray) -> bool:
        # A difference of absolute errors is bounded by the difference of the scores, whatever the label.
        if self.metric == "mae" or not len(label):
            return False
        clipped = np.clip(label, *np.quantile(label, [0.01, 0.99]))
        return bool(np.ptp(label) > 0 and clipped.var() < (1 - MIN_TAIL_VARIANCE_SHARE) * label.var())

    def compute_score_association(self, label: np.ndarray, scores: np.ndarray) -> float:
        return 0.0 if np.ptp(label) == 0 or np.ptp(scores) == 0 else float(np.corrcoef(label, scores)[0, 1])

    def compute_column_association(
        self, column: BinnedColumn, label: np.ndarray, fold_indices: np.ndarray
    ) -> Association:
        ranks = pd.Series(label).rank().to_numpy()
        value = OutOfFoldBinMeans.from_bins(column, ranks, fold_indices).compute_correlation(ranks.std())
        return Association("a rank correlation with the label", value, 0.0, 1 / np.sqrt(len(label)))

    def find_dominant_labels(self, label: np.ndarray) -> list[float]:
        values, counts = np.unique(label, return_counts=True)
        return [values[counts.argmax()]]


TASK_TYPES: dict[MetricName, type[Task]] = {
    metric: task_type for task_type in (BinaryTask, RegressionTask) for metric in task_type.metrics
}


def create_task(metric: MetricName) -> Task:
    """Return the task that compares models by `metric`."""
    return TASK_TYPES[metric](metric)


def _to_floats(*arrays: np.ndarray) -> list[np.ndarray]:
    return [np.asarray(array, np.float64) for array in arrays]
