"""The `ordinal` kind: ordinal encoding of categories."""

from collections import Counter
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from featureproof.transforms.core.casting import to_option_keys
from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State

Value = str | bool | int | float


class Ordinal(Kind):
    """A value's zero-based index in `order`. Null, and a value that is not in `order`, give null."""

    example: ClassVar[dict[str, Any]] = {"of": "row.size", "order": ["S", "M", "L"]}

    kind: Literal["ordinal"] = "ordinal"
    of: str
    """A column of categories."""
    order: list[Value] | None = Field(None, min_length=1)
    """The values from least to greatest. Without it the training rows' values get arbitrary codes, in the
    order of their text, which only trees can use."""

    @field_validator("order")
    @classmethod
    def _validate_unique_values(cls, order: list[Value] | None) -> list[Value] | None:
        for value, count in Counter(_to_key_texts(order or [])).items():
            if count > 1:
                raise ValueError(f'names "{value}" more than once. Keep one')
        return order

    @property
    def is_fitted(self) -> bool:
        return self.order is None

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        if graph.is_linear and self.order is None:
            raise FeatureproofError(
                f"a linear model would read arbitrary codes for {self.of} as amounts. State the order, "
                "such as `order: [S, M, L]`, or use `one_hot` or `target_encode`."
            )
        return super().get_edges(graph)

    def fit(self, scope: Scope, label: Floats) -> State:
        return {"order": sorted(value for value in self._get_distinct_values(scope) if value is not None)}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        column = scope.column(self.of)

        def build_codes() -> dict[str | None, int]:
            if self.order is None:
                return {value: index for index, value in enumerate(state["order"])}
            spellings = (to_option_keys(value, column) for value in self.order)
            return {spelling: index for index, group in enumerate(spellings) for spelling in group}

        code_by_value = scope.prepared(f"{name}:{column.dtype}", build_codes)
        codes = np.array(
            [code_by_value.get(value, np.nan) for value in self._get_distinct_values(scope)], np.float64
        )
        return pd.DataFrame({name: codes[get_paths(scope, [self.of]).leaves]}, copy=False)

    def _get_distinct_values(self, scope: Scope) -> list[str | None]:
        return get_paths(scope, [self.of]).taxonomy.levels[0].values


def _to_key_texts(order: list[Value]) -> list[str]:
    """Convert the values to key text individually, so that each is formatted by its own type."""
    return [to_key_text(pd.Series([value])).iloc[0] for value in order]
