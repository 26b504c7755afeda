"""Fold assignment for training rows. It reads no label, so no label can change its own row's fold."""

import numpy as np

from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.encoding.taxonomy import get_paths
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.scope import Scope


def assign_folds(size: int, folds: int, seed: int) -> Indices:
    """Return a fold for each of `size` items, as scikit-learn's shuffled `KFold` does with `seed`."""
    sizes = size // folds + (np.arange(folds) < size % folds)
    assignments = np.empty(size, np.int8)
    assignments[np.random.RandomState(seed).permutation(size)] = np.repeat(
        np.arange(folds, dtype=np.int8), sizes
    )
    return assignments


def get_row_folds(scope: Scope, folds: int, seed: int, by_entity: bool) -> Indices:
    """Return each row's fold. With `by_entity`, all rows of an entity share one fold."""
    if not by_entity:
        return assign_folds(len(scope), folds, seed)
    entities = get_paths(scope, get_entity_references(scope.graph))
    ranks = entities.taxonomy.rank_nodes()[-1]
    return assign_folds(len(ranks), folds, seed)[ranks][entities.leaves]


def get_entity_references(graph: FeatureGraph) -> list[str]:
    return [f"row.{name}" for name in graph.entity]


def identifies_entity(graph: FeatureGraph, references: list[str]) -> bool:
    """Return whether `references` include every entity column."""
    return set(get_entity_references(graph)) <= set(references)


def get_entity_edges(graph: FeatureGraph, references: list[str]) -> list[Edge]:
    """Return the edges that entity folds read. Raises if `references` identify the entity itself."""
    if identifies_entity(graph, references):
        raise FeatureproofError(
            "encodes the entity itself, so with `by_entity: true` every training row would look unseen. "
            "Remove `by_entity`, or use `target_encode` with its default method."
        )
    return [Edge("row", column=name, is_join_key=True) for name in graph.entity]
