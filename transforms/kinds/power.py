"""The `power` kind: Box-Cox, Yeo-Johnson and logarithmic transforms."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.descriptive_statistics import (
    compute_mean_and_std,
    drop_non_finite,
    is_constant,
    replace_infinite_with_null,
)
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.numeric.power_curve import PowerCurve, compute_signed_log1p


class Power(Kind):
    """A monotonic transform that reduces a number's skew, for the linear model.

    Box-Cox and Yeo-Johnson choose their lambda by maximum likelihood, freeze it at training, and give a
    result with mean 0 and standard deviation 1 there. Null stays null, and an infinity becomes null.
    """

    example: ClassVar[dict[str, Any]] = {"of": "row.price"}

    kind: Literal["power"] = "power"
    of: str
    """A column of numbers."""
    method: Literal["yeo_johnson", "box_cox", "log1p"] = "yeo_johnson"
    """`yeo_johnson` takes any number. `box_cox` rejects training values that are not positive, and gives
    null for them when serving. `log1p` is `log(1 + x)`, mirrored below zero, and needs no training."""

    @property
    def is_fitted(self) -> bool:
        return self.method != "log1p"

    def fit(self, scope: Scope, label: Floats) -> State:
        values = drop_non_finite(scope.numbers(self.of))
        if self.method == "box_cox" and (invalid_count := int((values <= 0).sum())):
            raise FeatureproofError(
                f"Box-Cox needs values above zero, but {self.of} is zero or less on {invalid_count:,} of the "
                f"training rows, down to {values.min():g}. Use Yeo-Johnson, which takes any number: "
                "`method: yeo_johnson`."
            )
        logs = self._compute_logs(values)
        if is_constant(values) or is_constant(logs):
            return {
                "lambda": 1.0,
                "pivot": float(logs.min()) if len(logs) else 0.0,
                "centre": 0.0,
                "spread": 1.0,
            }
        curve = PowerCurve.fit(logs, self._is_two_sided)
        centre, spread = compute_mean_and_std(curve.transform(logs))
        return {"lambda": curve.power, "pivot": curve.pivot, "centre": centre, "spread": spread}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        values = self._compute_logs(replace_infinite_with_null(scope.numbers(self.of)))
        if self.is_fitted:
            curve = PowerCurve(self._is_two_sided, state["lambda"], state["pivot"])
            values = (curve.transform(values) - state["centre"]) / state["spread"]
        return pd.DataFrame({name: values}, copy=False)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        notes = []
        if not graph.is_linear:
            notes.append(f"Trees gain nothing from a transform that keeps the order. Use {self.of} as it is.")
        if state:
            notes.append(f"Lambda is {state['lambda']:.3g}; 1 is the identity, and 0 is a logarithm.")
        return notes

    @property
    def _is_two_sided(self) -> bool:
        return self.method == "yeo_johnson"

    def _compute_logs(self, values: Floats) -> Floats:
        if self.method == "box_cox":
            return np.log(np.where(values > 0, values, np.nan))
        return compute_signed_log1p(values)
