"""Indicator columns built from integer codes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from featureproof.transforms.core.keys import Codes
from featureproof.transforms.core.sparse import to_sparse_frame

MAX_DENSE_COLUMNS = 32


def build_indicator_columns(names: list[str], codes: Sequence[Codes]) -> pd.DataFrame:
    """Return, per row, how many arrays of `codes` select each column; sparse above `MAX_DENSE_COLUMNS`."""
    row_count = len(codes[0])
    if len(names) <= MAX_DENSE_COLUMNS:
        counts = np.zeros((len(names), row_count))
        for column_codes in codes:
            np.add.at(counts.ravel(), column_codes * row_count + np.arange(row_count), 1.0)
        return pd.DataFrame(counts.T, columns=names, copy=False)

    from scipy.sparse import csc_matrix

    coordinates = np.tile(np.arange(row_count), len(codes)), np.concatenate(codes)
    matrix = csc_matrix((np.ones(len(coordinates[0]), np.int8), coordinates), shape=(row_count, len(names)))
    return to_sparse_frame(matrix, pd.Index(names, dtype="str"))
