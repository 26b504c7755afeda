"""Deterministic row sampling."""

import numpy as np
import pandas as pd


def sample_rows(rows: np.ndarray | int, max_rows: int | None) -> np.ndarray:
    """Return a mask that selects at most `max_rows` of `rows`, which is a mask or a row count.

    Rows are selected by a hash of their index, so appending rows changes the sample as little as possible.
    """
    mask = rows if isinstance(rows, np.ndarray) else np.ones(rows, bool)
    if max_rows is None or np.count_nonzero(mask) <= max_rows:
        return mask
    indices = np.flatnonzero(mask)
    lowest_hashes = np.argpartition(pd.util.hash_array(indices), max_rows)[:max_rows]
    is_sampled = np.zeros(len(mask), bool)
    is_sampled[indices[lowest_hashes]] = True
    return is_sampled
