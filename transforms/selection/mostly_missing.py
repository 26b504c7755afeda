"""Removal of columns that are null in almost all rows."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.sparse import is_sparse
from featureproof.transforms.selection.step import SelectionContext, SelectionStep, sort_by_score


class MostlyMissing(SelectionStep):
    """Drops a column that is null in nearly every row."""

    kind: Literal["mostly_missing"] = "mostly_missing"
    above: float = Field(default=0.95, ge=0, lt=1)
    """The share of null rows above which a column is dropped."""

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        null_shares = {name: _count_nulls(values) / len(matrix) for name, values in matrix.items()}
        return {
            name: f"it is null in {null_shares[name]:.1%} of rows, more than {self.above * 100:g}%"
            for name in sort_by_score({name: 1 - share for name, share in null_shares.items()})
            if null_shares[name] > self.above
        }


def _count_nulls(values: pd.Series) -> int:
    return int(np.count_nonzero(pd.isna(values.sparse.sp_values if is_sparse(values) else values.array)))
