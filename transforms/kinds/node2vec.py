"""The `node2vec` kind: unsupervised embeddings of a taxonomy's nodes."""

from typing import Any, ClassVar, Literal

import pandas as pd
from pydantic import Field

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.encoding.vectors import NodeVectors, get_vector_column_names, to_vector_frame
from featureproof.transforms.encoding.walks import train_node_vectors
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State

MAX_STEPS = 200_000_000


class Node2Vec(Kind):
    """A vector per path, `<name>_1` onwards, learned from random walks, so that siblings are close.

    It reads no label. The vectors change only when the set of paths in the training rows changes. An unseen
    node gets its parent's vector, and an unseen top-level value zeros.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": ["row.department", "row.category", "row.product"], "size": 4}

    kind: Literal["node2vec"] = "node2vec"
    of: OneOrMore[str]
    """Two or more levels, from the top down."""
    size: int = Field(8, ge=1, le=64)
    """The number of output columns."""
    p: float = Field(1.0, ge=0.001, le=1000)
    """The return parameter. A step back has weight `1 / p`, so a low `p` keeps walks local."""
    q: float = Field(1.0, ge=0.001, le=1000)
    """The in-out parameter. A step onward has weight `1 / q`, so a low `q` favours distant nodes."""
    walks: int = Field(10, ge=1, le=1000)
    """The minimum number of walks that start from each node."""
    length: int = Field(10, ge=3, le=100)
    """The number of nodes in a walk."""
    jitter: float = Field(0.0, ge=0, allow_inf_nan=False)
    """The standard deviation of the noise added to an unseen node's vector. The node's path seeds the
    noise."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed of the walks and the jitter."""

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        if len(self.of) < 2:
            raise FeatureproofError(
                f"{self.of[0]} alone has no structure to walk. List its ancestors before it, "
                "such as `of: [row.department, row.product]`, or use `embed`."
            )
        return super().get_edges(graph)

    def outputs(self, name: str) -> list[str]:
        return get_vector_column_names(name, self.size)

    def fit(self, scope: Scope, label: Floats) -> State:
        taxonomy = get_paths(scope, self.of).taxonomy
        node_count = sum(map(len, taxonomy.levels))
        if (step_count := node_count * self.walks * self.length) > MAX_STEPS:
            raise FeatureproofError(
                f"walking {node_count:,} nodes would take {step_count:,} steps, "
                f"over the limit of {MAX_STEPS:,}. "
                f"Lower `walks` or `length`, or leave out {self.of[-1]}."
            )
        vectors = train_node_vectors(taxonomy, self.size, self.walks, self.length, self.p, self.q, self.seed)
        return NodeVectors(taxonomy, vectors).to_state()

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        vectors = scope.prepared(name, lambda: NodeVectors.from_state(state))
        return to_vector_frame(
            name, vectors.lookup_vectors(get_paths(scope, self.of), self.jitter, self.seed)
        )
