"""The `embed` kind: supervised embeddings of categories."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.core.threads import map_parallel
from featureproof.transforms.encoding.factorization import FactorizationMachine
from featureproof.transforms.encoding.folds import (
    get_entity_edges,
    get_entity_references,
    get_row_folds,
    identifies_entity,
)
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.encoding.vectors import NodeVectors, get_vector_column_names, to_vector_frame
from featureproof.transforms.engine.graph import LABEL, Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State

MIN_INTERACTION_FACTOR = 0.001


class Embed(Kind):
    """A low-dimensional vector per value, from a factorization machine. Null is a separate category.

    `<name>_1` is the value's effect on the label, in standard deviations. The other columns are its
    interaction factors with `against`, so values that behave alike across contexts have close vectors.
    Training rows are encoded out of fold. An unseen node gets its parent's vector, and an unseen top-level
    value zeros.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": ["row.category", "row.product"], "against": "customers.city"}

    kind: Literal["embed"] = "embed"
    of: OneOrMore[str]
    """A column, such as the output of `hash`, or a hierarchy from the top down."""
    against: OneOrMore[str] | None = None
    """The categories that the value interacts with; by default the entity's columns, less those in `of`."""
    size: int = Field(4, ge=1, le=32)
    """The number of output columns."""
    smoothing: float = Field(10.0, gt=0, allow_inf_nan=False)
    """The ridge penalty toward the parent's vector. A value with about this many labels is shrunk by half."""
    folds: int = Field(5, ge=2, le=20)
    """The number of folds."""
    by_entity: bool | None = None
    """Keeps each entity's rows in one fold. By default it does, unless `of` is the entity itself."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed of the folds and the initial vectors."""

    @property
    def references(self) -> list[str]:
        return [*self.of, *(self.against or [])]

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        edges = [
            edge
            for reference in [*self.of, *self._get_context_references(graph)]
            for edge in graph.get_reference_edges(reference)
        ]
        return [
            *edges,
            *(get_entity_edges(graph, self.of) if self._should_fold_by_entity(graph) else []),
            LABEL,
        ]

    def outputs(self, name: str) -> list[str]:
        return get_vector_column_names(name, self.size)

    def fit(self, scope: Scope, label: Floats) -> State:
        vectors = self._build_machine(scope).fit_vectors(label, np.ones(len(scope), bool))
        has_interaction = bool((np.abs(vectors[-1][:, 1:]) > MIN_INTERACTION_FACTOR).any())
        return {
            **NodeVectors(get_paths(scope, self.of).taxonomy, vectors).to_state(),
            "interacts": has_interaction,
        }

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        vectors = scope.prepared(name, lambda: NodeVectors.from_state(state))
        return to_vector_frame(name, vectors.lookup_vectors(get_paths(scope, self.of)))

    def compute_for_training(self, name: str, scope: Scope, state: State, label: Floats) -> pd.DataFrame:
        machine, leaves = self._build_machine(scope), get_paths(scope, self.of).leaves
        folds = get_row_folds(scope, self.folds, self.seed, self._should_fold_by_entity(scope.graph))
        vectors = np.empty((len(scope), self.size))

        def encode_fold(fold: int) -> None:
            in_fold = folds == fold
            vectors[in_fold] = machine.fit_vectors(label, ~in_fold)[-1].round(6).take(leaves[in_fold], axis=0)

        map_parallel(encode_fold, range(self.folds))
        return to_vector_frame(name, vectors)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        notes = []
        if self.size > 1 and state.get("interacts") is False:
            notes.append(
                "Only the first column is informative: no interaction was found. "
                "Name other categories in `against`, lower `smoothing`, or use `target_encode`."
            )
        if identifies_entity(graph, self.of):
            notes.append(
                "A training row's vector is learned from its entity's other rows, later ones included. "
                "Where their labels overlap, `target_encode` is the safer choice."
            )
        return notes

    def _get_context_references(self, graph: FeatureGraph) -> list[str]:
        return self.against or [
            reference for reference in get_entity_references(graph) if reference not in self.of
        ]

    def _should_fold_by_entity(self, graph: FeatureGraph) -> bool:
        return not identifies_entity(graph, self.of) if self.by_entity is None else self.by_entity

    def _build_machine(self, scope: Scope) -> FactorizationMachine:
        contexts = [get_paths(scope, [reference]) for reference in self._get_context_references(scope.graph)]
        return FactorizationMachine(get_paths(scope, self.of), contexts, self.size, self.smoothing, self.seed)
