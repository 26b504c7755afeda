"""Settled rows that are left out of training because of a fault in their source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.expectations.columns import build_column_rules
from featureproof.expectations.options import ColumnCheck
from featureproof.expectations.runner import run_expectations
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Floats, Mask
from featureproof.transforms.core.sparse import is_sparse
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP
from featureproof.transforms.engine.scope import Scope


@dataclass(frozen=True)
class Exclusions:
    rows: Mask
    warnings: list[str]


def find_exclusions(
    dataset: Dataset, training_set: TrainingSet, features: list[str], checks: Mapping[str, ColumnCheck]
) -> Exclusions:
    """Return the rows that saw an incomplete export, or whose `features` fail only by a corrected value.

    The history keeps a bad value for the time that the source held it. Backdating the correction could leak,
    so the rows that saw it are excluded instead.
    """
    catalog, definition = dataset.catalog, dataset.definition
    tables = {
        *definition.get_source_tables(definition.features),
        *(use.edge.name for use in definition.iter_task_uses() if use.edge.source == "table"),
    }
    complete_until = min(map(catalog.get_complete_until, tables), default=MAX_TIMESTAMP)
    incomplete = training_set.scope.as_of > complete_until
    corrected = (
        _find_violations(training_set.compute_matrix(features), training_set.label, checks)
        if len(training_set)
        else incomplete
    )
    if not corrected.any():
        return Exclusions(incomplete, [])
    corrected_dataset = Dataset(catalog.select_view("corrected"), dataset.timestamp)
    scope = Scope(corrected_dataset.inputs, training_set.scope.rows)
    scope.fit_features(features, training_set.label)
    label = corrected_dataset.compute_labels(scope).value
    corrected &= ~_find_violations(scope.compute_matrix(features), label, checks)
    warning = (
        f"{corrected.sum():,} training rows are left out: they fail the training matrix's checks "
        "on values that the source has since corrected or removed."
    )
    return Exclusions(incomplete | corrected, [warning] if corrected.any() else [])


def _find_violations(matrix: pd.DataFrame, label: Floats, checks: Mapping[str, ColumnCheck]) -> Mask:
    """Return the rows with an infinite value, or with one that breaks a failing rule of `checks`."""
    violations = np.isinf(label)
    for _, values in matrix.select_dtypes("floating").items():
        if is_sparse(values):
            violations[values.array.sp_index.indices[np.isinf(values.array.sp_values)]] = True
        else:
            violations |= np.isinf(values.to_numpy(na_value=np.nan))
    if rules := [rule for rule in build_column_rules(matrix, checks) if rule.is_row_level and not rule.warn]:
        for result in run_expectations([rule.expectation for rule in rules], len(matrix)):
            if not result.passed:
                violations[list(result.unexpected_indices)] = True
    return violations
