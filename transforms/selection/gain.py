"""Removal of columns with little gain in a fitted model."""

from typing import ClassVar, Literal

import pandas as pd

from featureproof.transforms.models.learners import Learner, Linear
from featureproof.transforms.selection.ranking import RankingStep
from featureproof.transforms.selection.step import SelectionContext


class Gain(RankingStep):
    """Fits the model once, and drops columns with a small share of its total gain."""

    reason_template: ClassVar[str] = "it brought {} of the model's gain"

    kind: Literal["gain"] = "gain"

    def get_notes(self, learner: Learner) -> list[str]:
        if isinstance(learner, Linear):
            return ["A linear model has no split gain, so gain ranks by the size of each term. Consider l1."]
        return []

    def compute_shares(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, float]:
        matrix, context = context.sample_rows(matrix, self.max_rows)
        gains = context.learner.fit(
            matrix, context.label, context.task, holdout=context.holdout_mask
        ).compute_gains()
        total = sum(gains.values()) or 1.0
        return {name: gain / total for name, gain in gains.items()}
