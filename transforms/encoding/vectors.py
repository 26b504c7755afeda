"""Storage and lookup of the embedding vectors of a taxonomy's nodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.encoding.hashing import generate_token_noise
from featureproof.transforms.encoding.taxonomy import Taxonomy, TaxonomyPaths
from featureproof.transforms.engine.scope import State


@dataclass(frozen=True, eq=False)
class NodeVectors:
    """A matrix per taxonomy level, with a row per node."""

    taxonomy: Taxonomy
    levels: list[Floats]

    @classmethod
    def from_state(cls, state: State) -> Self:
        levels = [np.array(level, np.float64).reshape(-1, state["size"]) for level in state["vectors"]]
        return cls(Taxonomy.from_dict(state["taxonomy"]), levels)

    def to_state(self) -> State:
        """Return JSON data, rounded to six decimals: finer than the fit's accuracy, at half the size."""
        vectors = [level.round(6).ravel().tolist() for level in self.levels]
        return {"taxonomy": self.taxonomy.to_dict(), "size": self.levels[0].shape[1], "vectors": vectors}

    def lookup_vectors(self, paths: TaxonomyPaths, jitter: float = 0, seed: int = 0) -> Floats:
        """Return each row's vector. An unseen node gets its parent's (or zeros) plus `jitter` * noise."""
        row_taxonomy = paths.taxonomy
        vectors = np.zeros((1, self.levels[0].shape[1]))
        for depth, matches in enumerate(self.taxonomy.match_nodes(row_taxonomy)):
            vectors, is_unseen = vectors[row_taxonomy.levels[depth].parents], matches < 0
            vectors[~is_unseen] = self.levels[depth][matches[~is_unseen]]
            if jitter and is_unseen.any():
                tokens = [row_taxonomy.tokens[depth][node] for node in np.flatnonzero(is_unseen).tolist()]
                vectors[is_unseen] += jitter * generate_token_noise(tokens, vectors.shape[1], seed)
        return vectors.take(paths.leaves, axis=0)


def get_vector_column_names(name: str, size: int) -> list[str]:
    return [f"{name}_{component}" for component in range(1, size + 1)]


def to_vector_frame(name: str, vectors: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(vectors, columns=get_vector_column_names(name, vectors.shape[1]), copy=False)
