"""Learners, which hold the training options, and predictors, which are the fitted models."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.models.learners.boosting import LightGBM, LightGBMPredictor
from featureproof.transforms.models.learners.linear import Linear, LinearPredictor
from featureproof.transforms.models.learners.matrix_encoding import MatrixEncoder
from featureproof.transforms.models.learners.predictor import BASE_VALUE_COLUMN, ConstantPredictor, Predictor
from featureproof.transforms.models.links import IDENTITY, LOGIT

__all__ = ["BASE_VALUE_COLUMN", "Learner", "LightGBM", "Linear", "Predictor", "load_predictor"]

PREDICTOR_TYPES: dict[str, type[Predictor]] = {
    LightGBMPredictor.kind: LightGBMPredictor,
    LinearPredictor.kind: LinearPredictor,
    ConstantPredictor.kind: ConstantPredictor,
}


def _set_default_kind(config: Any) -> Any:
    return {"kind": "lightgbm", **config} if isinstance(config, dict) else config


Learner = Annotated[LightGBM | Linear, Field(discriminator="kind"), BeforeValidator(_set_default_kind)]
"""The `model:` block."""


def load_predictor(data: dict[str, Any]) -> Predictor:
    """Return the predictor that `Predictor.to_dict` serialized as `data`."""
    fields = dict(data)
    kind = fields.pop("kind", None)
    if kind not in PREDICTOR_TYPES:
        raise FeatureproofError(
            f'A stored model has the unknown kind "{kind}". {suggest_correction(str(kind), PREDICTOR_TYPES)}'
        )
    link = LOGIT if fields.pop("binary") else IDENTITY
    return PREDICTOR_TYPES[kind](MatrixEncoder(**fields.pop("encoding")), link, **fields)
