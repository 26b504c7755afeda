"""The design matrix of a linear model: nulls imputed, categories one-hot encoded, sparsity preserved."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.models.learners.matrix_encoding import EncodedMatrix, MatrixEncoder, SparseColumn


@dataclass(frozen=True)
class DesignMatrix:
    """Implicitly centered inputs: the dense ones first, then the sparse and the one-hot ones.

    Products avoid BLAS, whose summation order depends on the thread count.
    """

    dense: np.ndarray
    """The centered dense inputs, with shape (inputs, rows)."""
    sparse: Any
    """The other inputs, uncentered, as a CSC matrix with shape (rows, inputs)."""
    means: np.ndarray
    variances: np.ndarray
    spans: dict[str, slice]
    """The range of input indices of each column."""
    fills: dict[str, float]
    """The value that replaces each column's nulls."""

    @classmethod
    def from_encoded(cls, rows: EncodedMatrix, encoder: MatrixEncoder) -> Self:
        from scipy.sparse import csc_array, hstack

        fills = {name: _compute_finite_mean(rows, name) for name in rows.columns}
        dense_names = [
            name
            for name, column in rows.columns.items()
            if isinstance(column, np.ndarray) and name not in encoder.vocabularies
        ]
        dense = np.empty((len(dense_names), rows.row_count))
        for index, name in enumerate(dense_names):
            values = fill_non_finite(rows.get_dense_column(name), fills[name])
            dense[index] = 0.0 if is_constant(values) else values - fills[name]
        spans = {name: slice(index, index + 1) for index, name in enumerate(dense_names)}

        blocks, input_count = [csc_array((rows.row_count, 0))], len(dense_names)
        for name, column in rows.columns.items():
            if isinstance(column, SparseColumn):
                entries = (
                    fill_non_finite(column.values, fills[name]),
                    column.indices,
                    [0, len(column.indices)],
                )
                blocks.append(csc_array(entries, shape=(rows.row_count, 1)))
            elif name in encoder.vocabularies:
                row_indices = np.flatnonzero(~np.isnan(column))
                ones = (np.ones(len(row_indices)), (row_indices, column[row_indices].astype(np.intp)))
                blocks.append(csc_array(ones, shape=(rows.row_count, len(encoder.vocabularies[name]))))
            else:
                continue
            spans[name] = slice(input_count, input_count + blocks[-1].shape[1])
            input_count = spans[name].stop
        sparse = hstack(blocks, format="csc")

        sparse_means = sparse.sum(axis=0) / rows.row_count
        sparse_variances = np.maximum(sparse.power(2).sum(axis=0) / rows.row_count - sparse_means**2, 0)
        means = np.concatenate([[fills[name] for name in dense_names], sparse_means])
        variances = np.concatenate([np.einsum("ij,ij->i", dense, dense) / rows.row_count, sparse_variances])
        return cls(dense, sparse, means, variances, spans, fills)

    def multiply_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return the product of the centered matrix and `weights`."""
        dense_count = len(self.dense)
        offset = (self.means[dense_count:] * weights[dense_count:]).sum()
        return (
            np.einsum("ij,i->j", self.dense, weights[:dense_count])
            + self.sparse @ weights[dense_count:]
            - offset
        )

    def multiply_transposed(self, residuals: np.ndarray) -> np.ndarray:
        """Return the product of the transposed centered matrix and `residuals`."""
        sparse_products = self.sparse.T @ residuals - self.means[len(self.dense) :] * residuals.sum()
        return np.concatenate([np.einsum("ij,j->i", self.dense, residuals), sparse_products])

    def compute_term_moments(self, span: slice, weights: np.ndarray) -> tuple[float, float]:
        """Return the mean and standard deviation of the term of the column whose inputs are `span`."""
        weights, means = weights[span], self.means[span]
        mean = float((weights * means).sum())
        if len(weights) == 1:
            return mean, float(abs(weights[0]) * np.sqrt(self.variances[span][0]))
        return mean, float(np.sqrt(max((weights**2 * means).sum() - mean**2, 0)))


def fill_non_finite(values: np.ndarray, fill_value: float) -> np.ndarray:
    """Return `values` with NaN and infinities replaced by `fill_value`."""
    return np.where(np.isfinite(values), values, fill_value)


def _compute_finite_mean(rows: EncodedMatrix, name: str) -> float:
    """Return the mean of a column's finite values, or 0 if it has none. Exact for a constant column."""
    column = rows.columns[name]
    values = column.values if isinstance(column, SparseColumn) else column
    finite_values = values[np.isfinite(values)]
    if len(finite_values) == 0:
        return 0.0
    zero_count = rows.row_count - len(values)
    return float(
        finite_values[0]
        if zero_count == 0 and np.ptp(finite_values) == 0
        else finite_values.sum() / (len(finite_values) + zero_count)
    )
