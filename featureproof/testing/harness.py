"""Fitting and serving one kind on the sample data, and comparing the results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isclose
from typing import Any

import numpy as np
import pandas as pd

from featureproof.testing.sample import SampleData, generate_sample_data
from featureproof.transforms.core.columns import is_number
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import FeatureInputs, FittedStates, Scope, State

FEATURE_NAME = "feature"
TRAINING_ROWS = 300

Values = dict[str, list[Any]]
"""Columns as plain lists, with `None` for null."""


class ContractViolationError(Exception):
    """A violation of the kind contract. The message gives the cause and the fix."""


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """The states from fitting on the sample's first rows, and those rows' training values."""

    states: dict[str, State]
    frame: pd.DataFrame


@dataclass(frozen=True, eq=False)
class KindHarness:
    """The fixtures that the contract checks share, each built on first use."""

    kind: Kind
    inputs: dict[str, Kind]
    serve_in_new_process: Callable[[dict[str, Kind], dict[str, State]], Values]
    """Serves the sample's rows from these features and states in another process."""

    @property
    def features(self) -> dict[str, Kind]:
        return {**self.inputs, FEATURE_NAME: self.kind}

    @cached_property
    def sample(self) -> SampleData:
        return generate_sample_data()

    @cached_property
    def feature_inputs(self) -> FeatureInputs:
        return self.sample.build_inputs(self.features)

    @cached_property
    def trained(self) -> TrainingResult:
        return self.fit_kind(self.sample, self.feature_inputs)

    @cached_property
    def serving_scope(self) -> Scope:
        """A scope over all the sample's rows, with the fitted states."""
        return Scope(self.feature_inputs, self.sample.rows, FittedStates(self.trained.states))

    def fit_kind(
        self, data: SampleData, feature_inputs: FeatureInputs | None = None, rows: int = TRAINING_ROWS
    ) -> TrainingResult:
        scope = Scope(feature_inputs or data.build_inputs(self.features), data.rows.head(rows))
        states = scope.fit_features([FEATURE_NAME], data.label[:rows]).states
        return TrainingResult(states, scope.compute_feature(FEATURE_NAME))

    def compute_serving_values(self, data: SampleData, states: dict[str, State]) -> pd.DataFrame:
        return Scope(data.build_inputs(self.features), data.rows, FittedStates(states)).compute_feature(
            FEATURE_NAME
        )


def to_value_lists(frame: pd.DataFrame) -> Values:
    def to_list(column: pd.Series) -> list[Any]:
        values = column.to_numpy(np.float64, na_value=np.nan) if is_number(column) else column.astype("str")
        return [None if value != value else value for value in values.tolist()]

    return {str(name): to_list(column) for name, column in frame.items()}


def describe_difference(before: Values, after: Values) -> str | None:
    """Describe the first difference beyond rounding error, or return `None` if there is none."""
    if list(before) != list(after):
        return f"the columns go from {list(before)[:8]} to {list(after)[:8]}"
    for name, values in before.items():
        for old, new in zip(values, after[name], strict=True):
            are_numbers = isinstance(old, float) and isinstance(new, float)
            if not (isclose(old, new, rel_tol=1e-9, abs_tol=1e-12) if are_numbers else old == new):
                return f"a value of {name} goes from {old!r} to {new!r}"
    return None
