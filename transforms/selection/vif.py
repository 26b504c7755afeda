"""Removal of multicollinear columns."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.models.learners import Learner, Linear
from featureproof.transforms.selection.correlated_pairs import build_numeric_design
from featureproof.transforms.selection.step import SelectionContext, SelectionStep

MIN_UNEXPLAINED_VARIANCE = 1e-10


class Vif(SelectionStep):
    """Keeps each numeric column's variance inflation factor, `1 / (1 - R²)`, within a limit.

    Columns are added in order. One that would raise its own factor, or an earlier column's, above the limit
    is dropped. Categorical, sparse and constant columns are ignored.
    """

    kind: Literal["vif"] = "vif"
    above: float = Field(default=10.0, gt=1, le=1e6)
    """The largest factor allowed."""

    def get_notes(self, learner: Learner) -> list[str]:
        if isinstance(learner, Linear):
            return []
        return ["vif matters only to the linear model: collinear columns do trees no harm. Remove the step."]

    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        design = build_numeric_design(matrix)
        names, covariance = list(design.spans), design.dense @ design.dense.T
        norms = np.sqrt(np.diag(covariance))
        retained_indices: list[int] = []
        dropped = {}
        # The factors are the diagonal of the inverse correlation matrix, which grows by block inversion.
        inverse = np.empty((0, 0))
        for index in np.flatnonzero(norms > 0).tolist():
            correlations = covariance[index, retained_indices] / norms[index] / norms[retained_indices]
            coefficients = inverse @ correlations
            unexplained = 1 - correlations @ coefficients
            if unexplained < MIN_UNEXPLAINED_VARIANCE:
                dropped[names[index]] = "earlier columns add up to it exactly, so its VIF is infinite"
                continue
            update_vector = np.append(coefficients, -1)
            extended_inverse = np.pad(inverse, (0, 1)) + np.outer(update_vector, update_vector) / unexplained
            factors = np.diag(extended_inverse)
            if factors.max() <= self.above:
                retained_indices.append(index)
                inverse = extended_inverse
                continue
            finding = f"its VIF is {factors[-1]:.2f}"
            if factors[-1] <= self.above:
                affected_name = names[retained_indices[factors.argmax()]]
                finding = f'it raises the VIF of "{affected_name}" to {factors.max():.2f}'
            dropped[names[index]] = f"{finding}, above {self.above:g}"
        return dropped
