"""Regularised logistic and least-squares regression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from featureproof.transforms.models.learners.base import BaseLearner, TrainingData
from featureproof.transforms.models.learners.design_matrix import DesignMatrix, fill_non_finite
from featureproof.transforms.models.learners.linear_solver import fit_weights
from featureproof.transforms.models.learners.matrix_encoding import EncodedMatrix, SparseColumn
from featureproof.transforms.models.learners.predictor import Predictor


@dataclass(frozen=True)
class Term:
    """One column's term in a linear model. The field names are keys of the model file."""

    weights: list[float]
    """One weight for a numeric column; one per vocabulary entry for a categorical one."""
    fill: float
    """The training mean, which replaces a null or infinite number."""
    mean: float
    spread: float
    """The standard deviation of the term over the training rows; `mean` is its mean."""


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    """A fitted linear model."""

    kind = "linear"

    intercept: float
    terms: list[dict]

    def compute_gains(self) -> dict[str, float]:
        return {name: term.spread for name, term in self._terms.items()}

    def predict_margin(self, encoded: EncodedMatrix) -> np.ndarray:
        margins = np.full(encoded.row_count, self.intercept)
        for name in self.columns:
            rows, values = self.compute_term(name, encoded)
            margins[rows] += values
        return margins

    def compute_shap_values(self, encoded: EncodedMatrix) -> np.ndarray:
        # Lundberg and Lee, NeurIPS 2017, corollary 1: the term minus its mean.
        means = np.array([term.mean for term in self._terms.values()])
        shap_values = np.tile(np.append(-means, self.intercept + means.sum()), (encoded.row_count, 1))
        for index, name in enumerate(self.columns):
            rows, values = self.compute_term(name, encoded)
            shap_values[rows, index] += values
        return shap_values

    def compute_term(self, name: str, encoded: EncodedMatrix) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return the indices of the rows in which column `name` can have a nonzero term, and those terms."""
        column, weights, fill = encoded.columns[name], self._weights[name], self._terms[name].fill
        if isinstance(column, SparseColumn):
            return column.indices, fill_non_finite(column.values, fill) * weights[0]
        if name in self.encoding.vocabularies:
            return slice(None), weights[fill_non_finite(column, -1).astype(np.intp)]
        return slice(None), fill_non_finite(column, fill) * weights[0]

    @cached_property
    def _terms(self) -> dict[str, Term]:
        return {name: Term(**term) for name, term in zip(self.columns, self.terms, strict=True)}

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        # The last entry is the weight of a null category.
        return {name: np.array([*term.weights, 0.0]) for name, term in self._terms.items()}


class Linear(BaseLearner):
    """Logistic regression for a binary label, least squares for a numeric one.

    Weights are penalised in their columns' units, so scaling matters. A null number is replaced by the
    training mean. Each category has a weight; a null or unseen category contributes 0.
    """

    kind: Literal["linear"] = "linear"
    penalty: Literal["l1", "l2"] = "l2"
    """`l2` (ridge) shrinks all weights; `l1` (lasso) sets weak ones to zero."""
    strength: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    """The weight of the penalty against the loss summed over rows: scikit-learn's `alpha`."""

    def _train_predictor(self, training: TrainingData, rounds: int | None, thread_count: int) -> Predictor:
        encoder, rows, task = training.encoding, training.rows, training.task
        design = DesignMatrix.from_encoded(rows, encoder)
        weights, intercept = fit_weights(design, training.label, task, self.penalty, self.strength)
        terms = [
            vars(
                Term(weights[span].tolist(), design.fills[name], *design.compute_term_moments(span, weights))
            )
            for name, span in ((name, design.spans[name]) for name in encoder.columns)
        ]
        return LinearPredictor(encoder, task.link, 0, intercept, terms)
