"""Diagnosis of missing values: whether a column's nulls depend on another column or on the label."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats, Mask
from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.core.sparse import is_sparse
from featureproof.transforms.models.binning import (
    FOLD_COUNT,
    NULL_BIN,
    BinnedColumn,
    OutOfFoldBinMeans,
    bin_values,
)
from featureproof.transforms.models.learners.matrix_encoding import MatrixEncoder

MissingnessCase = Literal["at random", "explained by another column", "predictive of the label"]

MAX_SAMPLE_ROWS = 20_000
BIN_COUNT = 16
SHORTLIST_SIZE = 8
"""How many columns are cross-validated as the cause of one column's nulls."""
MIN_Z_SCORE = 4.0
"""The z-score that a finding needs. It is high because all pairs of columns are tested."""
MIN_EXPLANATORY_AUC = 0.6
MIN_LABEL_SHIFT = 0.1
"""The smallest label shift that is reported, in standard deviations of the label."""


@dataclass(frozen=True)
class MissingValueDiagnosis:
    """The diagnosis of one column's nulls."""

    column: str
    share: float
    """The share of rows in which it is null."""
    case: MissingnessCase
    advice: str
    explained_by: str | None = None


def diagnose_missing_values(matrix: pd.DataFrame, label: np.ndarray) -> list[MissingValueDiagnosis]:
    """Return a diagnosis of each column of `matrix` that has nulls, in column order.

    Nulls are predictive of the label only if they add information to the column that explains them. Nulls
    that depend only on the missing value itself (MNAR) cannot be detected, and are reported as random.
    """
    nullable_columns = [name for name, values in matrix.items() if values.array.isna().any()]
    if not nullable_columns:
        return []
    from featureproof.transforms.models.association_screen import AssociationScreen  # loads numba

    sample_mask = sample_rows(len(matrix), MAX_SAMPLE_ROWS)
    dense_matrix = matrix[[name for name, values in matrix.items() if not is_sparse(values)]]
    encoder = MatrixEncoder.fit(dense_matrix, sample_mask)
    encoded = encoder.transform(dense_matrix, sample_mask)
    binned_columns = {
        name: bin_values(encoded.get_dense_column(name), None if name in encoder.vocabularies else BIN_COUNT)
        for name in encoder.columns
    }

    screen = AssociationScreen.from_binned_columns(binned_columns, encoder.vocabularies)

    @cache  # the statistics of one window share one null mask
    def compute_aucs(null_mask_bytes: bytes) -> dict[str, float]:
        is_null = np.frombuffer(null_mask_bytes, bool)
        return {
            name: _compute_null_auc(binned_columns[name], is_null)
            for name in screen.select_columns(is_null, SHORTLIST_SIZE)
        }

    def diagnose_column(name: str) -> MissingValueDiagnosis:
        is_null = matrix[name].isna().to_numpy(bool)
        return _diagnose_column(
            name, is_null, label, sample_mask, binned_columns, compute_aucs(is_null[sample_mask].tobytes())
        )

    return [diagnose_column(name) for name in nullable_columns]


def _diagnose_column(
    name: str,
    is_null: Mask,
    label: Floats,
    sample_mask: Mask,
    binned_columns: dict[str, BinnedColumn],
    auc_by_column: dict[str, float],
) -> MissingValueDiagnosis:
    """Diagnose one column. `auc_by_column` is each shortlisted column's AUC for predicting `is_null`."""
    share = float(is_null.mean())
    if is_null.all():
        return MissingValueDiagnosis(
            name, share, "at random", "It is null in every row. Check its source and keys, or drop it."
        )
    explanatory_column = max(auc_by_column, key=auc_by_column.__getitem__, default=None)
    if explanatory_column is not None and auc_by_column[explanatory_column] < MIN_EXPLANATORY_AUC:
        explanatory_column = None

    if explanatory_column is None:
        shift = _estimate_label_shift(is_null, label, np.zeros(len(is_null), np.intp))
    else:
        shift = _estimate_label_shift(
            is_null[sample_mask], label[sample_mask], binned_columns[explanatory_column].codes
        )
    if shift:
        finding = (
            f'Among rows alike in "{explanatory_column}", the label shifts by {shift:+.3g} where it is null'
            if explanatory_column
            else f"The label averages {label[is_null].mean():.3g} where it is null and "
            f"{label[~is_null].mean():.3g} elsewhere"
        )
        advice = (
            f"{finding}. Add a `missing` feature before any filling, and check that the gap is known in time."
        )
        return MissingValueDiagnosis(name, share, "predictive of the label", advice, explanatory_column)
    if explanatory_column is not None:
        advice = (
            f'"{explanatory_column}" tells where it is null (AUC {auc_by_column[explanatory_column]:.2f}). '
            f'Keep "{explanatory_column}" in the model; if you `impute`, do so within its groups.'
        )
        return MissingValueDiagnosis(name, share, "explained by another column", advice, explanatory_column)
    advice = "Nothing tells where it is null. LightGBM needs no filling; for a linear model, `impute` it."
    return MissingValueDiagnosis(name, share, "at random", advice)


def _compute_null_auc(column: BinnedColumn, is_null: np.ndarray) -> float:
    """Return the AUC of `column` for predicting `is_null`, or 0.5 if it is not significant.

    The nulls of `column` are excluded: two columns that are null together do not explain each other.
    """
    non_null_indices = np.flatnonzero(column.codes != NULL_BIN)
    target = is_null[non_null_indices]
    if target.all() or not target.any():
        return 0.5
    bin_means = OutOfFoldBinMeans.from_bins(
        BinnedColumn(column.codes[non_null_indices], column.bin_count), target, non_null_indices % FOLD_COUNT
    )
    auc = bin_means.compute_auc()
    return auc if auc - 0.5 > MIN_Z_SCORE * bin_means.compute_null_auc_std() else 0.5


def _estimate_label_shift(is_null: np.ndarray, label: np.ndarray, bin_indices: np.ndarray) -> float:
    """Return the label difference between null and non-null rows within bins (a fixed-effects regression).

    The result is 0 if the difference is small or not significant.
    """
    row_counts = np.maximum(np.bincount(bin_indices), 1)
    centered_nulls = is_null - (np.bincount(bin_indices, is_null) / row_counts)[bin_indices]
    sum_of_squares, label_std = (centered_nulls**2).sum(), label.std()
    if sum_of_squares == 0 or is_constant(label):
        return 0.0
    shift = float((centered_nulls * label).sum() / sum_of_squares)
    return (
        shift if abs(shift) / label_std > max(MIN_LABEL_SHIFT, MIN_Z_SCORE / np.sqrt(sum_of_squares)) else 0.0
    )
