"""Removal of the columns that have zero weight in a lasso."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners import Learner, Linear
from featureproof.transforms.models.learners.design_matrix import DesignMatrix
from featureproof.transforms.models.learners.linear_solver import fit_weights
from featureproof.transforms.models.learners.matrix_encoding import MatrixEncoder
from featureproof.transforms.selection.step import SelectionContext, SelectionStep


class L1(SelectionStep):
    """Fits a linear model with an L1 penalty to standardised columns, and drops those with zero weight."""

    kind: Literal["l1"] = "l1"
    strength: float = Field(default=2.0, gt=0, allow_inf_nan=False)
    """Approximately how many standard errors from zero a weight must be to remain nonzero."""
    max_rows: int = Field(default=100_000, ge=100)
    """Use a deterministic sample of at most this many rows."""

    def get_notes(self, learner: Learner) -> list[str]:
        if isinstance(learner, Linear):
            return []
        return ["l1 sees only straight-line effects, so it can drop columns that trees need. Consider gain."]

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        sample_mask = sample_rows(len(matrix), self.max_rows)
        label = context.label[sample_mask]
        if is_constant(label):
            return {}
        encoder = MatrixEncoder.fit(matrix, sample_mask)
        design = DesignMatrix.from_encoded(encoder.transform(matrix, sample_mask), encoder)
        # The standard error of the summed loss's gradient for an input that is independent of the label.
        gradient_errors = np.sqrt(len(label) * label.var() * design.variances)
        weights, _ = fit_weights(design, label, context.task, "l1", self.strength * gradient_errors)
        return {
            name: f"a linear model with an L1 penalty of strength {self.strength:g} gave it no weight"
            for name in reversed(encoder.columns)
            if not weights[design.spans[name]].any()
        }
