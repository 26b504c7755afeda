"""The `bins` kind: discretization of a numeric column."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.descriptive_statistics import (
    RELATIVE_TOLERANCE,
    compute_quantiles,
    drop_non_finite,
    is_constant,
)
from featureproof.transforms.encoding.indicators import build_indicator_columns
from featureproof.transforms.encoding.taxonomy import NULL_TOKEN
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State


class Bins(Kind):
    """The zero-based index of the interval that contains a number. The edges are fitted on training rows.

    A bin includes its lower edge, and the outer bins are open-ended. Edges that coincide are merged, so a
    column with many equal values fills fewer bins. The code of a null is null.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "row.price", "bins": 5}

    kind: Literal["bins"] = "bins"
    of: str
    """A numeric column."""
    bins: int = Field(default=10, ge=2, le=1_000)
    """The number of bins."""
    method: Literal["equal_frequency", "equal_width"] = "equal_frequency"
    """Whether the bins have equal counts of training rows, or equal widths."""
    output: Literal["code", "columns"] = "code"
    """`columns` gives a column of 0 and 1 for each bin, `<name>_<code>`, and `<name>_(null)`."""
    sketch: bool = False
    """Has no effect, since the edges are always exact quantiles. It is accepted so that project files and
    stored models that set it keep working."""

    def outputs(self, name: str) -> list[str]:
        if self.output == "code":
            return [name]
        return [f"{name}_{code}" for code in [*range(self.bins), NULL_TOKEN]]

    def fit(self, scope: Scope, label: Floats) -> State:
        values = drop_non_finite(scope.numbers(self.of))
        if is_constant(values):
            return {"edges": []}
        low, high = values.min(), values.max()
        if self.method == "equal_width":
            return {"edges": np.linspace(low, high, self.bins + 1)[1:-1].tolist()}
        shares = np.linspace(0, 100, self.bins + 1)[1:-1] / 100  # rounded as scikit-learn's are
        edges = np.unique(compute_quantiles(values, shares, "averaged_inverted_cdf"))
        low += RELATIVE_TOLERANCE * abs(low)  # no edge may separate the minimum from its rounding errors
        edges = edges[(edges > low) & (edges < high)]
        # Keep at least two bins, as for a flag or an amount that is nearly always zero.
        return {"edges": edges.tolist() or [float(values[values > low].min(initial=high))]}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        values = scope.numbers(self.of)
        codes = np.searchsorted(scope.prepared(name, lambda: np.array(state["edges"])), values, side="right")
        if self.output == "code":
            return pd.DataFrame({name: np.where(np.isnan(values), np.nan, codes)}, copy=False)
        return build_indicator_columns(self.outputs(name), [np.where(np.isnan(values), self.bins, codes)])

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        notes = []
        if not graph.is_linear:
            notes.append(
                f"Trees choose their own splits, so binning only loses detail. Use {self.of} as it is."
            )
        elif self.output == "code":
            notes.append(
                "The linear model fits one slope to the codes. For a weight per bin, set `output: columns`."
            )
        if state and (bin_count := len(state["edges"]) + 1) < self.bins:
            notes.append(
                f"{self.of} has so many equal values that it fills {bin_count} of the {self.bins} bins."
            )
        return notes
