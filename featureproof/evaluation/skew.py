"""Training-serving skew: served feature values, compared with values recomputed from the current tables."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.evaluation.comparison import find_mismatches
from featureproof.experiments.evidence.matching import match_rows
from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.prediction_log import VALUE_PREFIX, VERSION
from featureproof.training.model import Model
from featureproof.transforms.core.columns import Indices, Mask, is_number, take_values
from featureproof.transforms.core.concatenation import concat_columns
from featureproof.transforms.engine.scope import Scope

SKEW_THRESHOLD = 0.01


def measure_skew(
    served: pd.DataFrame,
    dataset: Dataset,
    load_model: Callable[[int], Model | None],
    warn: Callable[[str], None],
) -> dict[str, FeatureSkew]:
    """Return the skew of each feature in `served`, a sample of the prediction log's feature values.

    A feature is computed only for rows that it was served for. If that raises, only the rows that match
    a table row are compared, and `warn` is called.
    """
    if served.empty:
        return {}
    models: dict[str, dict[int, Model]] = {}
    for version in np.unique(served[VERSION]).tolist():
        if model := load_model(version):
            for name in model.definition.modelled:
                if dataset.definition.has_same_feature(model.definition, name):
                    models.setdefault(name, {})[version] = model
    comparison = _SkewComparison(served, dataset)
    skew: dict[str, FeatureSkew] = {}
    for name, versions in models.items():
        selected = served[VERSION].isin(versions).to_numpy()
        for rows in (selected, selected & (comparison.table_index >= 0)):
            try:
                differences = comparison.compare_feature(name, versions, rows)
            except Exception as error:  # a custom kind can raise any exception for a caller's value
                if rows is selected:
                    warn(f"The skew check left out served rows of {name}: {str(error) or repr(error)}")
                continue
            if len(differences):
                skew[name] = {"rows": len(differences), "share": float(differences.mean())}
            break
    return skew


class _SkewComparison:
    """Recomputes features for subsets of `served`. Features with the same subset share their joins."""

    def __init__(self, served: pd.DataFrame, dataset: Dataset) -> None:
        self._served, self._dataset = served, dataset
        self._scopes: dict[bytes, Scope] = {}
        self.table_index: Indices = np.full(len(served), -1)
        if dataset.definition.question.required_rows.as_of:
            self.table_index = match_rows(dataset.definition, served, dataset.scope.rows)

    def compare_feature(self, name: str, models: dict[int, Model], rows: Mask) -> Mask:
        """Return whether feature `name` differs in each of `rows`. Empty if its values are not logged."""
        differences = [np.zeros(0, bool)]
        if not rows.any():
            return differences[0]
        if (key := rows.tobytes()) not in self._scopes:
            self._scopes[key] = Scope(self._dataset.inputs, self._get_current_rows(rows))
        scope, indices = self._scopes[key], np.flatnonzero(rows)
        versions = self._served[VERSION].to_numpy()[rows]
        for version in np.unique(versions).tolist():
            subset, fitted = versions == version, scope.graph.is_fitted(name)
            values = (
                models[version].bind_scope(scope, subset).compute_feature(name)
                if fitted
                else scope.compute_feature(name)[subset]
            )
            columns = [
                _compare_column(self._served[VALUE_PREFIX + column].iloc[indices[subset]], values[column])
                for column in values
                if VALUE_PREFIX + column in self._served
            ]
            if columns:
                differences.append(np.any(columns, axis=0))
        return np.concatenate(differences)

    def _get_current_rows(self, selected: Mask) -> pd.DataFrame:
        """Return the `selected` rows, with the caller's columns as the rows' table now has them."""
        names = [name for name in self._served if not name.startswith(VALUE_PREFIX)]
        rows = self._served.loc[selected, names].reset_index(drop=True)
        rows["as_of"] = rows["as_of"].dt.tz_convert(self._dataset.definition.timezone)
        if not self._dataset.definition.question.required_rows.as_of:
            return rows
        table_index = self.table_index[selected]
        matched = table_index >= 0
        order = np.argsort(np.concatenate([np.flatnonzero(matched), np.flatnonzero(~matched)]))
        for name in self._dataset.reader.row_columns:
            values = take_values(self._dataset.scope.rows[name], table_index)
            if name in rows and rows[name][~matched].notna().any():
                values = concat_columns([values[matched], rows[name][~matched]]).iloc[order]
            rows[name] = values.array
        return rows


def _compare_column(logged: pd.Series, current: pd.Series) -> Mask:
    if is_number(current) and not is_number(logged):  # another version logged text under the same name
        logged = pd.to_numeric(logged, errors="coerce")
    return find_mismatches(logged, current)
