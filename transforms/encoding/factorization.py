"""A factorization machine between a category and its contexts, fitted by alternating least squares.

    standardised label = effect(value) + sum of effect(context) + <factors(value), sum of factors(context)>

Rendle et al., "Fast context-aware recommendations with factorization machines", SIGIR 2011. A node's effect
and factors are its parent's plus a penalised step, so it diverges from its parent as it gains labels.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats, Mask, find_representative_rows
from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.core.kernels.compilation import compile_cached
from featureproof.transforms.core.keys import Codes
from featureproof.transforms.encoding.hashing import generate_token_noise
from featureproof.transforms.encoding.taxonomy import TaxonomyPaths

ITERATION_COUNT = 20


class FactorizationMachine:
    """The values and contexts of a set of rows, which can be fitted on any subset of those rows.

    Rows with the same value and contexts are pooled in a cell.
    """

    def __init__(
        self, paths: TaxonomyPaths, contexts: Sequence[TaxonomyPaths], size: int, penalty: float, seed: int
    ) -> None:
        self._levels, self._size, self._penalty = paths.taxonomy.levels, size, float(penalty)
        self._initial_factors = [
            generate_token_noise(tokens, size - 1, seed).T for tokens in paths.taxonomy.tokens
        ]
        self._initial_context_factors = [np.zeros((size - 1, len(field.counts))) for field in contexts]
        leaves = [field.leaves for field in [paths, *contexts]]
        self._cell_of_row, rows = _factorize_combinations(leaves, len(paths.leaves))
        self._values = _Fields([nodes[rows] for nodes in paths.nodes], len(rows))
        self._contexts = _Fields([field.leaves[rows] for field in contexts], len(rows))

    def fit_vectors(self, label: Floats, rows: Mask) -> list[Floats]:
        """Return each node's effect and factors, per level, fitted on the finite labels in mask `rows`."""
        rows = rows & np.isfinite(label)
        label, cells = label[rows], self._cell_of_row[rows]
        has_variance = len(label) > 0 and not is_constant(label)
        standardized = (label - label.mean()) / label.std() if has_variance else np.zeros(len(label))
        counts = np.bincount(cells)
        nonempty_cells = np.flatnonzero(counts)
        counts, residual = (
            counts[nonempty_cells].astype(float),
            np.bincount(cells, standardized)[nonempty_cells].astype(float),
        )
        values = _SideWeights(self._values, nonempty_cells, self._initial_factors, self._size)
        contexts = _SideWeights(self._contexts, nonempty_cells, self._initial_context_factors, self._size)

        def update_side(side: _SideWeights, component: int, other: _SideWeights) -> None:
            partner = other.sums[component] if component else np.ones(other.size)
            slope, curvature = _compute_gradient(
                side.cells, side.size, other.cells, partner, counts, residual
            )
            change = side.update_component(component, slope, curvature, self._penalty)
            _update_residual(side.cells, change, other.cells, partner, counts, residual)

        for _ in range(ITERATION_COUNT):
            update_side(values, 0, contexts)
            update_side(contexts, 0, values)
            for component in range(1, self._size):
                update_side(contexts, component, values)
                update_side(values, component, contexts)
        return self._align_factors(self._accumulate_levels(values.weights))

    def _accumulate_levels(self, steps: list[Floats]) -> list[Floats]:
        """Return each node's vector, per level: its parent's vector plus its own step."""
        vectors = [np.zeros((1, len(steps[0])))]
        for level, step in zip(self._levels, steps, strict=True):
            vectors.append(vectors[-1][level.parents] + step.T)
        return vectors[1:]

    def _align_factors(self, vectors: list[Floats]) -> list[Floats]:
        """Rotate the factors toward their initial values (orthogonal Procrustes).

        Factors are defined only up to a rotation, and must be comparable across folds. Aligning the folds
        with one another would leak labels between them; the initial values depend on no label.
        """
        start = self._accumulate_levels(self._initial_factors)[-1]
        left, _, right = np.linalg.svd(np.einsum("ni,nj->ij", vectors[-1][:, 1:], start))
        for level in vectors:
            level[:, 1:] = np.einsum("ni,ij->nj", level[:, 1:], left @ right)
        return vectors


class _Fields:
    """The fields on one side of the product: each cell's combination of them, and its code in each field."""

    def __init__(self, fields: list[Codes], cells: int) -> None:
        self.combination, representative_rows = _factorize_combinations(fields, cells)
        self.size = len(representative_rows)
        self.codes = [codes[representative_rows] for codes in fields]


class _SideWeights:
    """One side's weights in one fit. Row 0 of a field's weights holds effects, and the rest factors."""

    def __init__(
        self, fields: _Fields, nonempty_cells: Codes, factors: list[Floats], component_count: int
    ) -> None:
        self._codes, self.size = fields.codes, fields.size
        self.cells = fields.combination[nonempty_cells].astype(np.uint32)
        self.weights = [np.ascontiguousarray(np.pad(start, ((1, 0), (0, 0)))) for start in factors]
        self.sums = np.zeros((component_count, self.size))
        """Each combination's weights, added up over the fields."""
        for codes, weights in zip(self._codes, self.weights, strict=True):
            self.sums += weights[:, codes]

    def update_component(self, component: int, slope: Floats, curvature: Floats, penalty: float) -> Floats:
        """Update one component of each field in turn; return the change in each combination's sum."""
        change = np.zeros(len(slope))
        for codes, weights in zip(self._codes, self.weights, strict=True):
            _update_weights(codes, weights[component], slope, curvature, penalty, change)
        self.sums[component] += change
        return change


def _factorize_combinations(fields: list[Codes], rows: int) -> tuple[Codes, Codes]:
    """Return a sorted code for each row's combination of `fields`, and one row index for each code."""
    combined_codes = np.zeros(rows, np.int64)
    for codes in fields:
        combined_codes = pd.factorize(combined_codes * (codes.max(initial=0) + 1) + codes, sort=True)[0]
    return combined_codes, find_representative_rows(combined_codes)


@compile_cached()
def _compute_gradient(
    side_codes: Codes, size: int, partner_codes: Codes, partner: Floats, counts: Floats, residual: Floats
) -> tuple[Floats, Floats]:
    """Return the slope and curvature of the squared error with respect to each combination's sum."""
    slope, curvature = np.zeros(size), np.zeros(size)
    for cell in range(len(residual)):
        factor = partner[partner_codes[cell]]
        slope[side_codes[cell]] += factor * residual[cell]
        curvature[side_codes[cell]] += factor * factor * counts[cell]
    return slope, curvature


@compile_cached(error_model="numpy")
def _update_weights(
    codes: Codes, weights: Floats, slope: Floats, curvature: Floats, penalty: float, change: Floats
) -> None:
    """Set each weight to its ridge solution given the rest, updating `slope` and `change` in place."""
    steps, denominators = -penalty * weights, np.full(len(weights), penalty)
    for index, code in enumerate(codes):
        steps[code] += slope[index]
        denominators[code] += curvature[index]
    steps /= denominators
    weights += steps
    for index, code in enumerate(codes):
        change[index] += steps[code]
        slope[index] -= steps[code] * curvature[index]


@compile_cached()
def _update_residual(
    side_codes: Codes, change: Floats, partner_codes: Codes, partner: Floats, counts: Floats, residual: Floats
) -> None:
    for cell in range(len(residual)):
        residual[cell] -= change[side_codes[cell]] * partner[partner_codes[cell]] * counts[cell]
