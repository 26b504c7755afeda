"""Link functions, which map a model's scores to its additive raw outputs (margins) and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

MIN_PROBABILITY = 1e-15
"""Probabilities are clipped this far from 0 and 1, so that log-odds and log losses are finite."""


@dataclass(frozen=True)
class Link(ABC):
    """The canonical link of an exponential family (McCullagh and Nelder, Generalized Linear Models, 1989)."""

    margin_scale: ClassVar[str]
    """The unit of margins and of SHAP values."""

    @abstractmethod
    def to_margin(self, score: float) -> float:
        """Return the margin of one `score`."""

    @abstractmethod
    def to_scores(self, margins: np.ndarray) -> np.ndarray:
        """Return the scores of `margins`: the inverse link."""

    @abstractmethod
    def compute_variance(self, mean: float) -> float:
        """Return the family's variance function, which is the loss's second derivative at `mean`."""

    @abstractmethod
    def compute_losses(self, label: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return each row's negative log-likelihood. Its gradient is `to_scores(margins) - label`."""


class IdentityLink(Link):
    """The margin is the predicted value. The loss is half the squared error."""

    margin_scale = "label"

    def to_margin(self, score: float) -> float:
        return float(score)

    def to_scores(self, margins: np.ndarray) -> np.ndarray:
        return margins

    def compute_variance(self, mean: float) -> float:
        return 1.0

    def compute_losses(self, label: np.ndarray, margins: np.ndarray) -> np.ndarray:
        return (margins - label) ** 2 / 2


class LogitLink(Link):
    """The margin is the log-odds of the predicted probability. The loss is log loss."""

    margin_scale = "log-odds"

    def to_margin(self, score: float) -> float:
        probability = np.clip(score, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return float(np.log(probability / (1 - probability)))

    def to_scores(self, margins: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-np.maximum(margins, -700)))  # the lower bound prevents overflow in exp

    def compute_variance(self, mean: float) -> float:
        return mean * (1 - mean)

    def compute_losses(self, label: np.ndarray, margins: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, margins) - label * margins


IDENTITY, LOGIT = IdentityLink(), LogitLink()
