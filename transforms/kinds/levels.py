"""The `levels` kind: a separate encoding for each level of a hierarchy."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.hashing import generate_token_noise
from featureproof.transforms.encoding.taxonomy import get_level_names, get_paths
from featureproof.transforms.encoding.vectors import get_vector_column_names, to_vector_frame
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.kinds.embed import Embed
from featureproof.transforms.kinds.one_hot import OneHot
from featureproof.transforms.kinds.target_encode import TargetEncode

EncodeFunction = Callable[[Kind, str, State], pd.DataFrame]


class Levels(Kind):
    """Encodes each level of a hierarchy by its node count: one-hot for small levels, `below` for others.

    Without `pool`, a level's columns start with `<name>_<column>`. With it, they are `<name>_1` onwards.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": ["row.department", "row.category", "row.product"]}

    kind: Literal["levels"] = "levels"
    of: OneOrMore[str]
    """The levels, from the top down."""
    one_hot_up_to: int = Field(20, ge=0, le=1000)
    """A level with at most this many nodes is one-hot."""
    below: Literal["target_encode", "embed"] | None = None
    """The kind for larger levels. By default `target_encode`, or when pooling `embed`, whose scale does not
    depend on the label's."""
    pool: Literal["mean", "sum"] | None = None
    """Projects each level to `size` columns, in fixed random directions, and pools them."""
    size: int = Field(8, ge=1, le=32)
    """The dimension of each level's vectors, and of the pooled result."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed of the vectors and the projection."""

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        return self._build_high_cardinality_encoder(len(self.of) - 1).get_edges(graph)

    def outputs(self, name: str) -> list[str] | None:
        return get_vector_column_names(name, self.size) if self.pool else None

    def fit(self, scope: Scope, label: Floats) -> State:
        node_counts = [len(level) for level in get_paths(scope, self.of).taxonomy.levels]
        return {
            "nodes": node_counts,
            "levels": [encoder.fit(scope, label) for encoder in self._build_encoders(node_counts)],
        }

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        return self._encode_levels(
            name, state, lambda kind, name, level_state: kind.compute(name, scope, level_state)
        )

    def compute_for_training(self, name: str, scope: Scope, state: State, label: Floats) -> pd.DataFrame:
        return self._encode_levels(
            name,
            state,
            lambda kind, name, level_state: kind.compute_for_training(name, scope, level_state, label),
        )

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        if not state:
            return []
        choices = zip(self.of, state["nodes"], self._build_encoders(state["nodes"]), strict=True)
        return [f"Chose `{kind.kind}` for {level} (nodes: {nodes:,})." for level, nodes, kind in choices]

    def _build_encoders(self, node_counts: list[int]) -> list[Kind]:
        return [
            OneHot(of=self.of[: depth + 1], max_width=max(count, 1))
            if count <= self.one_hot_up_to
            else self._build_high_cardinality_encoder(depth)
            for depth, count in enumerate(node_counts)
        ]

    def _build_high_cardinality_encoder(self, depth: int) -> Kind:
        below = self.below or ("embed" if self.pool else "target_encode")
        if below == "target_encode":
            return TargetEncode(of=self.of)
        return Embed(of=self.of[: depth + 1], size=self.size, seed=self.seed)

    def _encode_levels(self, name: str, state: State, encode: EncodeFunction) -> pd.DataFrame:
        frames, rates = [], None
        levels = zip(
            get_level_names(name, self.of), self._build_encoders(state["nodes"]), state["levels"], strict=True
        )
        for depth, (level, encoder, level_state) in enumerate(levels):
            if isinstance(encoder, TargetEncode):
                # One encoder gives every level's rate.
                rates = encode(encoder, name, level_state) if rates is None else rates
                frames.append(rates.iloc[:, depth].to_frame(level))
            else:
                # The colon separates its `scope.prepared` key from that of a feature with the level's name.
                frame = encode(encoder, f":{level}", level_state)
                frames.append(frame.set_axis([column[1:] for column in frame], axis=1))
        return self._pool_levels(name, frames) if self.pool else pd.concat(frames, axis=1)

    def _pool_levels(self, name: str, frames: list[pd.DataFrame]) -> pd.DataFrame:
        pooled = np.zeros((self.size, len(frames[0])))
        for frame in frames:
            directions = generate_token_noise(
                [column.removeprefix(name) for column in frame], self.size, self.seed
            )
            for (_, column), direction in zip(frame.items(), directions / self.size**0.5, strict=True):
                values = np.asarray(column)
                for component, weight in zip(pooled, direction, strict=True):
                    component += weight * values
        return to_vector_frame(name, pooled.T / (len(frames) if self.pool == "mean" else 1))
