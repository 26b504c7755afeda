"""The `category` kind: automatic choice of a categorical encoding."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.engine.graph import LABEL, Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.kinds.hash import Hash
from featureproof.transforms.kinds.one_hot import OneHot
from featureproof.transforms.kinds.target_encode import TargetEncode

MAX_LOW_CARDINALITY = 30
MAX_DENSE_CARDINALITY, MIN_ROWS_PER_VALUE = 100, 100
"""Up to this many values still count as low cardinality if they average `MIN_ROWS_PER_VALUE` rows."""
MIN_UNSEEN_RATE = 0.3
"""Cardinality is unbounded if the next row has at least this probability of holding an unseen value."""


class Category(Kind):
    """Chooses an encoding from the column's cardinality and the model, and records the reason.

    Low cardinality (up to 30 values, or up to 100 that average 100 rows each) is passed to trees as a native
    category, and to a linear model as `one_hot`. Unbounded cardinality (30% of rows hold a value that occurs
    once) gets `hash`. All other columns get `target_encode`.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "customers.city"}

    kind: Literal["category"] = "category"
    of: str
    """A column. Numbers are treated as categories."""

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        return [*super().get_edges(graph), LABEL]

    def outputs(self, name: str) -> None:
        return None

    def fit(self, scope: Scope, label: Floats) -> State:
        choice, reason = _choose_encoding(get_paths(scope, [self.of]).counts, scope.graph.is_linear)
        encoder = self._build_encoder(choice)
        return {"choice": choice, "reason": reason, "state": encoder.fit(scope, label) if encoder else {}}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        if encoder := self._build_encoder(state["choice"]):
            return encoder.compute(name, scope, state["state"])
        paths = get_paths(scope, [self.of])
        return paths.broadcast_leaf_text(paths.taxonomy.levels[0].values).to_frame(name)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        return [f"Chose `{state['choice']}`: {state['reason']}."] if state else []

    def _build_encoder(self, choice: str) -> Kind | None:
        kind = {"one_hot": OneHot, "hash": Hash, "target_encode": TargetEncode}.get(choice)
        return kind(of=[self.of]) if kind else None


def _choose_encoding(counts: np.ndarray, linear: bool) -> tuple[str, str]:
    """Return the encoding's name and the reason for it, given the row count of each distinct value."""
    value_count, row_count = len(counts), int(counts.sum())
    summary = f"{value_count:,} {'value' if value_count == 1 else 'values'} on {row_count:,} rows"
    if value_count <= MAX_LOW_CARDINALITY or (
        value_count <= MAX_DENSE_CARDINALITY and row_count >= MIN_ROWS_PER_VALUE * value_count
    ):
        if linear:
            return "one_hot", f"with {summary}, a linear model can fit a weight for each"
        return "native", f"with {summary}, trees can split on the category itself"
    # The share of rows with a value seen once estimates the chance of a new one (Good, Biometrika 40, 1953).
    if (unseen_rate := (counts == 1).sum() / row_count) >= MIN_UNSEEN_RATE:
        return "hash", f"with {summary}, about {unseen_rate:.0%} of later rows will hold a value never seen"
    return "target_encode", f"{summary} are too many, or too rare, to learn individually"
