"""Feature computation for a batch of prediction rows, shared by training and scoring."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.core.columns import Floats, Indices, Mask, take_rows, to_floats
from featureproof.transforms.core.errors import (
    ConfigError,
    FeatureproofError,
    RunFailedError,
    suggest_correction,
)
from featureproof.transforms.core.progress import report_progress
from featureproof.transforms.core.schema import TableSchema
from featureproof.transforms.core.timestamps import Timestamps, to_microseconds
from featureproof.transforms.engine.cache import ComputeCache
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.joins import lookup_as_of
from featureproof.transforms.temporal.versioned_table import VersionedTable

State = dict[str, Any]
"""What a kind fitted on the training rows, as plain data that `json.dumps` accepts."""


class FeatureError(FeatureproofError):
    """An error that occurred while the feature `feature` was computed."""

    def __init__(self, feature: str, problem: str) -> None:
        super().__init__(feature, problem)
        self.feature, self.problem = feature, problem

    def __str__(self) -> str:
        return f"{self.feature}: {self.problem}"


class TextModel(Protocol):
    """A pretrained sentence model."""

    @property
    def revision(self) -> str: ...

    def embed(self, texts: list[str]) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Prediction rows with their labels, and the timestamp at which each label settled."""

    rows: pd.DataFrame
    label: Floats
    settled: Timestamps

    def take_rows(self, rows: Mask | Indices) -> LabelledRows:
        return LabelledRows(take_rows(self.rows, rows), self.label[rows], self.settled[rows])


class Intervals(NamedTuple):
    """Per row, the events in `[start, end)` that were known before `known_before`."""

    start: Timestamps
    end: Timestamps
    known_before: Timestamps


class JoinKind(Protocol):
    """A kind that joins rows to a table: a window or a lookup."""

    def compute_from_tables(self, name: str, scope: Scope) -> pd.DataFrame:
        """Return the columns of the feature `name`, computed from `scope.world.tables`."""


class TableProvider(Protocol):
    """Executes the joins of a scope's rows to tables. Every implementation returns the same values."""

    def aggregate_windows(self, scope: Scope, name: str, window: JoinKind) -> pd.DataFrame:
        """Return the columns of the window feature `name`."""

    def lookup_values(self, scope: Scope, name: str, lookup: JoinKind) -> pd.DataFrame:
        """Return the column of the lookup feature `name`."""

    def lookup_column(self, scope: Scope, table: str, column: str) -> pd.Series:
        """Return `table.column` as known at each row's `as_of`, joined on the table's join key."""

    def aggregate_intervals[K: JoinKind](
        self,
        scope: Scope,
        window: K,
        intervals: Intervals,
        aggregate: Callable[[Scope, K, Intervals], Floats],
    ) -> Floats:
        """Return `aggregate` per row, calling it on scopes whose tables hold the events that they join."""

    def map_partitions[T](
        self, scope: Scope, table: str, function: Callable[[VersionedTable], T], by: Sequence[str] = ()
    ) -> Iterator[T]:
        """Yield `function` of each partition of `table`. Versions that are equal in `by` share one."""

    def is_in_memory(self, table: str) -> bool:
        """Return whether joins to `table` read `scope.world.tables[table]`."""

    def truncate_at(self, as_of: int) -> TableProvider:
        """Return a provider without the versions that became known at or after `as_of`."""


class InMemoryProvider:
    """The `TableProvider` that reads whole tables from `scope.world.tables`."""

    def aggregate_windows(self, scope: Scope, name: str, window: JoinKind) -> pd.DataFrame:
        return window.compute_from_tables(name, scope)

    def lookup_values(self, scope: Scope, name: str, lookup: JoinKind) -> pd.DataFrame:
        return lookup.compute_from_tables(name, scope)

    def lookup_column(self, scope: Scope, table: str, column: str) -> pd.Series:
        keys = {name: scope.column(f"row.{name}") for name in scope.graph.get_join_key(table)}
        return lookup_as_of(scope.graph, scope.world.tables, table, column, keys, scope.as_of)

    def aggregate_intervals[K: JoinKind](
        self,
        scope: Scope,
        window: K,
        intervals: Intervals,
        aggregate: Callable[[Scope, K, Intervals], Floats],
    ) -> Floats:
        return aggregate(scope, window, intervals)

    def map_partitions[T](
        self, scope: Scope, table: str, function: Callable[[VersionedTable], T], by: Sequence[str] = ()
    ) -> Iterator[T]:
        yield function(scope.world.tables[table])

    def is_in_memory(self, table: str) -> bool:
        return True

    def truncate_at(self, as_of: int) -> TableProvider:
        return self  # the scope truncates `world.tables`


