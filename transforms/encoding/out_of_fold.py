"""Target encoding from a fixed set of labels: all the training rows, or the other folds."""

from collections.abc import Sequence

import numpy as np

from featureproof.transforms.core.columns import Floats, Indices, Mask
from featureproof.transforms.encoding.shrinkage import LabelStatistics, Smoothing, shrink_mean
from featureproof.transforms.encoding.taxonomy import TaxonomyPaths


def compute_node_rates(
    paths: TaxonomyPaths, label: Floats, smoothings: Sequence[Smoothing]
) -> tuple[float, list[Floats]]:
    """Return the mean label and, per level, each node's encoding. Non-finite labels are ignored."""
    cells = _FoldStatistics(paths, label, np.zeros(len(label), np.int8), smoothings)
    prior, *levels = cells.compute_rates(np.ones(1, bool))
    return float(prior[0]), levels


def encode_out_of_fold(
    paths: TaxonomyPaths, label: Floats, smoothings: Sequence[Smoothing], folds: Indices
) -> list[Floats]:
    """Return, per level, each row's encoding from the labels of the other folds."""
    cells = _FoldStatistics(paths, label, folds, smoothings)
    fold_rates = [
        cells.compute_rates(np.arange(cells.fold_count) != fold)[1:] for fold in range(cells.fold_count)
    ]
    return [
        np.stack(rates, axis=1).ravel()[cell_indices]
        for rates, cell_indices in zip(zip(*fold_rates, strict=True), cells.cell_indices, strict=True)
    ]


class _FoldStatistics:
    """Label statistics per node and fold.

    Folds are summed, never subtracted from a total, so that not even rounding error leaks a row's label into
    its own encoding.
    """

    def __init__(
        self, paths: TaxonomyPaths, label: Floats, folds: Indices, smoothings: Sequence[Smoothing]
    ) -> None:
        self.fold_count = int(folds.max(initial=0)) + 1
        self.cell_indices = [nodes * self.fold_count + folds for nodes in paths.nodes]
        self._levels, self._smoothings = paths.taxonomy.levels, smoothings
        sizes, with_spread = [1, *map(len, self._levels)], "auto" in smoothings
        self._statistics = [
            _compute_cell_statistics(cell_indices, label, (size, self.fold_count), with_spread)
            for cell_indices, size in zip([folds, *self.cell_indices], sizes, strict=True)
        ]

    def compute_rates(self, folds: Mask) -> list[Floats]:
        """Return the mean label of the folds in mask `folds`, followed by each level's encodings."""
        overall, *level_statistics = (_merge_folds(statistics, folds) for statistics in self._statistics)
        rates = [overall.mean]
        for statistics, level, smoothing in zip(
            level_statistics, self._levels, self._smoothings, strict=True
        ):
            rates.append(shrink_mean(statistics, rates[-1][level.parents], smoothing, overall))
        return rates


def _compute_cell_statistics(
    cell_indices: Indices, label: Floats, shape: tuple[int, int], with_spread: bool
) -> LabelStatistics:
    def sum_by_cell(weights: Floats | None) -> Floats:
        return np.bincount(cell_indices, weights, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    if not (is_finite := np.isfinite(label)).all():
        cell_indices, label = cell_indices[is_finite], label[is_finite]
    statistics = LabelStatistics(sum_by_cell(None), sum_by_cell(label), None)
    if not with_spread:
        return statistics
    return LabelStatistics(
        statistics.count, statistics.total, sum_by_cell((label - statistics.mean.ravel()[cell_indices]) ** 2)
    )


def _merge_folds(cells: LabelStatistics, folds: Mask) -> LabelStatistics:
    """Return each node's statistics over the masked folds, as in Chan, Golub and LeVeque (1979)."""
    fold_weights = folds.astype(np.float64)
    merged = LabelStatistics(
        np.einsum("nf,f", cells.count, fold_weights), np.einsum("nf,f", cells.total, fold_weights), None
    )
    if cells.spread is None:
        return merged
    between_folds = np.nan_to_num(cells.count * (cells.mean - merged.mean[:, None]) ** 2)
    return LabelStatistics(
        merged.count, merged.total, np.einsum("nf,f", cells.spread + between_folds, fold_weights)
    )
