"""Backward elimination of the features whose removal does not increase the holdout loss."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.models.learners import Learner, Predictor
from featureproof.transforms.selection.step import SelectionContext, SelectionStep, sort_by_score


class Backward(SelectionStep):
    """Refits the model without each feature, lowest gain first, and drops it unless the loss increases.

    Each removal is applied before the next is tested, so one of two duplicate features remains. Losses are
    compared with those of the best model so far, so small increases cannot accumulate.
    """

    kind: Literal["backward"] = "backward"
    tolerance: float = Field(default=0.001, ge=0, lt=1)
    """The tolerated relative increase in holdout loss. One standard error is also tolerated."""
    max_rows: int = Field(default=20_000, ge=100)
    """Use a deterministic sample of at most this many rows."""

    def get_notes(self, learner: Learner) -> list[str]:
        return ["backward refits the model once per feature in every fold. Put cheaper steps before it."]

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        matrix, context = context.sample_rows(matrix, self.max_rows)
        holdout_mask = context.holdout_mask
        holdout_matrix, holdout_label = matrix[holdout_mask], context.label[holdout_mask]

        def fit_and_evaluate(columns: list[str]) -> tuple[Predictor, np.ndarray]:
            model = context.learner.fit(matrix[columns], context.label, context.task, holdout=holdout_mask)
            return model, context.task.compute_row_losses(holdout_label, model.predict(holdout_matrix))

        model, best_losses = fit_and_evaluate(list(matrix.columns))
        gains = model.compute_gains()
        feature_gains = {
            tuple(names): sum(gains[name] for name in names)
            for names in context.group_columns_by_feature(matrix.columns)
        }
        dropped: dict[str, str] = {}
        for feature_columns in sort_by_score(feature_gains):
            if not any(gains[name] for name in feature_columns):
                dropped |= dict.fromkeys(feature_columns, "the model made no use of it")
                continue
            remaining_columns = [
                name for name in matrix.columns if name not in dropped and name not in feature_columns
            ]
            if not remaining_columns:
                break
            model, losses = fit_and_evaluate(remaining_columns)
            loss_increases = losses - best_losses
            if loss_increases.mean() <= max(
                self.tolerance * best_losses.mean(), loss_increases.std() / np.sqrt(len(loss_increases))
            ):
                relative_change = loss_increases.mean() / (best_losses.mean() or 1)
                reason = (
                    f"refitted without its feature, the model's held-out loss moved by {relative_change:+.2%}"
                )
                dropped |= dict.fromkeys(feature_columns, reason)
                gains, best_losses = model.compute_gains(), min(best_losses, losses, key=np.mean)
        return dropped
