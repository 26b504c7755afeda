"""A fast shortlist of the columns that are most associated with a boolean target."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from featureproof.transforms.core.kernels.compilation import compile_cached
from featureproof.transforms.models.binning import NULL_BIN, BinnedColumn

BIN_COUNT = 32
ROWS_PER_CLASS = 256


@dataclass(frozen=True)
class AssociationScreen:
    """Ranks columns by Pearson's chi-squared statistic on a case-control sample of fixed size."""

    names: list[str]
    bins: np.ndarray
    """Each value's bin, by row and column. Bin 0 is null."""

    @classmethod
    def from_binned_columns(
        cls, binned_columns: Mapping[str, BinnedColumn], categorical_names: Container[str]
    ) -> Self:
        """Merge each column's bins into at most `BIN_COUNT`: adjacent numbers, or the rarest categories."""
        columns = []
        for name, column in binned_columns.items():
            codes = column.codes
            if name not in categorical_names and column.bin_count > BIN_COUNT:
                codes = np.where(
                    codes == NULL_BIN, 0, 1 + (codes - 1) * (BIN_COUNT - 1) // (column.bin_count - 1)
                )
            columns.append(np.minimum(codes, BIN_COUNT - 1).astype(np.uint8))
        return cls(list(binned_columns), np.column_stack(columns) if columns else np.empty((0, 0), np.uint8))

    def select_columns(self, target: np.ndarray, max_count: int) -> list[str]:
        """Return the `max_count` columns whose non-null values best separate `target`, in column order."""
        if len(self.names) <= max_count:
            return self.names
        generator = np.random.default_rng(0)
        cases, controls = (
            generator.choice(rows, min(len(rows), ROWS_PER_CLASS), replace=False)
            for rows in (np.flatnonzero(target), np.flatnonzero(~target))
        )
        scores = _score_columns(_count_bins(self.bins, cases), _count_bins(self.bins, controls))
        return [self.names[index] for index in np.sort(np.argsort(-scores, kind="stable")[:max_count])]


@compile_cached()
def _count_bins(bins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the histogram of `rows`, by column and bin."""
    counts = np.zeros((bins.shape[1], BIN_COUNT), np.int16)
    for row in rows:
        for column in range(bins.shape[1]):
            counts[column, bins[row, column]] += 1
    return counts


@compile_cached()
def _score_columns(case_counts: np.ndarray, control_counts: np.ndarray) -> np.ndarray:
    """Return each column's chi-squared statistic over its non-null bins, as a z-score."""
    scores = np.full(len(case_counts), -np.inf)
    for column in range(len(scores)):
        cases, controls = case_counts[column, 1:], control_counts[column, 1:]
        case_total, control_total = cases.sum(), controls.sum()
        statistic, degrees_of_freedom = 0.0, -1
        for index in range(len(cases)):
            row_count = cases[index] + controls[index]
            if row_count > 0:
                statistic += (cases[index] * control_total - controls[index] * case_total) ** 2 / row_count
                degrees_of_freedom += 1
        if case_total and control_total and degrees_of_freedom:
            statistic /= case_total * control_total
            scores[column] = (statistic - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom)
    return scores
