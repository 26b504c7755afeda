"""The base class of selection steps, and their input."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from featureproof.transforms.core.options import Options
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners import Learner
from featureproof.transforms.models.task import Task

DEFAULT_HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class SelectionContext:
    """The label, task and learner for which a matrix's columns are selected or their importance measured."""

    label: np.ndarray
    task: Task
    learner: Learner
    holdout: np.ndarray | None = None
    """The mask of the newest rows, on which refitted models are evaluated."""
    groups: dict[str, list[str]] = field(default_factory=dict)
    """Each feature's columns."""

    @property
    def holdout_mask(self) -> np.ndarray:
        """`holdout`, or the last fifth of the rows if it is None, all true or all false."""
        if self.holdout is not None and self.holdout.any() and not self.holdout.all():
            return self.holdout
        return np.arange(len(self.label)) >= int(len(self.label) * (1 - DEFAULT_HOLDOUT_SHARE))

    def sample_rows(self, matrix: pd.DataFrame, max_rows: int) -> tuple[pd.DataFrame, SelectionContext]:
        """Return `matrix` and this context, sampled to `max_rows` training and `max_rows` holdout rows."""
        holdout_mask = self.holdout_mask
        rows = sample_rows(~holdout_mask, max_rows) | sample_rows(holdout_mask, max_rows)
        context = replace(self, label=self.label[rows], holdout=holdout_mask[rows])
        return (matrix if rows.all() else matrix[rows]), context

    def group_columns_by_feature(self, columns: Iterable[str]) -> list[list[str]]:
        """Return `columns` grouped by feature, in order. A column of no feature is its own group."""
        feature_by_column = {
            column: name for name, feature_columns in self.groups.items() for column in feature_columns
        }
        groups: dict[tuple[bool, str], list[str]] = {}
        for column in columns:
            groups.setdefault(
                (column in feature_by_column, feature_by_column.get(column, column)), []
            ).append(column)
        return list(groups.values())


class SelectionStep(Options):
    """One entry of the `selection:` list."""

    kind: str

    def find_columns_to_drop(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        """Return the reason for each column to drop. Earlier columns win ties, and at least one remains."""
        if len(matrix) < 2 or len(matrix.columns) < 2:
            return {}
        dropped = self._find_failing_columns(matrix, context)
        if len(dropped) == len(matrix.columns):
            dropped.popitem()
        return {name: dropped[name] for name in matrix.columns if name in dropped}

    def get_notes(self, learner: Learner) -> list[str]:
        """Return advice on combining this step with `learner`."""
        return []

    @abstractmethod
    def _find_failing_columns(self, matrix: pd.DataFrame, context: SelectionContext) -> dict[str, str]:
        """Return the reason for each failing column, worst first. If all fail, the last one is retained."""


def sort_by_score[Key](scores: dict[Key, float]) -> list[Key]:
    """Return the keys in ascending order of score, to six digits. Among ties, later keys come first."""
    best_first = sorted(scores, key=lambda key: -float(f"{scores[key]:.6g}"))
    return best_first[::-1]
