"""node2vec over a taxonomy: biased random walks, read by a skip-gram model with negative sampling.

Grover and Leskovec, "node2vec: scalable feature learning for networks", KDD 2016.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.kernels.compilation import compile_cached
from featureproof.transforms.core.keys import Codes
from featureproof.transforms.encoding.taxonomy import Taxonomy

Float32s = NDArray[np.float32]
Int32s = NDArray[np.int32]

WINDOW = 3
NEGATIVES = 3
LEARNING_RATE = 0.05
MIN_WALKS = 5_000
"""A small taxonomy gets more walks than requested: its vectors need about this many to converge."""
WALKS_PER_BATCH = 50_000
MAX_LOGIT, STEPS_PER_LOGIT = 8, 64
LOGISTIC = 1 / (1 + np.exp(-np.linspace(-MAX_LOGIT, MAX_LOGIT, 2 * MAX_LOGIT * STEPS_PER_LOGIT + 1)))
"""The logistic function, tabulated over `[-MAX_LOGIT, MAX_LOGIT]` in steps of `1 / STEPS_PER_LOGIT`."""


@dataclass(frozen=True)
class Tree:
    """A taxonomy under one root, node 0. The neighbours of `n` are `neighbours[starts[n]:starts[n + 1]]`."""

    starts: Codes
    neighbours: Codes
    node_ids: list[Codes]
    """Per taxonomy level, its nodes' ids in this tree. They depend on the paths, not on the row order."""

    @classmethod
    def from_taxonomy(cls, taxonomy: Taxonomy) -> Self:
        node_ids, parents, size = [np.zeros(1, np.int64)], [], 1
        for level, ranks in zip(taxonomy.levels, taxonomy.rank_nodes(), strict=True):
            parents.append(node_ids[-1][level.parents])
            node_ids.append(size + ranks)
            size += len(level)
        ends = np.concatenate([*node_ids[1:], *parents]), np.concatenate([*parents, *node_ids[1:]])
        starts = np.append(0, np.cumsum(np.bincount(ends[0], minlength=size)))
        return cls(starts, ends[1][np.lexsort(ends[::-1])], node_ids[1:])

    def sample_walks(
        self, origins: Codes, length: int, p: float, q: float, random: np.random.Generator
    ) -> Int32s:
        """Return a walk from each origin. A tree has no triangles, so each onward step weighs `1 / q`."""
        return _generate_walks(
            self.starts, self.neighbours, origins, random.random((len(origins), length)), q / p
        )


def train_node_vectors(
    taxonomy: Taxonomy, size: int, walks: int, length: int, p: float, q: float, seed: int
) -> list[Floats]:
    """Return a vector per node for each level. They depend only on the set of paths and the options."""
    tree, random = Tree.from_taxonomy(taxonomy), np.random.default_rng(seed)
    node_count = len(tree.starts) - 1
    if node_count == 1:
        return [np.zeros((0, size)) for _ in tree.node_ids]
    vectors = (random.random((node_count, size), np.float32) - 0.5) / size
    contexts = np.zeros_like(vectors)
    origins = np.concatenate(
        [random.permutation(node_count) for _ in range(max(walks, MIN_WALKS // node_count))]
    )
    rates = np.linspace(LEARNING_RATE, LEARNING_RATE / 100, len(origins), dtype=np.float32)
    for first in range(0, len(origins), WALKS_PER_BATCH):
        batch = slice(first, first + WALKS_PER_BATCH)
        paths = tree.sample_walks(origins[batch], length, p, q, random)
        negatives = random.choice(paths.ravel(), (*paths.shape, NEGATIVES))
        _train_skip_gram(paths, negatives, rates[batch], vectors, contexts)
    # Centred, so that the zeros of a new top-level value lie among the others.
    centred = vectors - vectors[tree.node_ids[-1]].mean(axis=0, dtype=np.float64)
    return [centred[node_ids] for node_ids in tree.node_ids]


@compile_cached()
def _generate_walks(
    starts: Codes, neighbours: Codes, origins: Codes, draws: Floats, return_weight: float
) -> Int32s:
    """Return a walk per origin from uniform `draws`. A step back weighs `return_weight`, others 1."""
    paths = np.empty(draws.shape, np.int32)
    for walk, origin in enumerate(origins):
        paths[walk, 0] = origin
        for step in range(1, draws.shape[1]):
            current = paths[walk, step - 1]
            first, onward_count = starts[current], starts[current + 1] - starts[current] - 1
            if step == 1:
                paths[walk, step] = neighbours[first + int(draws[walk, step] * (onward_count + 1))]
                continue
            previous, draw = paths[walk, step - 2], draws[walk, step] * (onward_count + return_weight)
            if draw >= onward_count:
                paths[walk, step] = previous
            else:
                # The last neighbour stands in for the previous node, which this draw must not give.
                neighbour = neighbours[first + int(draw)]
                paths[walk, step] = neighbours[first + onward_count] if neighbour == previous else neighbour
    return paths


@compile_cached(error_model="numpy")
def _train_skip_gram(
    paths: Int32s, negatives: Int32s, rates: Float32s, vectors: Float32s, contexts: Float32s
) -> None:
    """Run SGD in place on the skip-gram objective with negative sampling (Mikolov et al., 2013).

    As in word2vec, all of a node's gradients are computed before any is applied, which removes the data
    dependency between them.
    """
    length, size = paths.shape[1], vectors.shape[1]
    targets, steps = np.empty(2 * WINDOW + NEGATIVES, np.uint32), np.empty(2 * WINDOW + NEGATIVES, np.float32)
    vector = np.empty(size, np.float32)
    for walk, rate in enumerate(rates):
        for position in range(length):
            node, context_count = np.uint32(paths[walk, position]), 0
            for context_position in range(max(position - WINDOW, 0), min(position + WINDOW + 1, length)):
                if context_position != position:
                    targets[context_count] = paths[walk, context_position]
                    context_count += 1
            for index in range(NEGATIVES):
                targets[context_count + index] = negatives[walk, position, index]
            for component in range(size):
                vector[component] = vectors[node, component]
            for index in range(context_count + NEGATIVES):
                dot_product = np.float32(0)
                for component in range(size):
                    dot_product += vector[component] * contexts[targets[index], component]
                logit = min(max(float(dot_product), -MAX_LOGIT), MAX_LOGIT)
                probability = LOGISTIC[np.uint32((logit + MAX_LOGIT) * STEPS_PER_LOGIT + 0.5)]
                # One set of negatives serves the whole window, and has the same total weight.
                steps[index] = rate * (
                    1 - probability if index < context_count else -probability * context_count / NEGATIVES
                )
            for index in range(context_count + NEGATIVES):
                target, step = targets[index], steps[index]
                for component in range(size):
                    vectors[node, component] += step * contexts[target, component]
                    contexts[target, component] += step * vector[component]
