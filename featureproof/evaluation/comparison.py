"""Comparison of two computations of a feature."""

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Mask, is_number
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.temporal.versioning import find_differences


def find_mismatches(left: pd.Series, right: pd.Series) -> Mask:
    """Return the mask of values that differ by more than rounding error. Null equals null."""
    if is_number(left) and is_number(right):
        left_values, right_values = (np.asarray(values.astype("float64")) for values in (left, right))
        return ~np.isclose(left_values, right_values, rtol=1e-6, atol=1e-9, equal_nan=True)
    return find_differences(to_key_text(left), to_key_text(right))
