"""The `scale` kind: standard, min-max and robust scaling."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.descriptive_statistics import (
    compute_mean_and_std,
    compute_quantiles,
    drop_non_finite,
    is_constant,
    replace_infinite_with_null,
)
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State


class Scale(Kind):
    """`(value - centre) / spread`, with both fitted on the training rows, for the linear model.

    A column with no spread is only centred. Null stays null, and an infinity becomes null.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "customers.income", "method": "robust"}

    kind: Literal["scale"] = "scale"
    of: str
    """A column of numbers."""
    method: Literal["standard", "min_max", "robust"] = "standard"
    """`standard` uses the mean and standard deviation; `min_max` maps the training range to 0 to 1;
    `robust` uses the median and interquartile range, which are insensitive to outliers."""

    def fit(self, scope: Scope, label: Floats) -> State:
        values = drop_non_finite(scope.numbers(self.of))
        if is_constant(values):
            return {"centre": float(values.min()) if len(values) else 0.0, "spread": 1.0}
        if self.method == "standard":
            centre, spread = compute_mean_and_std(values)
        elif self.method == "min_max":
            centre, spread = values.min(), np.ptp(values)
        else:
            quartiles = compute_quantiles(values, [0.25, 0.5, 0.75])
            centre, spread = quartiles[1], 1.0 if is_constant(quartiles) else np.ptp(quartiles)
        return {"centre": float(centre), "spread": float(spread)}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        scaled = (scope.numbers(self.of) - state["centre"]) / state["spread"]
        return pd.DataFrame({name: replace_infinite_with_null(scaled)}, copy=False)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        if graph.is_linear:
            return []
        return [f"Trees gain nothing from scaling, since they read only order. Use {self.of} as it is."]
