"""Removal of constant columns."""

from typing import Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.selection.step import SelectionContext, SelectionStep

PREFIX_ROW_COUNT = 1000


class Constant(SelectionStep):
    """Drops a column that has the same value in every row, up to rounding. Null counts as a value."""

    kind: Literal["constant"] = "constant"

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        return {
            name: "it is null in every row" if values.isna().all() else f"it is {values.iloc[0]} in every row"
            for name, values in reversed(list(matrix.items()))
            # The first rows suffice to rule out most columns.
            if _is_constant(values.iloc[:PREFIX_ROW_COUNT]) and _is_constant(values)
        }


def _is_constant(values: pd.Series) -> bool:
    distinct_values = values.array.unique()
    if len(distinct_values) == 1 or values.dtype.kind != "f":
        return len(distinct_values) == 1
    numbers = distinct_values.to_numpy(np.float64, na_value=np.nan)
    return bool(np.isfinite(numbers).all()) and is_constant(numbers)
