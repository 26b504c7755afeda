"""The base class of every feature kind."""

from typing import Any, ClassVar

import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.options import Options
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.provenance import Provenance, trace_references
from featureproof.transforms.engine.scope import Scope, State


class Kind(Options):
    """A feature's options, inputs, output names and computation.

    A stateless kind defines `compute`. A kind that learns from the training rows also sets `learns` and
    defines `fit`; it is then fitted inside each fold, as is every feature that reads it. A row's value may
    depend only on that row, the state, and what was known before its `as_of`.
    """

    learns: ClassVar[bool] = False
    example: ClassVar[dict[str, Any]] = {}
    """Example options, used on the reference page and in the contract test."""

    kind: str
    of: str | list[str]
    """What it reads: `table.column`, `row.column`, another feature's output, or `as_of`."""
    reviewed: str | None = None
    """Why this feature is honest although it predicts implausibly well. It clears the leak screen."""
    replaces: str | None = None
    """On a candidate: the champion's feature that it takes the place of."""

    @property
    def is_fitted(self) -> bool:
        return self.learns

    @property
    def references(self) -> list[str]:
        """The references that `compute` and `fit` pass to `scope.column`."""
        return [self.of] if isinstance(self.of, str) else self.of

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        """Return everything that the feature reads, for the lineage graph. Raise on an unknown reference."""
        return [edge for reference in self.references for edge in graph.get_reference_edges(reference)]

    def outputs(self, name: str) -> list[str] | None:
        """Return the output column names, each prefixed with `name`, or `None` if they depend on the fit."""
        return [name]

    def earliest(self, graph: FeatureGraph, as_of: int) -> dict[str, int]:
        """Return, by table, the earliest event timestamp that a row at or after `as_of` can read.

        A table that is omitted has no bound.
        """
        return {}

    def fit(self, scope: Scope, label: Floats) -> State:
        """Return the state learned from the training rows in `scope` and their `label`."""
        return {}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        """Return the columns for the scope's rows: numbers with NaN for null, or text for categories."""
        raise NotImplementedError

    def compute_for_training(self, name: str, scope: Scope, state: State, label: Floats) -> pd.DataFrame:
        """Return the columns for the rows that the feature was fitted on.

        This is the only place where training and scoring may differ: a kind that learns from the label
        overrides it to exclude each row's own label from its value.
        """
        return self.compute(name, scope, state)

    def trace_provenance(self, scope: Scope) -> list[Provenance]:
        """Return the table rows that a scope of one row reads directly, and those that it excludes."""
        return trace_references(scope, self.references)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        """Return advice or findings for the user, shown by `check` and on the feature's asset."""
        return []

    def get_row_notes(self, scope: Scope) -> list[str]:
        """Return the notes that depend on the values of the rows in `scope`, shown by `check`."""
        return []
