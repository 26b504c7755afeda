"""Univariate binned models: bin one column, and predict each bin's mean target."""

from dataclasses import dataclass

import numpy as np

from featureproof.transforms.core.descriptive_statistics import is_constant

NULL_BIN = 0
"""The bin of null values."""

FREQUENT_VALUE_SHARE = 0.002
"""A value in this share of the rows gets its own bin, since it may be a sentinel such as -1 or 999."""

FOLD_COUNT = 5


@dataclass(frozen=True)
class BinnedColumn:
    """A column as bin indices in `range(count)`."""

    codes: np.ndarray
    """Each row's bin. After `NULL_BIN`, numeric bins are in ascending order."""
    bin_count: int


def bin_values(values: np.ndarray, bin_count: int | None) -> BinnedColumn:
    """Return `values` in about `bin_count` equal-frequency bins. NaN goes to `NULL_BIN`.

    If `bin_count` is None, `values` are category codes, and each has its own bin.
    """
    is_null = np.isnan(values)
    if bin_count is None:
        codes = np.where(is_null, NULL_BIN, values + 1).astype(np.intp)
        return BinnedColumn(codes, int(codes.max(initial=NULL_BIN)) + 1)
    sorted_values = np.sort(values)[: len(values) - np.count_nonzero(is_null)]
    if len(sorted_values) == 0:
        return BinnedColumn(np.full(len(values), NULL_BIN), 1)
    if np.isfinite(sorted_values[[0, -1]]).all() and is_constant(sorted_values[[0, -1]]):
        return BinnedColumn(np.where(is_null, NULL_BIN, 1), 2)
    min_frequency = max(5, int(FREQUENT_VALUE_SHARE * len(values)))
    frequent_values = np.unique(
        sorted_values[min_frequency:][sorted_values[min_frequency:] == sorted_values[:-min_frequency]]
    )
    frequent_ends = np.searchsorted(sorted_values, frequent_values, "right")
    starts = np.concatenate([np.arange(bin_count) * len(sorted_values) // bin_count, frequent_ends])
    lower_edges = np.union1d(sorted_values[starts[starts < len(sorted_values)]], frequent_values)
    return BinnedColumn(
        np.where(is_null, NULL_BIN, np.searchsorted(lower_edges, values, "right")), len(lower_edges) + 1
    )


@dataclass(frozen=True)
class OutOfFoldBinMeans:
    """Rows grouped by fold and bin. A group's prediction is its bin's mean target in the other folds.

    A row's target never affects its own prediction, so a high-cardinality column cannot overfit.
    """

    row_counts: np.ndarray
    target_sums: np.ndarray
    predictions: np.ndarray

    @classmethod
    def from_bins(
        cls, column: BinnedColumn, target: np.ndarray, fold_indices: np.ndarray
    ) -> OutOfFoldBinMeans:
        group_indices, group_count = (
            fold_indices * column.bin_count + column.codes,
            FOLD_COUNT * column.bin_count,
        )
        row_counts = np.bincount(group_indices, minlength=group_count).reshape(FOLD_COUNT, -1)
        target_sums = np.bincount(group_indices, target, minlength=group_count).reshape(FOLD_COUNT, -1)
        # One pseudo-row at the overall mean defines the bins that are empty in the other folds.
        predictions = (target_sums.sum(axis=0) - target_sums + target.mean()) / (
            row_counts.sum(axis=0) - row_counts + 1
        )
        is_observed = row_counts > 0
        return cls(row_counts[is_observed], target_sums[is_observed], predictions[is_observed])

    def compute_auc(self) -> float:
        """Return the AUC of the predictions. The target must contain both 0 and 1."""
        _, prediction_ranks = np.unique(self.predictions, return_inverse=True)
        positives, negatives = (
            np.bincount(prediction_ranks, self.target_sums),
            np.bincount(prediction_ranks, self.row_counts - self.target_sums),
        )
        negatives_below = np.cumsum(negatives) - negatives / 2
        return float((positives * negatives_below).sum() / (positives.sum() * negatives.sum()))

    def compute_null_auc_std(self) -> float:
        """Return the standard deviation of the AUC of an uninformative column (Mann and Whitney, 1947)."""
        row_count, positive_count = self.row_counts.sum(), self.target_sums.sum()
        return float(np.sqrt((row_count + 1) / (12 * positive_count * (row_count - positive_count))))

    def compute_correlation(self, target_std: float) -> float:
        """Return the predictions' correlation with the target, or 0 if they are constant."""
        row_count = self.row_counts.sum()
        centered = self.predictions - (self.predictions * self.row_counts).sum() / row_count
        prediction_std = np.sqrt((centered**2 * self.row_counts).sum() / row_count)
        return (
            float((centered * self.target_sums).sum() / row_count / prediction_std / target_std)
            if prediction_std > 1e-12
            else 0.0
        )
