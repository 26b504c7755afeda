"""The `path` kind: the levels of a hierarchy as one category."""

from typing import Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.kinds.hash import Hash
from featureproof.transforms.kinds.one_hot import OneHot

ENCODER_BY_OPTION = {"buckets": "hash", "seed": "hash", "top": "one_hot"}


class Path(Kind):
    """The levels joined into one token, such as `food/fruit/apple`, then hashed or one-hot encoded.

    One name under two parents gives two tokens. Siblings' encodings are unrelated.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": ["row.department", "row.category", "row.product"]}

    kind: Literal["path"] = "path"
    of: OneOrMore[str]
    """The levels, from the top down."""
    then: Literal["hash", "one_hot", "token"] = "hash"
    """The token's encoding. `token` leaves it as a category, for a model or another feature to read."""
    buckets: int | None = Field(None, ge=2, le=2**30)
    """As in `hash`."""
    seed: int | None = Field(None, ge=0, lt=2**32)
    """As in `hash`."""
    top: int | None = Field(None, ge=1, le=10_000)
    """As in `one_hot`."""

    @model_validator(mode="after")
    def _validate_encoder_options(self) -> Self:
        for option in self._encoder_options:
            if ENCODER_BY_OPTION[option] != self.then:
                raise ValueError(
                    f"has `{option}`, which needs `then: {ENCODER_BY_OPTION[option]}`. Set that, or remove it"
                )
        return self

    @property
    def is_fitted(self) -> bool:
        return self.then != "token"

    def outputs(self, name: str) -> list[str] | None:
        return self._encoder.outputs(name) if self.is_fitted else [name]

    def fit(self, scope: Scope, label: Floats) -> State:
        return self._encoder.fit(scope, label)

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        if self.is_fitted:
            return self._encoder.compute(name, scope, state)
        paths = get_paths(scope, self.of)
        return paths.broadcast_leaf_text(paths.tokens).to_frame(name)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        return self._encoder.notes(graph, state) if self.is_fitted else []

    @property
    def _encoder_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(ENCODER_BY_OPTION), exclude_none=True)

    @property
    def _encoder(self) -> Kind:
        if self.then == "hash":
            return Hash(of=self.of, **self._encoder_options)
        return OneHot(of=self.of, top=self.top, max_width=self.top) if self.top else OneHot(of=self.of)
