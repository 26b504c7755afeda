"""The leakage screen: detects a column that predicts the label implausibly well, alone or in a model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.binning import (
    FOLD_COUNT,
    NULL_BIN,
    BinnedColumn,
    bin_values,
)
from featureproof.transforms.models.learners.matrix_encoding import MatrixEncoder, is_category
from featureproof.transforms.models.task import Task

UNDATED_LIMIT, DATED_LIMIT = 0.85, 0.97
"""The AUC, or for a numeric label the rank correlation, from which a column is suspected."""

MIN_JOINT_GAIN = 0.002
"""Columns that add less to a model that is already near 1 are not suspected."""

MAX_ROW_COUNT = 300_000
MIN_Z_SCORE = 4.0
"""Standard errors above chance that a column must reach, to prevent false positives in small tables."""

MIN_GROUP_SHARE, MIN_GROUP_SHARE_OF_LABEL = 0.002, 0.1
"""A group needs this share of all rows, or this share of the rows that have its label."""
MAX_EXCEPTION_RATE_RATIO = 1 / 50
"""A group is pure up to this ratio of its rate of exceptions (other labels) to the rate outside it."""
MIN_OUTSIDE_EXCEPTION_RATE = 0.2
"""Exceptions must make up this share of the other rows: a group without a rare label is expected."""
MAX_INSIDE_EXCEPTION_SHARE = 0.1
"""A group that holds more than this share of all exceptions is just the bulk of the rows."""
MIN_SAMPLE_SIZE = 20
MAX_P_VALUE = 1e-6
MAX_DATED_EXCEPTION_RATE = 0.001
MAX_DATED_GROUP_SHARE = 0.02
"""In a dated column, a null or flag in a larger share of rows is attributed to inactive entities."""


def screen_column(
    values: pd.Series, label: np.ndarray, *, task: Task, undated: bool, unit: np.ndarray
) -> str | None:
    """Return the evidence that the column `values` leaks `label`, or None.

    `undated` says that it reads `row.` or a static table, whose values have no `known_at`.
    `unit` is each row's unit code, negative for a row without a unit. A unit's rows never
    predict one another, so a column that only identifies units is not suspected.
    """
    label, unit = np.asarray(label, np.float64), np.asarray(unit, np.int64)
    if sampled := len(label) > MAX_ROW_COUNT:
        sample = sample_rows(len(label), MAX_ROW_COUNT)
        values, label, unit = values[sample], label[sample], unit[sample]
    if len(label) == 0 or np.ptp(label) == 0:
        return None
    unit = np.where(unit < 0, -1 - np.arange(len(unit)), unit)
    column = _ColumnScreen(values, _bin_column(values), undated, unit, sampled)
    return column.check_association(label, task) or column.check_pure_groups(label, task)


def screen_model(label: np.ndarray, before: np.ndarray, after: np.ndarray, *, task: Task) -> str | None:
    """Return the evidence of a leak in held-out scores `before` and `after` adding undated columns, or None.

    A planned and an actual time can each be weak and together determine the label. The model must reach
    the higher limit, and reduce its distance from 1 at least by the ratio between the two limits.
    """
    baseline, association = (task.compute_score_association(label, scores) for scores in (before, after))
    if association < max(DATED_LIMIT, baseline + MIN_JOINT_GAIN):
        return None
    if (1 - association) * (1 - UNDATED_LIMIT) > (1 - baseline) * (1 - DATED_LIMIT):
        return None
    return (
        f"with the other features it reaches {task.score_association_description} of {association:.3f}, "
        f"up from {baseline:.3f}"
    )


def _bin_column(values: pd.Series) -> BinnedColumn:
    if is_category(values.dtype):
        codes, distinct = pd.factorize(values)
        return BinnedColumn(codes + 1, len(distinct) + 1)
    name = str(values.name)
    numbers = MatrixEncoder([name], {}).transform(values.to_frame(name)).get_dense_column(name)
    return bin_values(numbers, int(np.clip(len(values) // 20, 4, 64)))


@dataclass(frozen=True)
class _ColumnScreen:
    values: pd.Series
    bins: BinnedColumn
    undated: bool
    unit: np.ndarray
    sampled: bool

    def check_association(self, label: np.ndarray, task: Task) -> str | None:
        """Return the evidence that the bins' label means, fitted on other units, reach the limit."""
        fold = (pd.util.hash_array(self.unit) % FOLD_COUNT).astype(np.intp)
        if np.count_nonzero(np.bincount(fold)) < FOLD_COUNT:  # too few units to hold any out
            fold = np.arange(len(label)) % FOLD_COUNT
        association = task.compute_column_association(self.bins, label, fold)
        limit = UNDATED_LIMIT if self.undated else DATED_LIMIT
        if association.value < max(limit, association.null_mean + MIN_Z_SCORE * association.null_std):
            return None
        source = "a column with no date on its values" if self.undated else "any one column"
        return (
            f"alone it reaches {association.description} of {association.value:.3f}, "
            f"and {limit} or more is suspect for {source}"
        )

    def check_pure_groups(self, label: np.ndarray, task: Task) -> str | None:
        """Return the evidence that a value, a range or null selects many rows with almost one label."""
        row_counts = np.bincount(self.bins.codes, minlength=self.bins.bin_count)
        for label_value in task.find_dominant_labels(label):
            is_exception = label != label_value
            exception_counts = np.bincount(self.bins.codes, is_exception, minlength=self.bins.bin_count)
            for group in self._find_pure_groups(row_counts, exception_counts):
                inside = (self.bins.codes >= group.start) & (self.bins.codes < group.stop)
                inside_rate, outside_rate = is_exception[inside].mean(), is_exception[~inside].mean()
                is_plausible = not self.undated and self._is_explained_by_inactivity(
                    group, inside, inside_rate, outside_rate
                )
                if not is_plausible and self._is_significant(inside, outside_rate):
                    size = f"{inside.sum():,} {'sampled rows' if self.sampled else 'rows'}"
                    return (
                        f"of the {size} where it is {self._describe_group(group, inside)}, "
                        f"{1 - inside_rate:.1%} have the label {label_value:g}, "
                        f"against {1 - outside_rate:.1%} of the rest"
                    )
        return None

    def _find_pure_groups(self, row_counts: np.ndarray, exception_counts: np.ndarray) -> list[slice]:
        """Return the large bins, or ranges of numeric bins, with almost no exceptions."""
        total, total_exception_count = row_counts.sum(), exception_counts.sum()
        if total_exception_count < MIN_SAMPLE_SIZE:
            return []
        min_group_size = min(
            MIN_GROUP_SHARE * total, MIN_GROUP_SHARE_OF_LABEL * (total - total_exception_count)
        )
        outside_rate = (total_exception_count - exception_counts) / np.maximum(total - row_counts, 1)
        is_pure = (row_counts > 0) & (
            exception_counts <= MAX_EXCEPTION_RATE_RATIO * outside_rate * row_counts
        )
        if is_category(self.values.dtype):
            is_large = row_counts >= min_group_size
            groups = [slice(index, index + 1) for index in np.flatnonzero(is_pure & is_large).tolist()]
            rate_ratios = exception_counts / np.maximum(outside_rate * row_counts, 1)
            if _has_gradual_tail(rate_ratios[~is_pure & is_large]):
                groups = [
                    group for group in groups if group.start == NULL_BIN or not exception_counts[group].any()
                ]
        else:
            boundaries = np.flatnonzero(np.diff(is_pure[1:], prepend=False, append=False)) + 1
            bin_ranges = [slice(start, stop) for start, stop in boundaries.reshape(-1, 2)]
            groups = [slice(NULL_BIN, NULL_BIN + 1)] if is_pure[NULL_BIN] else []
            groups += [
                bin_range
                for bin_range in bin_ranges
                if _has_sharp_boundary(bin_range, row_counts, exception_counts)
            ]
        return [
            group
            for group in groups
            if min_group_size <= (size := row_counts[group].sum()) < total
            and (inside := exception_counts[group].sum())
            <= MAX_INSIDE_EXCEPTION_SHARE * total_exception_count
            and total_exception_count - inside >= MIN_OUTSIDE_EXCEPTION_RATE * (total - size)
        ]

    def _is_explained_by_inactivity(
        self, group: slice, inside: np.ndarray, inside_rate: float, outside_rate: float
    ) -> bool:
        """Whether the group can arise without a leak, as when all long-inactive entities churn."""
        if inside_rate > MAX_DATED_EXCEPTION_RATE or outside_rate < 0.5:
            return True
        is_categorical = is_category(self.values.dtype)
        if group.start == NULL_BIN or (not is_categorical and self.bins.bin_count <= 3):
            return bool(inside.mean() > MAX_DATED_GROUP_SHARE)
        return not is_categorical

    def _is_significant(self, inside: np.ndarray, outside_rate: float) -> bool:
        """Whether the group's purity is significant. With 100 units or more, each unit counts once."""
        unit_count = len(pd.unique(self.unit[inside]))
        total_unit_count = len(pd.unique(self.unit))
        if unit_count < min(3, total_unit_count):
            return False
        sample_size = unit_count if total_unit_count >= 100 else inside.sum()
        return bool(
            sample_size >= MIN_SAMPLE_SIZE
            and (1 - outside_rate) ** sample_size * self.bins.bin_count < MAX_P_VALUE
        )

    def _describe_group(self, group: slice, inside: np.ndarray) -> str:
        if group.start == NULL_BIN:
            return "null"
        if is_category(self.values.dtype):
            return f'"{self.values.iloc[inside.argmax()]}"'
        numbers = self.values[inside].to_numpy(np.float64)
        low, high = numbers.min(), numbers.max()
        return f"{low:g}" if low == high else f"from {low:g} to {high:g}"


def _has_sharp_boundary(bin_range: slice, row_counts: np.ndarray, exception_counts: np.ndarray) -> bool:
    """Whether the neighbors of `bin_range` have an ordinary exception rate. A valid feature's is gradual."""
    outside_rate = (exception_counts.sum() - exception_counts[bin_range].sum()) / max(
        row_counts.sum() - row_counts[bin_range].sum(), 1
    )
    neighbor_ranges = [
        slice(max(bin_range.start - 2, NULL_BIN + 1), bin_range.start),
        slice(bin_range.stop, bin_range.stop + 2),
    ]
    neighbor_rates = [
        exception_counts[neighbors].sum() / row_counts[neighbors].sum()
        for neighbors in neighbor_ranges
        if row_counts[neighbors].sum()
    ]
    return not neighbor_rates or max(neighbor_rates) >= outside_rate / 2


def _has_gradual_tail(rate_ratios: np.ndarray) -> bool:
    """Whether many categories approach purity gradually, so that the purest is not an outlier.

    `rate_ratios` has each other large category's exception rate, divided by the rate outside it.
    """
    return len(rate_ratios) >= 8 and int((rate_ratios < 1 / 4).sum()) >= 2
