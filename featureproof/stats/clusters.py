"""Cumulative totals per cluster, and the cluster jackknife of a mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


def compute_cumulative_totals(
    cluster: np.ndarray, columns: Sequence[np.ndarray], ends: np.ndarray
) -> Iterator[list[np.ndarray]]:
    """For each of `ends`, yield each column's totals per cluster over the rows before that index.

    Clusters are in order of first appearance, so one step's clusters are a prefix of the next step's. The
    next step overwrites the arrays.
    """
    codes, distinct_clusters = pd.factorize(cluster, use_na_sentinel=False)
    totals = [np.zeros(len(distinct_clusters)) for _ in columns]
    start = cluster_count = 0
    for end in ends:
        new_codes = codes[start:end]
        for total, column in zip(totals, columns, strict=True):
            np.add.at(total, new_codes, column[start:end])
        cluster_count = max(cluster_count, int(new_codes.max(initial=-1)) + 1)
        start = end
        yield [total[:cluster_count] for total in totals]


@dataclass(frozen=True)
class ClusteredMean:
    """A ratio of totals. `influence` has one entry per cluster, and its squares sum to `variance`."""

    mean: float
    influence: np.ndarray
    variance: float
    degrees_of_freedom: float
    is_defined: bool = True
    """False if the weights add up to zero, in which case `mean` is a placeholder."""

    @property
    def cluster_count(self) -> int:
        return len(self.influence)

    @property
    def third_moment(self) -> float:
        return float(self.influence**2 @ self.influence)

    def compute_covariance(self, previous: ClusteredMean) -> float:
        """Return the covariance with the same mean at a `previous` step of `compute_cumulative_totals`."""
        return float(self.influence[: previous.cluster_count] @ previous.influence)


def estimate_clustered_mean(totals: np.ndarray, weights: np.ndarray) -> ClusteredMean:
    """Return `sum(totals) / sum(weights)` with its leave-one-cluster-out variance.

    The jackknife, unlike the sandwich estimator, remains valid when a few clusters have most rows (MacKinnon,
    Nielsen and Webb 2023, "Fast and reliable jackknife and bootstrap methods for cluster-robust inference").
    The two are equal for clusters of equal size. The degrees of freedom are Kish's effective cluster count
    minus 1, or 0 with fewer than two clusters.
    """
    cluster_count, total_weight = len(weights), float(weights.sum())
    mean = float(totals.sum()) / total_weight if total_weight else 0.0
    if weights.max(initial=0) >= total_weight:
        return ClusteredMean(mean, np.zeros(cluster_count), 0.0, 0.0, is_defined=total_weight != 0)
    influence = weights * -mean
    influence += totals
    influence /= total_weight - weights
    influence *= np.sqrt((cluster_count - 1) / cluster_count)
    degrees_of_freedom = max(total_weight**2 / float(weights @ weights) - 1, 1.0)
    return ClusteredMean(mean, influence, float(influence @ influence), degrees_of_freedom)


def compute_correlation(covariance: float, variance: float, other_variance: float) -> float:
    """Return the correlation of two estimates, or 0 (conservative for a boundary) if one is constant."""
    scale = float(np.sqrt(variance) * np.sqrt(other_variance))
    return covariance / scale if scale else 0.0
