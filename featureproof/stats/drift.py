"""Drift of served features and scores from their training distribution."""

from typing import Any

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats, is_number
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.sparse import is_sparse

SCORE_COLUMN = "(score)"
BIN_COUNT = 10
MIN_ROW_COUNT = 100
DRIFT_THRESHOLD = 0.25
"""The population stability index from which a shift is commonly called large."""
JITTER_SHARE = 0.15
"""The standard deviation of the noise added to numbers, as a share of their 10th to 90th percentile range.

Without it, a frequent value that moves slightly across a bin edge would register as a large shift.
"""

Bins = dict[str, Any]


def build_drift_reference(matrix: pd.DataFrame, scores: Floats) -> dict[str, Bins]:
    """Return the bins of each dense column and of `scores`, with the share of the rows in each bin."""
    reference = {}
    for name, values in _get_dense_columns(matrix, scores).items():
        bins = _build_numeric_bins(values) if is_number(values) else _build_categorical_bins(values)
        reference[name] = bins | {"shares": _compute_bin_shares(values, bins).tolist()}
    return reference


def compute_drift(reference: dict[str, Bins], matrix: pd.DataFrame, scores: Floats) -> dict[str, float]:
    """Return each column's population stability index against `reference`, minus its sampling bias.

    The result is empty if `matrix` has fewer than `MIN_ROW_COUNT` rows.
    """
    if len(matrix) < MIN_ROW_COUNT:
        return {}
    psi_by_column = {}
    for name, values in _get_dense_columns(matrix, scores).items():
        if (bins := reference.get(name)) and ("values" in bins or is_number(values)):
            expected_shares, actual_shares = np.maximum(
                [bins["shares"], _compute_bin_shares(values, bins)], 0.5 / len(values)
            )
            psi_by_column[name] = max(
                float((actual_shares - expected_shares) @ np.log(actual_shares / expected_shares))
                - (len(expected_shares) - 1) / len(values),
                0.0,
            )
    return psi_by_column


def _get_dense_columns(matrix: pd.DataFrame, scores: Floats) -> dict[str, pd.Series]:
    dense = {str(name): values for name, values in matrix.items() if not is_sparse(values)}
    return dense | {SCORE_COLUMN: pd.Series(scores)}


def _build_numeric_bins(values: pd.Series) -> Bins:
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    if not len(finite_values := numbers[np.isfinite(numbers)]):
        return {"blur": 0.0, "edges": []}
    jitter_std = JITTER_SHARE * float(np.ptp(np.quantile(finite_values, [0.1, 0.9])))
    edges = np.quantile(
        _add_jitter(finite_values, jitter_std), np.linspace(0, 1, BIN_COUNT + 1)[1:-1], method="lower"
    )
    return {"blur": jitter_std, "edges": np.unique(edges).tolist()}


def _build_categorical_bins(values: pd.Series) -> Bins:
    return {"values": to_key_text(values).value_counts().head(BIN_COUNT).index.tolist()}


def _add_jitter(numbers: Floats, jitter_std: float) -> Floats:
    return numbers + np.random.default_rng(0).normal(0, jitter_std, len(numbers))


def _compute_bin_shares(values: pd.Series, bins: Bins) -> Floats:
    """Return the share of `values` in each bin. The last two bins are overflow and null."""
    if "edges" in bins:
        numbers = _add_jitter(values.to_numpy(np.float64, na_value=np.nan), bins["blur"])
        last_bin, codes = len(bins["edges"]), np.searchsorted(bins["edges"], numbers)
    else:
        last_bin, codes = (
            len(bins["values"]),
            pd.Index(bins["values"], dtype="str").get_indexer(to_key_text(values)),
        )
    codes = np.where(values.isna(), last_bin + 1, np.where(codes < 0, last_bin, codes))
    return np.bincount(codes, minlength=last_bin + 2) / max(len(values), 1)