@dataclass(frozen=True, eq=False)
class FeatureInputs:
    """What features can read besides their rows. Its functions are called only by kinds that need them."""

    graph: FeatureGraph
    tables: Mapping[str, VersionedTable]
    labelled: Callable[[], LabelledRows] | None = None
    text_model: Callable[[str, str | None], TextModel] | None = None
    """Loads a model by name and revision."""
    provider: TableProvider = field(default_factory=InMemoryProvider)
    schemas: Mapping[str, TableSchema] = field(default_factory=dict)
    """The schema of each table as it has been read, including derived columns."""
    build_rows: Callable[[int], pd.DataFrame] | None = None
    """Builds the prediction rows that existed at a timestamp."""
    cache: ComputeCache = field(default_factory=ComputeCache, init=False, repr=False)
    """Results that depend only on these inputs. A copy made with `replace` starts with an empty cache."""

    def load_labelled_rows(self) -> LabelledRows:
        """Return the result of `labelled`, which is called once."""
        if self.labelled is None:
            raise FeatureproofError("reads the label, so `question` needs `rows` and `label`. Add them.")
        return self.cache.get_or_compute(LabelledRows, self.labelled)


@dataclass(frozen=True, eq=False)
class FittedStates:
    """The state of each fitted feature, by feature name."""

    states: dict[str, State] = field(default_factory=dict)
    cache: ComputeCache = field(default_factory=ComputeCache, init=False, repr=False)
    """Results that depend on these states, such as lookup indexes."""


