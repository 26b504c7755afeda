"""Sparse columns, which store only the nonzero values of a wide feature."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks


def is_sparse(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.SparseDtype)


def to_dense(values: pd.Series) -> pd.Series:
    """Return `values` as a dense column; the same object if it is already dense."""
    return values.sparse.to_dense() if is_sparse(values) else values


def to_sparse_frame(matrix: Any, names: pd.Index) -> pd.DataFrame:
    """Convert a SciPy sparse `matrix` to a frame with fill value 0. All-zero columns share one array."""
    columns, row_count = matrix.tocsc(), matrix.shape[0]
    columns.sort_indices()

    def build_column(start: int, stop: int) -> pd.arrays.SparseArray:
        values, row_indices = columns.data[start:stop], columns.indices[start:stop]
        return pd.arrays.SparseArray.from_indices(
            values, row_indices, row_count, fill_value=values.dtype.type(0).item()
        )

    empty_column, placements = build_column(0, 0), np.arange(len(names))[:, None]
    blocks = [
        (build_column(start, stop) if start < stop else empty_column, placement)
        for (start, stop), placement in zip(pairwise(columns.indptr.tolist()), placements, strict=True)
    ]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(row_count), names)
