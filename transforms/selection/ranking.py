"""The base class of steps that rank columns by their share of a statistic."""

from abc import abstractmethod
from typing import ClassVar

import pandas as pd
from pydantic import Field

from featureproof.transforms.selection.step import SelectionContext, SelectionStep, sort_by_score


class RankingStep(SelectionStep):
    reason_template: ClassVar[str]
    """The start of a reason, with `{}` for the column's share."""

    below: float = Field(default=0.001, ge=0, lt=1)
    """The share below which a column is dropped."""
    keep: int | None = Field(default=None, ge=1)
    """Keep at most this many of the highest-ranked columns."""
    max_rows: int = Field(default=100_000, ge=100)
    """Use a deterministic sample of at most this many rows."""

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        shares, dropped = self.compute_shares(matrix, context), {}
        for lower_ranked_count, name in enumerate(sort_by_score(shares)):
            finding = self.reason_template.format(f"{shares[name]:.2%}")
            if shares[name] < self.below:
                dropped[name] = f"{finding}, less than {self.below * 100:g}%"
            elif self.keep and len(shares) - lower_ranked_count > self.keep:
                dropped[name] = f"{finding}, which is not among the best {self.keep}"
        return dropped

    @abstractmethod
    def compute_shares(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, float]:
        """Return each column's share, from 0 to 1."""
