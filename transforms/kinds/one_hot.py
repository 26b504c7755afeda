"""The `one_hot` kind: an indicator column per category."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.indicators import build_indicator_columns
from featureproof.transforms.encoding.taxonomy import OTHER_TOKEN, get_paths
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State

MAX_CARDINALITY_FACTOR = 10
"""Above this multiple of `max_width` in distinct values, pooling would silently discard most of a column."""


class OneHot(Kind):
    """An indicator column `<name>_<value>` for each value of the training rows, most frequent first.

    Rare and unseen values share `<name>_(other)`. Null is a separate category, `<name>_(null)`.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "row.department"}

    kind: Literal["one_hot"] = "one_hot"
    of: OneOrMore[str]
    """A column, or several whose combination is the value."""
    min_share: float = Field(0.001, ge=0, lt=1)
    """A value on a smaller share of the training rows is rare."""
    top: int | None = Field(None, ge=1)
    """Keeps at most this many of the most frequent values, whatever the cardinality."""
    max_width: int = Field(100, ge=1, le=10_000)
    """Without `top`, rejects a column with more non-rare values than this, or ten times as many in all."""

    @model_validator(mode="after")
    def _validate_top(self) -> Self:
        if self.top and self.top > self.max_width:
            raise ValueError(
                f"has `top: {self.top}`, over its `max_width` of {self.max_width}. Raise `max_width`"
            )
        return self

    def outputs(self, name: str) -> None:
        return None

    def fit(self, scope: Scope, label: Floats) -> State:
        paths = get_paths(scope, self.of)
        value_count, frequent_count = (
            len(paths.counts),
            int((paths.counts / max(len(scope), 1) >= self.min_share).sum()),
        )
        if self.top is None and (
            frequent_count > self.max_width or value_count > MAX_CARDINALITY_FACTOR * self.max_width
        ):
            raise FeatureproofError(
                f"{', '.join(self.of)} has {value_count:,} values, too many for a column each "
                f"(`max_width` is {self.max_width:,}). Use `target_encode` or `hash`, "
                f"or keep the most frequent with `top: {min(self.max_width, 50)}`."
            )
        kept_leaves = paths.get_most_frequent(min(frequent_count, self.top or frequent_count))
        return {
            "values": [paths.tokens[leaf] for leaf in kept_leaves],
            "pooled_values": value_count - len(kept_leaves),
            "pooled_share": 1 - int(paths.counts[kept_leaves].sum()) / max(len(scope), 1),
        }

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        column_indices = scope.prepared(
            name, lambda: {value: index for index, value in enumerate(state["values"])}
        )
        paths = get_paths(scope, self.of)
        codes = np.array([column_indices.get(token, len(column_indices)) for token in paths.tokens], np.int64)
        return build_indicator_columns(
            [f"{name}_{value}" for value in [*column_indices, OTHER_TOKEN]], [codes[paths.leaves]]
        )

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        if not state.get("pooled_values"):
            return []
        return [
            f"Rare values share one column: {state['pooled_values']:,} of them, "
            f"on {state['pooled_share']:.1%} of the training rows."
        ]
