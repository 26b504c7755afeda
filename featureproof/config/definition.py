"""The model definition: every option that determines what a model computes. It is stored with the model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from featureproof.config.document import ConfigPath
from featureproof.config.entries import Feature, get_feature_semantics, serialize_feature
from featureproof.config.prediction_task import PredictionTask
from featureproof.config.project_config import ProjectConfig
from featureproof.config.table import TableConfig
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.sql import get_referenced_columns
from featureproof.transforms.engine.graph import LABEL, Edge, FeatureGraph
from featureproof.transforms.models.learners import Learner, Linear
from featureproof.transforms.models.learners.option_changes import (
    FlatOptions,
    apply_options,
    get_learning_options,
)
from featureproof.transforms.selection import AnyStep


@dataclass(frozen=True)
class ColumnUse:
    """A read of a column or feature, and the path in the project file that causes it."""

    edge: Edge
    config_path: ConfigPath
    role: Literal["value", "time", "flag"] = "value"


@dataclass(frozen=True)
class LearnerChange:
    """A candidate's or an override's change to how a model learns. Field names are stored in model files."""

    digest: str
    """Identifies the change. For a `tune` candidate, it does not depend on the search's result."""
    options: FlatOptions
    previous: FlatOptions
    """All learning options before the change."""


@dataclass(frozen=True, eq=False)
class ModelDefinition:
    """The tables, prediction task, features, selection steps and learner of one model."""

    timezone: str
    tables: dict[str, TableConfig]
    question: PredictionTask
    features: dict[str, Feature]
    """The modelled features and their upstream features."""
    modelled: list[str]
    """The names of the features whose columns go into the model."""
    selection: list[AnyStep]
    model: Learner
    learner_changes: tuple[LearnerChange, ...] = ()
    """The changes that `model` includes, oldest first. They represent its options in `fingerprint`."""

    @classmethod
    def from_config(cls, config: ProjectConfig) -> ModelDefinition:
        """Build the definition of a whole project file, with its `features:` as the modelled features."""
        features = {name: kind for _, name, kind in config.list_feature_entries()}
        modelled = list(config.features)
        return cls(
            config.timezone,
            config.tables,
            config.question,
            features,
            modelled,
            config.selection,
            config.model,
        )

    @cached_property
    def graph(self) -> FeatureGraph:
        linear = isinstance(self.model, Linear)
        return FeatureGraph(self.question.entity, self.timezone, self.tables, self.features, linear)

    def select_features(self, names: Iterable[str]) -> ModelDefinition:
        """Return a definition that models `names`, without unused features, tables or derived columns."""
        modelled = list(names)
        upstream = set(self.graph.get_upstream_features(modelled))
        features = {name: kind for name, kind in self.features.items() if name in upstream}
        used_columns: dict[str, set[str]] = {}
        for use in replace(self, features=features).iter_uses():
            if use.edge.source == "table":
                used_columns.setdefault(use.edge.name, set()).update(filter(None, [use.edge.column]))
        tables = {
            name: _prune_derived_columns(table, used_columns[name])
            for name, table in self.tables.items()
            if name in used_columns
        }
        return replace(self, tables=tables, features=features, modelled=modelled)

    def change_learner(self, digest: str, options: FlatOptions) -> ModelDefinition:
        """Return a copy whose learner has `options`, or raise `ValidationError` if they do not suit it."""
        change = LearnerChange(digest, options, get_learning_options(self.model))
        model = apply_options(self.model, options)
        return replace(self, model=model, learner_changes=(*self.learner_changes, change))

    def merge_with(self, other: ModelDefinition) -> ModelDefinition:
        """Return a copy that also has the features, tables and derived columns that only `other` has."""
        tables = other.tables | {
            name: table.model_copy(
                update={"columns": _add_missing_entries(table.columns, other.tables[name].columns)}
            )
            if name in other.tables
            else table
            for name, table in self.tables.items()
        }
        return replace(self, tables=tables, features=_add_missing_entries(self.features, other.features))

    def with_table_locations(self, tables: Mapping[str, TableConfig]) -> ModelDefinition:
        """Return a copy whose tables take their locations and checks from `tables`, since data may move."""
        relocated = {
            name: table.with_location_of(tables[name])
            for name, table in self.tables.items()
            if name in tables
        }
        return replace(self, tables=self.tables | relocated)

    def get_semantics(self) -> dict[ConfigPath, Any]:
        """Return the options that a verdict or a champion is bound to, by config path.

        Keys and values feed stored fingerprints, so their spelling must not change.
        """
        return {
            ("timezone",): self.timezone,
            ("question",): self.question.to_dict(),
            ("selection",): [step.to_dict() for step in self.selection],
            ("model", "kind"): self.model.kind,
            **{("tables", name): table.get_semantics() for name, table in self.tables.items()},
            **{("features", name): get_feature_semantics(kind) for name, kind in self.features.items()},
        }

    @cached_property
    def fingerprint(self) -> str:
        return compute_digest(
            sorted(self.modelled),
            {repr(config_path): options for config_path, options in self.get_semantics().items()},
            *(change.digest for change in self.learner_changes),
        )

    def fingerprint_feature(self, feature: str) -> str:
        """Return a digest that is equal for all definitions in which `feature` has the same values."""
        return replace(self.select_features([feature]), selection=[], learner_changes=()).fingerprint

    def has_same_feature(self, other: ModelDefinition, feature: str) -> bool:
        """Return whether both definitions have `feature`, with the same fingerprint."""
        in_both = feature in self.features and feature in other.features
        return in_both and self.fingerprint_feature(feature) == other.fingerprint_feature(feature)

    def iter_uses(self) -> Iterator[ColumnUse]:
        """Yield every read by the features and by the prediction task."""
        for name in self.features:
            yield from self.expand_edges(self.graph.get_edges(name), ("features", name))
        yield from self.iter_task_uses()

    def iter_task_uses(self) -> Iterator[ColumnUse]:
        """Yield every read by the prediction task's rows and label."""
        rows, label = self.question.rows, self.question.label
        if rows:
            config_path = ("question", "rows")
            for name in self.question.entity:
                yield ColumnUse(Edge("table", rows.table, name, is_join_key=True), ("question", "entity"))
            for name in get_referenced_columns(rows.where) if rows.where else ():
                yield ColumnUse(Edge("table", rows.table, name), (*config_path, "where"))
            if rows.as_of:
                yield ColumnUse(Edge("table", rows.table, rows.as_of), (*config_path, "as_of"), "time")
        if label and label.events:
            yield from self.expand_edges(label.events.get_edges(self.graph), ("question", "label"))
        if label and label.column and rows:
            yield ColumnUse(Edge("table", rows.table, label.column), ("question", "label", "column"))
        if label and label.known_at and rows:
            yield ColumnUse(
                Edge("table", rows.table, label.known_at), ("question", "label", "known_at"), "time"
            )

    def expand_edges(self, edges: Iterable[Edge], config_path: ConfigPath) -> Iterator[ColumnUse]:
        """Yield a use per edge and, for a `row.column` edge, a use of the row table's column too."""
        rows = self.question.rows
        for edge in edges:
            yield ColumnUse(edge, config_path)
            if edge.source == "row" and edge.column != "as_of" and rows and rows.as_of:
                yield ColumnUse(Edge("table", rows.table, edge.column, edge.is_join_key), config_path)

    def without_features(self) -> ModelDefinition:
        """Return a copy without features, for workers, which may be unable to load a custom kind."""
        return replace(self, features={}, modelled=[], selection=[])

    def get_source_tables(self, names: Iterable[str]) -> list[str]:
        """Return the tables that features `names` read, including the task's if they read the label."""
        edges = self.graph.get_source_edges(names)
        edges += [use.edge for use in self.iter_task_uses()] if LABEL in edges else []
        return list(dict.fromkeys(edge.name for edge in edges if edge.source == "table"))

    def get_masked_columns(self, table: str) -> set[str]:
        """Return the casefolded names of the columns of `table` that are masked until the label settles."""
        rows, label = self.question.rows, self.question.label
        if not (rows and rows.as_of and label and label.column):
            return set()
        row_table = self.tables.get(rows.table)
        if not (row_table and row_table.shares_rows_with(self.tables[table])):
            return set()
        label_columns = row_table.get_upstream_columns(filter(None, [label.column, label.known_at]))
        request_columns = row_table.get_upstream_columns([*self.question.entity, *(row_table.key or [])])
        # `as_of` reveals its source column if it has only one.
        as_of_columns = row_table.get_upstream_columns([rows.as_of])
        request_columns |= (
            as_of_columns
            if len(_casefold_names(as_of_columns) - _casefold_names(row_table.columns)) <= 1
            else {rows.as_of}
        )
        return _casefold_names(label_columns) - _casefold_names(request_columns)

    def to_dict(self) -> dict[str, Any]:
        learner_changes = [asdict(change) for change in self.learner_changes]
        return {
            "timezone": self.timezone,
            "tables": {name: table.to_dict() for name, table in self.tables.items()},
            "question": self.question.to_dict(),
            "features": {name: serialize_feature(kind) for name, kind in self.features.items()},
            "modelled": self.modelled,
            "selection": [step.to_dict() for step in self.selection],
            "model": self.model.to_dict(),
        } | ({"learner_changes": learner_changes} if learner_changes else {})

    @classmethod
    def from_dict(cls, data: dict[str, Any], directory: Path | None = None) -> ModelDefinition:
        """Invert `to_dict`. Custom kinds may import modules from `directory`."""
        return _get_type_adapter().validate_python(data, context={"directory": directory})


@cache
def _get_type_adapter() -> TypeAdapter[ModelDefinition]:
    return TypeAdapter(ModelDefinition)


def _prune_derived_columns(table: TableConfig, used_columns: set[str]) -> TableConfig:
    required_columns = _casefold_names(table.get_upstream_columns([*used_columns, *table.declared_columns]))
    columns = {name: sql for name, sql in table.columns.items() if name.casefold() in required_columns}
    return table.model_copy(update={"columns": columns})


def _add_missing_entries(entries: dict[str, Any], other_entries: dict[str, Any]) -> dict[str, Any]:
    return entries | {name: entry for name, entry in other_entries.items() if name not in entries}


def _casefold_names(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names}
