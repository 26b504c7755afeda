"""The `impute` kind: imputation of missing values."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, model_validator

from featureproof.transforms.core.columns import (
    Floats,
    find_representative_rows,
    is_number,
    is_time,
    take_values,
)
from featureproof.transforms.core.descriptive_statistics import replace_infinite_with_null
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.keys import Codes, KeyIndex, to_key_text
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.kinds.missing import Missing


class Impute(Kind):
    """Replaces null and infinite values with a statistic of the training rows, or a constant.

    A tied mode is the smallest value. A column that had no values in training keeps its nulls.
    """

    example: ClassVar[dict[str, Any]] = {"of": "customers.income", "within": "customers.city"}

    kind: Literal["impute"] = "impute"
    of: str
    """A column of numbers or text."""
    method: Literal["mean", "median", "mode", "constant"] | None = None
    """By default `constant` where there is a `value`; otherwise `median` for numbers and `mode` for text."""
    value: FiniteFloat | str | None = None
    """The constant, which needs no training. A text constant makes the result text."""
    within: OneOrMore[str] | None = None
    """Imputes per group of these columns. A group that is null or had no values in training gets the
    statistic of all rows."""

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        if self.method == "constant" and self.value is None:
            raise ValueError("has `method: constant` but no `value`. Add one, such as `value: 0`")
        if self.value is not None and (self.within or self.method not in (None, "constant")):
            raise ValueError(f"has both `value` and `{'within' if self.within else 'method'}`. Keep one")
        return self

    @property
    def is_fitted(self) -> bool:
        return self.value is None

    @property
    def references(self) -> list[str]:
        return [self.of, *(self.within or [])]

    def fit(self, scope: Scope, label: Floats) -> State:
        is_text = self.method in (None, "mode") and not is_number(scope.column(self.of))
        method = self.method or ("mode" if is_text else "median")
        values = self._read_values(scope, is_text)
        state: State = {"is_text": is_text, "fill": _compute_fill(values.dropna(), method)}
        if self.within:
            columns = [scope.column(reference) for reference in self.within]
            groups = KeyIndex(columns).codes
            fills = _compute_group_fills(values, groups, method)
            representative_rows = find_representative_rows(groups)[fills.index]
            state["groups"] = [to_key_text(column.iloc[representative_rows]).tolist() for column in columns]
            state["fills"] = fills.tolist()
        return state

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        if not self.is_fitted:
            state = {"is_text": isinstance(self.value, str), "fill": self.value}
        # The type is unknown if every training value was null.
        is_text = not is_number(scope.column(self.of)) if state["fill"] is None else state["is_text"]
        values = self._read_values(scope, is_text)
        if state["fill"] is None or not values.hasnans:
            return values.to_frame(name)
        if self.within and state["fills"]:
            keys, fills = scope.prepared(name, lambda: _load_group_fills(state))
            null_rows = np.flatnonzero(values.isna())
            groups = keys.find_codes(
                [take_values(scope.column(reference), null_rows) for reference in self.within]
            )
            values.iloc[null_rows] = take_values(fills, groups).array
        return values.fillna(state["fill"]).to_frame(name)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        notes = []
        if state and state["fill"] is None:
            notes.append(f"{self.of} has no values in the training rows, so its nulls stay.")
        if not any(isinstance(other, Missing) and other.of == self.of for other in graph.features.values()):
            notes.append(
                "Imputation hides that a value was missing, which can itself predict the label. "
                f"To keep that, add `{{kind: missing, of: {self.of}}}`."
            )
        return notes

    def _read_values(self, scope: Scope, is_text: bool) -> pd.Series:
        column = scope.column(self.of)
        if is_time(column):
            raise FeatureproofError(
                f"{self.of} holds timestamps. Convert it to a number with `elapsed`, and impute that."
            )
        return (
            to_key_text(column) if is_text else pd.Series(replace_infinite_with_null(scope.numbers(self.of)))
        )


def _compute_fill(values: pd.Series, method: str) -> float | str | None:
    """Return the mean, median or mode of the non-null `values`, or `None` if there are none."""
    if values.empty:
        return None
    return values.mode().tolist()[0] if method == "mode" else float(getattr(np, method)(values.to_numpy()))


def _compute_group_fills(values: pd.Series, groups: Codes, method: str) -> pd.Series:
    """Return the mean, median or mode of each group that has values, indexed by group code."""
    if method != "mode":
        group_labels = pd.Categorical.from_codes(groups, pd.RangeIndex(groups.max(initial=-1) + 1))
        return values.groupby(group_labels, observed=False).agg(method).reset_index(drop=True).dropna()
    is_valid = values.notna().to_numpy() & (groups >= 0)
    values, groups = values[is_valid], groups[is_valid]
    codes, distinct = pd.factorize(values, sort=True)
    pairs, counts = np.unique(groups * len(distinct) + codes, return_counts=True)
    groups, codes = np.divmod(pairs[np.argsort(-counts, kind="stable")], len(distinct))
    group_codes, mode_indices = np.unique(groups, return_index=True)
    return pd.Series(distinct[codes[mode_indices]], index=group_codes)


def _load_group_fills(state: State) -> tuple[KeyIndex, pd.Series]:
    """Return the key index of the fitted groups, and the fill value of each group code."""
    keys = KeyIndex([pd.Series(column, dtype="str") for column in state["groups"]])
    return keys, pd.Series(state["fills"], index=keys.codes).reindex(range(keys.size))
