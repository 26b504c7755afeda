"""Column type checks, conversion to float64, and row selection."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.nested import is_nested

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.integer]

BOOLEAN_VALUES = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}


def is_number(values: pd.Series) -> bool:
    """Return whether `values` has a numeric or boolean dtype."""
    return bool(pd.api.types.is_numeric_dtype(values.dtype))


def is_time(values: pd.Series) -> bool:
    return values.dtype.kind == "M"


def is_internal(name: str) -> bool:
    """Return whether `name` is an internal column, which is omitted from user-facing output."""
    return name.startswith("__")


def to_floats(values: pd.Series, location: str) -> Floats:
    """Return `values` as float64, with NaN for null and 0 and 1 for booleans.

    The result may be read-only. Timestamps and non-numeric strings raise an error prefixed by `location`.
    """
    if values.dtype == np.float64:
        return values.to_numpy()
    if is_number(values):
        return values.to_numpy(np.float64, na_value=np.nan)
    if is_time(values):
        raise FeatureproofError(f"{location}: expected numbers, got timestamps. Convert them with `elapsed`.")
    if is_nested(values):
        raise FeatureproofError(
            f"{location}: is a list, struct or map. Extract a value under the table's `columns`, "
            "as in `tag_count: len(tags)`."
        )
    codes, distinct_values = pd.factorize(values)
    text = pd.Series(distinct_values).astype("str")
    parsed = pd.to_numeric(text, errors="coerce").fillna(text.str.strip().str.lower().map(BOOLEAN_VALUES))
    if parsed.isna().any():
        raise FeatureproofError(
            f'{location}: "{text[parsed.isna()].iloc[0]}" is not a number. '
            "Correct the value, or use a numeric column."
        )
    return np.append(parsed.to_numpy(np.float64), np.nan)[codes]


def take_values(values: pd.Series, indices: Indices) -> pd.Series:
    """Return the values at `indices`, with null for index -1. Integers and booleans stay exact."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iub":
        taken = values.to_numpy()[indices] if len(values) else np.zeros(len(indices), values.dtype)
        array_class = pd.arrays.BooleanArray if values.dtype.kind == "b" else pd.arrays.IntegerArray
        return pd.Series(array_class(taken, indices < 0), copy=False)
    if values.dtype == np.float64 and len(values):
        taken = values.to_numpy().take(indices)
        taken[np.flatnonzero(indices < 0)] = np.nan
        return pd.Series(taken, copy=False)
    return pd.Series(values.array.take(indices, allow_fill=True), copy=False)


def find_representative_rows(codes: Indices) -> NDArray[np.int64]:
    """Return one row index per code from 0 to `codes.max()`, or -1 for an unused code. Code -1 is ignored."""
    representatives = np.full(int(codes.max(initial=-1)) + 2, -1)
    representatives[codes] = np.arange(len(codes))
    return representatives[:-1]


def take_rows(frame: pd.DataFrame, rows: Mask | Indices) -> pd.DataFrame:
    """Return `rows` of `frame` with a default index. A mask that selects a prefix makes no copy."""
    if rows.dtype == bool and rows[: (row_count := np.count_nonzero(rows))].all():
        return frame.iloc[:row_count]
    return frame.iloc[rows].reset_index(drop=True)
