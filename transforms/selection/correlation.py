"""Removal of highly correlated columns."""

from typing import Literal

import pandas as pd
from pydantic import Field

from featureproof.transforms.selection.correlated_pairs import CorrelationMethod, find_correlated_pairs
from featureproof.transforms.selection.step import SelectionContext, SelectionStep


class Correlation(SelectionStep):
    """Drops a column that is highly correlated with an earlier retained column. Nulls count as the mean."""

    kind: Literal["correlation"] = "correlation"
    above: float = Field(default=0.98, gt=0, lt=1)
    """The absolute correlation above which the later column is dropped."""
    method: CorrelationMethod = "pearson"
    """`spearman` correlates ranks, so it also detects monotonic relations such as a logarithm."""

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        dropped: dict[str, str] = {}
        for pair in find_correlated_pairs(matrix, self.above, self.method):
            if pair.earlier not in dropped and pair.later not in dropped:
                dropped[pair.later] = (
                    f'its correlation with "{pair.earlier}" is {pair.correlation:.3f}, beyond {self.above:g}'
                )
        return dropped
