"""Target encoding from the labels that had settled before each row's `as_of`."""

from collections.abc import Sequence

import numpy as np

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.kernels.compilation import Int64s, compile_cached
from featureproof.transforms.core.kernels.grouping import group_by_time
from featureproof.transforms.core.keys import Codes
from featureproof.transforms.core.threads import map_parallel, split_into_chunks
from featureproof.transforms.core.timestamps import NULL_TIMESTAMP, Timestamps
from featureproof.transforms.encoding.shrinkage import LabelStatistics, Smoothing, shrink_mean
from featureproof.transforms.encoding.taxonomy import TaxonomyPaths
from featureproof.transforms.temporal.event_index import find_indices_before


class SettledLabels:
    """Each node's labels sorted by settlement time, so that a binary search gives any `as_of`'s mean."""

    def __init__(self, paths: TaxonomyPaths, label: Floats, settled: Timestamps) -> None:
        is_usable = np.isfinite(label) & (settled != NULL_TIMESTAMP)
        self._taxonomy, label = paths.taxonomy, np.asarray(label, np.float64)
        self._overall = _CumulativeStatistics(np.where(is_usable, 0, -1), 1, label, settled)
        self._levels = [
            _CumulativeStatistics(np.where(is_usable, nodes, -1), len(level), label, settled)
            for nodes, level in zip(paths.nodes, paths.taxonomy.levels, strict=True)
        ]

    def encode(
        self, paths: TaxonomyPaths, as_of: Timestamps, smoothings: Sequence[Smoothing]
    ) -> list[Floats]:
        """Return, per level, each row's encoding; NaN if no label settled before its `as_of`."""
        level_nodes, encoded = self._taxonomy.find_nodes(paths), [np.empty(len(as_of)) for _ in self._levels]

        def encode_chunk(rows: slice) -> None:
            overall = self._overall.get_statistics_before(np.zeros(len(as_of[rows]), np.int64), as_of[rows])
            rates = overall.mean
            for history, nodes, smoothing, level in zip(
                self._levels, level_nodes, smoothings, encoded, strict=True
            ):
                rates = level[rows] = shrink_mean(
                    history.get_statistics_before(nodes[rows], as_of[rows]), rates, smoothing, overall
                )

        map_parallel(encode_chunk, split_into_chunks(len(as_of)))
        return encoded


class _CumulativeStatistics:
    """Cumulative label statistics for the nodes of one level."""

    def __init__(self, nodes: Codes, size: int, label: Floats, settled: Timestamps) -> None:
        self._grouped = group_by_time(nodes, settled, size)
        self._cumulative = _accumulate_statistics(self._grouped.offsets, label.take(self._grouped.order))

    def get_statistics_before(self, nodes: Codes, as_of: Timestamps) -> LabelStatistics:
        return LabelStatistics(
            *self._cumulative.take(find_indices_before(self._grouped, nodes, as_of), axis=0).T
        )


@compile_cached()
def _accumulate_statistics(offsets: Int64s, label: Floats) -> Floats:
    """Return each group's cumulative count, sum and spread (Welford). Index -1 is a row of zeros."""
    cumulative = np.zeros((len(label) + 1, 3))
    for group in range(len(offsets) - 1):
        count = total = spread = mean = 0.0
        for index in range(offsets[group], offsets[group + 1]):
            deviation = label[index] - mean
            count += 1
            total += label[index]
            mean += deviation / count
            spread += deviation * (label[index] - mean)
            cumulative[index, 0], cumulative[index, 1], cumulative[index, 2] = count, total, spread
    return cumulative
