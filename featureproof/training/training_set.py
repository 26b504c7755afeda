"""The labelled rows on which models and stateful features are fitted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.labels import Labels
from featureproof.transforms.core.columns import Floats, Indices, Mask
from featureproof.transforms.core.keys import compute_group_codes
from featureproof.transforms.core.timestamps import Timestamps, to_day_numbers
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.models.task import Task, create_task
from featureproof.transforms.selection import SelectionContext

HOLDOUT_SHARE = 0.15

DroppedColumns = dict[str, str]
"""The columns that a selection step dropped, each with its reason."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with settled labels, in order of `as_of`. Features fitted through it see only these rows."""

    scope: Scope
    labels: Labels
    task: Task
    unit_columns: list[str]
    holdout: Mask | None = None
    """Overrides the default `holdout_mask`."""
    _dropped: dict[str, list[DroppedColumns]] = field(default_factory=dict, repr=False)

    @classmethod
    def from_dataset(cls, dataset: Dataset, unit_columns: list[str]) -> TrainingSet:
        """Return the rows whose labels are usable at `dataset.timestamp`."""
        is_usable = dataset.labels.is_usable_at(dataset.timestamp)
        labels = dataset.labels.take_rows(is_usable)
        metric = dataset.definition.question.resolve_metric(labels.value)
        return cls(dataset.scope.take_rows(is_usable), labels, create_task(metric), unit_columns)

    def __len__(self) -> int:
        return len(self.scope)

    @property
    def label(self) -> Floats:
        return self.labels.value

    @property
    def usable_from(self) -> Timestamps:
        """The earliest timestamp at which each row can be used for training."""
        return np.maximum(self.labels.settled, self.labels.due)

    @cached_property
    def unit(self) -> Indices:
        """An integer code per unit. Each row with a null unit has its own code."""
        codes = compute_group_codes(self.scope.rows[self.unit_columns])
        return np.where(codes < 0, codes.max(initial=0) + 1 + np.arange(len(codes)), codes)

    @cached_property
    def day(self) -> Indices:
        return to_day_numbers(self.scope.as_of, self.scope.graph.timezone)

    @cached_property
    def holdout_mask(self) -> Mask:
        """The rows held out for early stopping: by default the newest `HOLDOUT_SHARE`."""
        if self.holdout is not None:
            return self.holdout
        start_index = int(len(self) * (1 - HOLDOUT_SHARE))
        timestamp_mask = self.scope.as_of >= self.scope.as_of[min(start_index, len(self) - 1)]
        return timestamp_mask if timestamp_mask.mean() <= 0.5 else np.arange(len(self)) >= start_index

    def take_rows(self, rows: Mask) -> TrainingSet:
        return TrainingSet(
            self.scope.take_rows(rows), self.labels.take_rows(rows), self.task, self.unit_columns
        )

    def compute_matrix(self, features: list[str]) -> pd.DataFrame:
        """Return the training values of `features`, fitting the stateful ones first."""
        self.scope.fit_features(features, self.label)
        return self.scope.compute_matrix(features)

    def build_selection_context(self, definition: ModelDefinition) -> SelectionContext:
        groups = {name: list(self.compute_matrix([name])) for name in definition.modelled}
        return SelectionContext(self.label, self.task, definition.model, self.holdout_mask, groups)

    def get_dropped_columns(
        self, definition: ModelDefinition, step_count: int | None = None
    ) -> list[DroppedColumns]:
        """Return the columns that each of the first `step_count` selection steps drops; all steps if None.

        Each step runs once, on the columns that the previous steps retained.
        """
        step_results = self._dropped.setdefault(definition.fingerprint, [])
        for step in definition.selection[len(step_results) : step_count]:
            remaining_matrix = self.compute_matrix(definition.modelled).drop(
                columns=[name for dropped in step_results for name in dropped]
            )
            step_results.append(
                step.find_columns_to_drop(remaining_matrix, self.build_selection_context(definition))
            )
        return step_results[:step_count]

    def set_dropped_columns(self, definition: ModelDefinition, dropped: list[DroppedColumns]) -> None:
        """Cache `dropped` as the results of the first selection steps, unless more steps are cached."""
        if len(dropped) > len(self._dropped.get(definition.fingerprint, [])):
            self._dropped[definition.fingerprint] = list(dropped)

    def compute_selected_matrix(
        self, definition: ModelDefinition, step_count: int | None = None
    ) -> pd.DataFrame:
        """Return the matrix after the first `step_count` selection steps; after all steps if None."""
        dropped_names = [
            name for dropped in self.get_dropped_columns(definition, step_count) for name in dropped
        ]
        return self.compute_matrix(definition.modelled).drop(columns=dropped_names)
