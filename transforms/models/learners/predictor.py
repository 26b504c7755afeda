"""The interface of a fitted model."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from featureproof.transforms.models.learners.matrix_encoding import EncodedMatrix, MatrixEncoder
from featureproof.transforms.models.links import LOGIT, Link

BASE_VALUE_COLUMN = "(base value)"
"""The name of the last column of `Predictor.predict_contributions`."""


@dataclass(frozen=True)
class Predictor(ABC):
    """A fitted model. Its fields are its whole stored state, and their names are keys of the model file."""

    kind: ClassVar[str]

    encoding: MatrixEncoder
    link: Link
    rounds: int
    """The number of trees; 0 for a model without trees."""

    @property
    def columns(self) -> list[str]:
        return self.encoding.columns

    def predict(self, matrix: pd.DataFrame) -> np.ndarray:
        """Return each row's score. Columns are matched by name; an unseen category is treated as null."""
        return self.apply_inverse_link(self.predict_margin(self.encoding.transform(matrix)))

    def predict_contributions(self, matrix: pd.DataFrame) -> pd.DataFrame:
        """Return the SHAP value of each column, then `BASE`. Each row sums to its margin."""
        values = self.compute_shap_values(self.encoding.transform(matrix))
        return pd.DataFrame(values, index=matrix.index, columns=[*self.columns, BASE_VALUE_COLUMN])

    def apply_inverse_link(self, margin: np.ndarray) -> np.ndarray:
        """Return the scores of the raw outputs `margin`."""
        return self.link.to_scores(margin)

    def to_dict(self) -> dict[str, Any]:
        """Return the model as JSON-serializable data for `load_predictor`. The link is stored as `binary`."""
        fields = asdict(self)
        del fields["link"]
        return {"kind": self.kind, "encoding": fields.pop("encoding"), "binary": self.link == LOGIT, **fields}

    @abstractmethod
    def compute_gains(self) -> dict[str, float]:
        """Return each column's gain on the training rows. Gains are comparable only within one model."""

    @abstractmethod
    def predict_margin(self, encoded: EncodedMatrix) -> np.ndarray:
        """Return each row's raw output, in `link.margin_scale`."""

    @abstractmethod
    def compute_shap_values(self, encoded: EncodedMatrix) -> np.ndarray:
        """Return the values of `predict_contributions` as an array."""


@dataclass(frozen=True)
class ConstantPredictor(Predictor):
    """The model for a matrix without columns or a constant label. `value` is its margin."""

    kind = "constant"

    value: float

    def compute_gains(self) -> dict[str, float]:
        return dict.fromkeys(self.columns, 0.0)

    def predict_margin(self, encoded: EncodedMatrix) -> np.ndarray:
        return np.full(encoded.row_count, self.value)

    def compute_shap_values(self, encoded: EncodedMatrix) -> np.ndarray:
        return np.column_stack(
            [np.zeros((encoded.row_count, len(self.columns))), self.predict_margin(encoded)]
        )
