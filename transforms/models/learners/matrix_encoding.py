"""Numeric encoding of a feature matrix: categories become integer codes, and sparse columns stay sparse."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from featureproof.transforms.core.errors import FeatureproofError, suggest_correction

MAX_VOCABULARY_SIZE = 10_000
"""The number of most frequent categories that a column keeps. The others are encoded as null."""


@dataclass(frozen=True)
class SparseColumn:
    """A column that is zero except at the ascending row `indices`."""

    indices: np.ndarray
    values: np.ndarray


Column = np.ndarray | SparseColumn


@dataclass(frozen=True)
class EncodedMatrix:
    """Named float64 columns of one length, with NaN for null."""

    row_count: int
    columns: dict[str, Column]

    @property
    def has_sparse(self) -> bool:
        return any(isinstance(column, SparseColumn) for column in self.columns.values())

    def select_columns(self, names: Iterable[str]) -> EncodedMatrix:
        return EncodedMatrix(self.row_count, {name: self.columns[name] for name in names})

    def filter_rows(self, mask: np.ndarray) -> EncodedMatrix:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        indices, new_indices = np.flatnonzero(mask), np.cumsum(mask) - 1

        def filter_column(column: Column) -> Column:
            if isinstance(column, np.ndarray):
                return column[indices]
            is_selected = mask[column.indices]
            return SparseColumn(new_indices[column.indices[is_selected]], column.values[is_selected])

        return EncodedMatrix(
            len(indices), {name: filter_column(column) for name, column in self.columns.items()}
        )

    def get_dense_column(self, name: str) -> np.ndarray:
        """Return column `name` as a dense array."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return column
        values = np.zeros(self.row_count)
        values[column.indices] = column.values
        return values

    def to_array(self) -> Any:
        """Return a column-major array, or a CSC matrix if any column is sparse."""
        columns = list(self.columns.values())
        if not self.has_sparse:
            return np.array(columns, np.float64).reshape(len(columns), self.row_count).T

        from scipy.sparse import csc_matrix

        parts = [_to_sparse_column(column) for column in columns]
        values, indices = (
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.indices for part in parts]),
        )
        column_offsets = np.cumsum([0, *(len(part.indices) for part in parts)])
        return csc_matrix((values, indices, column_offsets), shape=(self.row_count, len(parts)))


@dataclass(frozen=True)
class MatrixEncoder:
    """A model's input columns, and each categorical column's vocabulary in descending order of frequency."""

    columns: list[str]
    vocabularies: dict[str, list[str]]

    @classmethod
    def fit(cls, matrix: pd.DataFrame, rows: np.ndarray | None = None) -> Self:
        """Return an encoder for all columns of `matrix`, with vocabularies from the row mask `rows`."""
        vocabularies = {
            name: _build_vocabulary(matrix[name] if rows is None else matrix[name][rows])
            for name, dtype in zip(matrix.columns, matrix.dtypes, strict=True)
            if is_category(dtype)
        }
        return cls(list(matrix.columns), vocabularies)

    def select_columns(self, names: Sequence[str]) -> MatrixEncoder:
        vocabularies = self.vocabularies
        return MatrixEncoder(
            list(names), {name: vocabularies[name] for name in names if name in vocabularies}
        )

    def transform(self, matrix: pd.DataFrame, rows: np.ndarray | None = None) -> EncodedMatrix:
        """Return `columns`, matched by name, for the row mask `rows`. An unknown category becomes NaN."""
        arrays = {name: series.array for name, series in matrix.items()}
        require_columns(self.columns, arrays)
        encoded = EncodedMatrix(
            len(matrix), {name: self._encode_column(name, arrays[name]) for name in self.columns}
        )
        return encoded if rows is None else encoded.filter_rows(rows)

    def _encode_column(self, name: str, values: Any) -> Column:
        if name not in self.vocabularies:
            return _to_numeric_column(name, values)
        codes, categories = (
            (values.codes, values.categories) if isinstance(values, pd.Categorical) else values.factorize()
        )
        code_by_category = self._category_codes[name]
        # The null code, -1, indexes the last entry.
        return np.array(
            [*(code_by_category.get(value, np.nan) for value in _to_category_strings(categories)), np.nan]
        )[codes]

    @cached_property
    def _category_codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {value: code for code, value in enumerate(vocabulary)}
            for name, vocabulary in self.vocabularies.items()
        }


def is_category(dtype: Any) -> bool:
    """Return whether columns of `dtype` are categorical: text or a pandas category."""
    return isinstance(dtype, pd.CategoricalDtype) or pd.api.types.is_string_dtype(dtype)


def require_columns(names: Iterable[str], available_names: Any) -> None:
    """Raise `FeatureproofError` if one of `names` is not in `available_names`."""
    for name in names:
        if name not in available_names:
            raise FeatureproofError(
                f'The model reads the column "{name}", which the matrix lacks. '
                f"{suggest_correction(name, available_names)}"
            )


def _build_vocabulary(values: pd.Series) -> list[str]:
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0]
    # Ties are broken by value, so that codes do not depend on the order of rows or of a dtype's categories.
    counts = counts.groupby(pd.Index(_to_category_strings(counts.index), dtype="str")).sum()
    return list(counts.sort_values(ascending=False, kind="stable").index[:MAX_VOCABULARY_SIZE])


def _to_category_strings(categories: Any) -> list[str]:
    """Return `categories` as text. 7.0 becomes "7", since one null makes an integer column float."""
    return [
        str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in categories.tolist()
    ]


def _to_numeric_column(name: str, values: Any) -> Column:
    if isinstance(values, pd.arrays.SparseArray) and values.fill_value == 0:
        return SparseColumn(values.sp_index.indices, values.sp_values.astype(np.float64, copy=False))
    if values.dtype.kind in "fiub":
        is_numpy_backed = isinstance(values, pd.arrays.NumpyExtensionArray)
        return (
            np.asarray(values, np.float64)
            if is_numpy_backed
            else values.to_numpy(np.float64, na_value=np.nan)
        )
    if values.dtype.kind == "O":  # decimals and all-null columns have the object dtype
        try:
            return pd.to_numeric(pd.Series(values, dtype=object)).to_numpy(np.float64, na_value=np.nan)
        except TypeError, ValueError:
            pass
    raise FeatureproofError(
        f'The column "{name}" holds {values.dtype} values where the model needs numbers. '
        "Turn a time into a number with `elapsed` or `date_parts`, and keep types as in training."
    )


def _to_sparse_column(column: Column) -> SparseColumn:
    if isinstance(column, SparseColumn):
        return column
    indices = np.flatnonzero(column)
    return SparseColumn(indices, column[indices])
