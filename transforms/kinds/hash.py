"""The `hash` kind: feature hashing."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.keys import Codes
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.collisions import find_collision_free_bucket_count, find_collisions
from featureproof.transforms.encoding.hashing import hash_tokens
from featureproof.transforms.encoding.indicators import build_indicator_columns
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.models.learners.matrix_encoding import MAX_VOCABULARY_SIZE

MAX_COLUMNS = 4096
MAX_COLLISIONS_SHOWN = 3


class Hash(Kind):
    """A value's bucket: the MurmurHash3 of its text, modulo `buckets`. Null is a separate category.

    It stores no vocabulary, so it suits unbounded cardinality. Fitting only detects collisions.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": ["customers.city", "row.product"], "buckets": 256}

    kind: Literal["hash"] = "hash"
    of: OneOrMore[str]
    """A column, or several to cross."""
    buckets: int = Field(1024, ge=2, le=2**30)
    """The number of buckets."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The hash seed. It determines which values collide."""
    second_hash: bool = False
    """Gives each value a second bucket, from the next seed. Two values seldom share both."""
    output: Literal["category", "columns"] = "category"
    """`category` is the bucket as a category, `<name>` (and `<name>_2`), for a model, `target_encode` or
    `embed` to read. `columns` is a count per bucket, from `<name>_0` up."""
    watch: int = Field(100, ge=2, le=1000)
    """Collisions are reported among this many of the most frequent values."""

    @model_validator(mode="after")
    def _validate_width(self) -> Self:
        if self.output == "columns" and self.buckets > MAX_COLUMNS:
            raise ValueError(
                f"would make {self.buckets:,} columns, over the limit of {MAX_COLUMNS:,}. "
                "Lower `buckets`, or remove `output: columns`"
            )
        return self

    def outputs(self, name: str) -> list[str]:
        if self.output == "columns":
            return [f"{name}_{bucket}" for bucket in range(self.buckets)]
        return [name, f"{name}_2"] if self.second_hash else [name]

    def fit(self, scope: Scope, label: Floats) -> State:
        paths = get_paths(scope, self.of)
        frequent_tokens = [paths.tokens[leaf] for leaf in paths.get_most_frequent(self.watch)]
        hashes = self._compute_hashes(frequent_tokens)
        return {
            "values": len(paths.tokens),
            "watched": len(frequent_tokens),
            "collisions": [
                [frequent_tokens[index] for index in group] for group in find_collisions(hashes, self.buckets)
            ],
            "enough_buckets": find_collision_free_bucket_count(hashes, self.buckets),
        }

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        paths, names = get_paths(scope, self.of), self.outputs(name)
        buckets = self._compute_hashes(paths.tokens) % self.buckets
        if self.output == "columns":
            return build_indicator_columns(names, [codes[paths.leaves] for codes in buckets])
        texts = (paths.broadcast_leaf_text(list(map(str, codes))) for codes in buckets.tolist())
        return pd.DataFrame(dict(zip(names, texts, strict=True)), copy=False)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        notes = [_describe_collisions(state)] if state.get("collisions") else []
        if min(self.buckets, state.get("values", 0)) > MAX_VOCABULARY_SIZE:
            notes.append(
                f"A model distinguishes only the {MAX_VOCABULARY_SIZE:,} most frequent values of a category. "
                "Lower `buckets`, or pass this feature through `target_encode` or `embed`."
            )
        return notes

    def _compute_hashes(self, tokens: list[str]) -> Codes:
        return np.array([hash_tokens(tokens, self.seed + step) for step in range(1 + self.second_hash)])


def _describe_collisions(state: State) -> str:
    groups, bucket_count = state["collisions"], state["enough_buckets"]
    examples = "; ".join(f'"{group[0]}" with "{group[1]}"' for group in groups[:MAX_COLLISIONS_SHOWN])
    hint = (
        f"`buckets: {bucket_count}` avoids these collisions." if bucket_count else "Set `second_hash: true`."
    )
    return (
        f"{sum(map(len, groups))} of the {state['watched']} most frequent values share a bucket, "
        f"such as {examples}. {hint}"
    )
