"""Dimensionality reduction by truncated SVD."""

import numpy as np

from featureproof.transforms.core.columns import Floats

MAX_DIMENSIONS = 100
MAX_DENSE_SOLVER_SIZE = 1_000
RANK_TOLERANCE = 1e-10


def compute_principal_components(gram: Floats, count: int) -> tuple[Floats, float]:
    """Return the first `count` right singular vectors of `X`, and their share of its squared norm.

    `gram` is `X.T @ X`. Columns beyond the rank of `X` are zero. Each column's largest entry is positive,
    which fixes its sign.
    """
    directions = np.zeros((len(gram), count))
    if not gram.any():
        return directions, 0.0
    if len(gram) <= MAX_DENSE_SOLVER_SIZE:
        eigenvalues, vectors = np.linalg.eigh(gram)
    else:
        from scipy.sparse.linalg import eigsh

        eigenvalues, vectors = eigsh(gram, count, v0=np.random.default_rng(0).normal(size=len(gram)))
    top_indices = np.argsort(-eigenvalues, kind="stable")[:count]
    top_indices = top_indices[eigenvalues[top_indices] > RANK_TOLERANCE * eigenvalues.max()]
    vectors = vectors[:, top_indices]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(top_indices))])
    directions[:, : len(top_indices)] = vectors * signs
    return directions, float(eigenvalues[top_indices].sum() / np.trace(gram))
