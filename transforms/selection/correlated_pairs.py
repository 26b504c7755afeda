"""Detection of highly correlated pairs of columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.descriptive_statistics import drop_non_finite, is_constant
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners.design_matrix import DesignMatrix
from featureproof.transforms.models.learners.matrix_encoding import (
    Column,
    EncodedMatrix,
    MatrixEncoder,
    SparseColumn,
    is_category,
)

CorrelationMethod = Literal["pearson", "spearman"]

MAX_SAMPLE_ROWS = 100_000
BLOCK_COLUMN_COUNT = 512
"""The number of columns per covariance block, which bounds memory on a wide matrix."""
MIN_BLAS_COLUMN_COUNT = 64
"""Below this, BLAS threads that share their cores spend far longer waiting for each other than working."""


@dataclass(frozen=True)
class CorrelatedPair:
    earlier: str
    later: str
    correlation: float


def build_numeric_design(matrix: pd.DataFrame, method: CorrelationMethod = "pearson") -> DesignMatrix:
    """Return the design matrix of a row sample of the numeric columns; of their ranks for `spearman`."""
    encoder = MatrixEncoder([name for name, dtype in matrix.dtypes.items() if not is_category(dtype)], {})
    rows = encoder.transform(matrix, sample_rows(len(matrix), MAX_SAMPLE_ROWS))
    if method == "spearman":
        rows = EncodedMatrix(rows.row_count, {name: _rank_column(rows, name) for name in encoder.columns})
    return DesignMatrix.from_encoded(rows, encoder)


def find_correlated_pairs(
    matrix: pd.DataFrame, threshold: float, method: CorrelationMethod = "pearson"
) -> list[CorrelatedPair]:
    """Return the pairs whose absolute correlation exceeds `threshold`, by later column, strongest first.

    Nulls are replaced by the column's mean. Two categorical columns have a correlation of 1 if their values
    map one to one, and are otherwise not compared.
    """
    design = build_numeric_design(matrix, method)
    names, column_indices = list(design.spans), {name: index for index, name in enumerate(matrix.columns)}
    standard_deviations = np.sqrt(np.where(design.variances > 0, design.variances, np.inf))
    pairs = list(_find_equivalent_categoricals(matrix))
    for start, covariances in _iter_covariance_blocks(design):
        block = (
            covariances / standard_deviations[start : start + len(covariances), None] / standard_deviations
        )
        for row, column in zip(*np.nonzero(np.abs(block) > threshold), strict=True):
            if start + row < column:
                earlier, later = sorted((names[start + row], names[column]), key=column_indices.__getitem__)
                pairs.append(CorrelatedPair(earlier, later, round(float(block[row, column]), 10)))
    return sorted(
        pairs,
        key=lambda pair: (column_indices[pair.later], -abs(pair.correlation), column_indices[pair.earlier]),
    )


def _find_equivalent_categoricals(matrix: pd.DataFrame) -> Iterator[CorrelatedPair]:
    first_column_by_codes: dict[bytes, str] = {}
    sample_mask = sample_rows(len(matrix), MAX_SAMPLE_ROWS)
    for name, dtype in matrix.dtypes.items():
        if is_category(dtype):
            codes = pd.factorize(matrix[name][sample_mask])[0]
            # Any two columns of nearly unique values would match, whatever they mean.
            if len(codes) and 0 < codes.max() < len(codes) / 2:
                earlier = first_column_by_codes.setdefault(codes.tobytes(), name)
                if earlier != name:
                    yield CorrelatedPair(earlier, name, 1.0)


def _iter_covariance_blocks(design: DesignMatrix) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the start index and the values of row blocks of the covariance matrix.

    Only the upper triangle is valid.
    """
    dense, sparse = design.dense, design.sparse
    row_count, means = sparse.shape[0], design.means[len(dense) :]
    for start in range(0, len(dense), BLOCK_COLUMN_COUNT):
        block = dense[start : start + BLOCK_COLUMN_COUNT]
        products = (
            block @ dense.T if len(dense) >= MIN_BLAS_COLUMN_COUNT else np.einsum("ir,jr->ij", block, dense)
        )
        yield start, np.hstack([products, block @ sparse]) / row_count
    for start in range(0, len(means), BLOCK_COLUMN_COUNT):
        products = (sparse[:, start : start + BLOCK_COLUMN_COUNT].T @ sparse).toarray() / row_count
        block = products - np.outer(means[start : start + BLOCK_COLUMN_COUNT], means)
        yield len(dense) + start, np.hstack([np.zeros((len(block), len(dense))), block])


def _rank_column(rows: EncodedMatrix, name: str) -> Column:
    column = rows.columns[name]
    if isinstance(column, np.ndarray):
        if (
            is_constant(drop_non_finite(column)) and not np.isinf(column).any()
        ):  # ranks would amplify rounding errors
            return np.zeros(len(column))
        return pd.Series(column).rank().to_numpy()
    # Ranks are relative to the rank of zero, which keeps the column sparse.
    values = column.values
    zero_count = rows.row_count - len(values)
    ranks = pd.Series(np.append(values, 0)).rank().to_numpy()
    return SparseColumn(column.indices, ranks[:-1] - ranks[-1] + np.sign(values) * (zero_count - 1) / 2)