class Scope:
    """Prediction rows, and every value computed for them so far.

    `rows` has a default index, the entity columns and `as_of` as timestamps in the project's zone. Every
    column and frame that a scope returns has the same index.
    """

    def __init__(
        self,
        world: FeatureInputs,
        rows: pd.DataFrame,
        fit: FittedStates | None = None,
        computed: Mapping[str, pd.DataFrame] | None = None,
    ) -> None:
        self.world = world
        self.graph = world.graph
        self.rows = rows
        self.fit = fit or FittedStates()
        self._frames = dict(computed or {})
        self._columns: dict[str, pd.Series] = {}
        self._cache = ComputeCache()
        self.requested_features: tuple[str, ...] = ()
        """The features that `compute_matrix` last had to compute, for kinds that share work among them."""

    def __len__(self) -> int:
        return len(self.as_of)

    @cached_property
    def as_of(self) -> Timestamps:
        return to_microseconds(self.rows["as_of"])

    def column(self, reference: str) -> pd.Series:
        """Return per row `as_of`, `row.column`, a feature's output, or `table.column` as known then."""
        if reference not in self._columns:
            self._columns[reference] = self._resolve_column(reference)
        return self._columns[reference]

    def numbers(self, reference: str) -> Floats:
        """Return `column(reference)` as float64 with NaN for null. The array may be read-only."""
        return to_floats(self.column(reference), reference)

    def get_or_compute[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the result of `build`, cached under `key` for these rows."""
        return self._cache.get_or_compute(key, build)

    def prepared[T](self, name: str, build: Callable[[], T]) -> T:
        """Return the result of `build`, such as a lookup index, cached with the state of feature `name`."""
        return self.fit.cache.get_or_compute(("prepared", name), build)

    def build_from_labels[T](self, name: str, build: Callable[[Scope, LabelledRows], T]) -> T:
        """Return `build` of all labelled rows and a scope over them, cached across batches.

        The feature `name` must itself exclude the labels that had not settled before a row's `as_of`.
        """
        labelled = self.world.load_labelled_rows()
        cache = self.fit.cache if self.graph.is_fitted(name) else self.world.cache
        return cache.get_or_compute(
            ("from labels", name), lambda: build(Scope(self.world, labelled.rows, self.fit), labelled)
        )

    def compute_feature(self, name: str) -> pd.DataFrame:
        """Return the output columns of the feature `name`."""
        if name not in self._frames:
            kind = self.graph.features[name]
            if kind.is_fitted and name not in self.fit.states:
                raise FeatureError(name, "has not been fitted. Run a night first.")
            state = self.fit.states.get(name, {})
            self._frames[name] = _attribute_errors(name, lambda: kind.compute(name, self, state))
        return self._frames[name]

    def compute_matrix(self, names: Iterable[str]) -> pd.DataFrame:
        """Return the output columns of the features `names` as one frame."""
        names = list(names)
        self.requested_features = tuple(name for name in names if name not in self._frames)
        frames = [self.compute_feature(name) for name in names]
        if not frames:
            return pd.DataFrame(index=self.rows.index)
        matrix = pd.concat(frames, axis=1) if len(frames) > 1 else frames[0]
        if not matrix.columns.is_unique:
            duplicate = matrix.columns[matrix.columns.duplicated()][0]
            raise FeatureproofError(f'two features both have a column "{duplicate}". Rename one of them.')
        return matrix

    def take_rows(self, rows: Mask | Indices, fit: FittedStates | None = None) -> Scope:
        """Return a scope over the selected `rows`, with `fit` and the values of unfitted features."""
        unfitted_frames = {
            name: take_rows(frame, rows)
            for name, frame in self._frames.items()
            if not self.graph.is_fitted(name)
        }
        return Scope(self.world, take_rows(self.rows, rows), fit, unfitted_frames)

    def set_feature_values(self, name: str, frame: pd.DataFrame) -> None:
        """Use `frame`, which was computed earlier, as the output of the feature `name`."""
        self._frames[name] = frame

    def has_feature_values(self, name: str) -> bool:
        return name in self._frames

    def fit_features(self, names: Iterable[str], label: Floats) -> FittedStates:
        """Fit the features `names`, and their upstream features, on this scope's rows and `label`.

        The scope then returns their training values, which differ from served values only where a kind
        excludes a row's own label.
        """
        for name in self.graph.get_upstream_features(names):
            kind = self.graph.features[name]
            if kind.is_fitted and name not in self.fit.states:
                _attribute_errors(name, partial(self._fit_feature, name, label))
        return self.fit

    def truncate_at(self, as_of: int) -> Scope:
        """Return the rows up to `as_of`, with inputs that contain only what was known before `as_of`."""
        tables = LazyMapping(self.world.tables, lambda name: self.world.tables[name].truncate_at(as_of))

        def load_settled_rows() -> LabelledRows:
            labelled = self.world.load_labelled_rows()
            return labelled.take_rows(labelled.settled < as_of)

        world = replace(
            self.world,
            tables=tables,
            labelled=self.world.labelled and load_settled_rows,
            provider=self.world.provider.truncate_at(as_of),
            build_rows=None,
        )
        return Scope(
            world, self.rows[self.as_of <= as_of].reset_index(drop=True), FittedStates(self.fit.states)
        )

    def _fit_feature(self, name: str, label: Floats) -> None:
        kind = self.graph.features[name]
        state = self.fit.states[name] = kind.fit(self, label)
        self._frames[name] = kind.compute_for_training(name, self, state, label)

    def _resolve_column(self, reference: str) -> pd.Series:
        edge = self.graph.resolve_reference(reference)
        column = edge.column or ""
        if edge.source == "table":
            return self.world.provider.lookup_column(self, edge.name, column)
        frame = self.rows if edge.source == "row" else self.compute_feature(edge.name)
        if column in frame:
            return frame[column]
        if edge.source == "feature" and column == edge.name and frame.shape[1] == 1:
            return frame.iloc[:, 0]
        owner = "the rows have" if edge.source == "row" else f"{edge.name} has"
        raise FeatureproofError(f'{owner} no column "{column}". {suggest_correction(column, frame.columns)}')


def _attribute_errors[T](name: str, function: Callable[[], T]) -> T:
    """Call `function`, and re-raise its errors as a `FeatureError` of the feature `name`."""
    try:
        with report_progress(f"computing {name}"):
            return function()
    except FeatureError, ConfigError, RunFailedError:  # already located, or not the feature's fault
        raise
    except FeatureproofError as error:
        raise FeatureError(name, str(error)) from error
