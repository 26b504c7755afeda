"""Removal of columns that have little mutual information with the label."""

from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.core.threads import map_parallel
from featureproof.transforms.models.binning import bin_values
from featureproof.transforms.models.learners import Learner
from featureproof.transforms.models.learners.matrix_encoding import Column, MatrixEncoder, SparseColumn
from featureproof.transforms.selection.ranking import RankingStep
from featureproof.transforms.selection.step import SelectionContext

BIN_COUNT = 16
SHUFFLE_COUNT = 3


class MutualInformation(RankingStep):
    """Drops columns whose mutual information with the label is a small share of the label's entropy.

    Numbers are binned, and null counts as a value. The mutual information with shuffled labels is subtracted,
    which removes the bias towards columns with many distinct values.
    """

    reason_template: ClassVar[str] = "alone it carries {} of the information in the label"

    kind: Literal["mutual_information"] = "mutual_information"

    def get_notes(self, learner: Learner) -> list[str]:
        return ["mutual_information judges each column alone, so it drops one that helps only with another."]

    def compute_shares(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, float]:
        sample_mask = sample_rows(len(matrix), self.max_rows)
        encoder = MatrixEncoder.fit(matrix, sample_mask)
        rows = encoder.transform(matrix, sample_mask)
        label = bin_values(context.label[sample_mask], BIN_COUNT).codes
        class_counts, generator = np.bincount(label), np.random.default_rng(0)
        labels = [label, *(generator.permutation(label) for _ in range(SHUFFLE_COUNT))]
        entropy = _compute_entropy(class_counts) or 1.0

        def compute_share(name: str) -> float:
            observed, *shuffled = _compute_mutual_information(
                rows.columns[name], name in encoder.vocabularies, labels, class_counts
            )
            return max(observed - float(np.mean(shuffled)), 0) / entropy

        return dict(zip(encoder.columns, map_parallel(compute_share, encoder.columns), strict=True))


def _compute_mutual_information(
    column: Column, is_categorical: bool, labels: list[np.ndarray], class_counts: np.ndarray
) -> list[float]:
    """Return H(column) + H(label) - H(column, label), in nats, for each of `labels`."""
    row_indices, values = (
        (column.indices, column.values) if isinstance(column, SparseColumn) else (slice(None), column)
    )
    binned, class_count = bin_values(values, None if is_categorical else BIN_COUNT), len(class_counts)
    results = []
    for label in labels:
        counts = np.bincount(
            binned.codes * class_count + label[row_indices], minlength=binned.bin_count * class_count
        )
        contingency_table = counts.reshape(binned.bin_count, class_count)
        contingency_table = np.vstack(
            [contingency_table, class_counts - contingency_table.sum(axis=0)]
        )  # a sparse column's zeros
        results.append(
            _compute_entropy(contingency_table.sum(axis=1))
            + _compute_entropy(class_counts)
            - _compute_entropy(contingency_table)
        )
    return results


def _compute_entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
