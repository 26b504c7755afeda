"""The lineage graph: what each feature reads, and the order in which features can be computed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Literal

from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.temporal.declaration import TableDeclaration

if TYPE_CHECKING:
    from featureproof.transforms.engine.kind import Kind


@dataclass(frozen=True)
class Edge:
    """One input of a feature. `name` is a table or a feature; a `column` of `None` means all of it."""

    source: Literal["table", "row", "feature", "label"]
    name: str = ""
    column: str | None = None
    is_join_key: bool = field(default=False, compare=False)
    """Whether the input is only a join key, and contributes no value."""

    def __str__(self) -> str:
        return ".".join(part for part in (self.name or self.source, self.column) if part)


LABEL = Edge("label")


@dataclass(frozen=True, eq=False)
class FeatureGraph:
    """The definitions that features are computed from. It holds no data."""

    entity: list[str]
    timezone: str
    tables: Mapping[str, TableDeclaration]
    features: Mapping[str, Kind]
    is_linear: bool = False
    """Whether the model is linear, for kinds that choose an encoding."""

    def resolve_reference(self, reference: str) -> Edge:
        """Return the edge for `as_of`, `row.column`, `table.column` or a feature's output."""
        if reference == "as_of":
            return Edge("row", column="as_of")
        if owner := self._find_producer(reference):
            return Edge("feature", owner, reference)
        prefix, dot, column = reference.partition(".")
        if dot and prefix == "row":
            return Edge("row", column=column)
        if dot:
            self.get_table(prefix)
            return Edge("table", prefix, column)
        if reference in self.tables:
            raise FeatureproofError(f'"{reference}" is a table. Name one of its columns: {reference}.COLUMN.')
        choices = [*self._outputs, *self.features, "as_of", *(f"row.{name}" for name in self.entity)]
        raise FeatureproofError(
            f'"{reference}" is not a feature\'s output, `table.column`, `row.column` or `as_of`. '
            + suggest_correction(reference, dict.fromkeys(choices))
        )

    def get_table(self, name: str) -> TableDeclaration:
        if name not in self.tables:
            raise FeatureproofError(f'there is no table "{name}". {suggest_correction(name, self.tables)}')
        return self.tables[name]

    def get_join_key(self, table: str) -> list[str]:
        """Return the columns that a lookup in `table` joins on by default."""
        return self.get_table(table).key or self.entity

    def qualify_left_key(self, name: str) -> str:
        """Return the reference for the left join key `name`. A bare name is the prediction row's column."""
        qualified = name.partition(".")[0] in {"row", *self.tables} and "." in name
        return name if qualified or (name not in self.entity and name in self._outputs) else f"row.{name}"

    def get_reference_edges(self, reference: str, is_join_key: bool = False) -> list[Edge]:
        """Return the edge of `reference` and, for `table.column`, the edges of its join keys."""
        edge = self.resolve_reference(reference)
        edges = [Edge(edge.source, edge.name, edge.column, is_join_key)]
        for column in self.get_join_key(edge.name) if edge.source == "table" else []:
            edges += [
                Edge("table", edge.name, column, is_join_key=True),
                Edge("row", column=column, is_join_key=True),
            ]
        return edges

    def get_edges(self, name: str) -> list[Edge]:
        """Return the direct inputs of the feature `name`."""
        if name not in self._edges:
            self._edges[name] = self.features[name].get_edges(self)
        return self._edges[name]

    def get_parents(self, name: str) -> list[str]:
        return list(dict.fromkeys(edge.name for edge in self.get_edges(name) if edge.source == "feature"))

    def get_upstream_features(self, names: Iterable[str]) -> list[str]:
        """Return the features `names` and all that they read, in topological order."""
        parents: dict[str, list[str]] = {}
        queue = list(names)
        for name in queue:
            if name not in parents:
                parents[name] = self.get_parents(name)
                queue += parents[name]
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            raise FeatureproofError(
                f"these features read one another in a cycle: {cycle}. Break it."
            ) from None

    def get_source_edges(self, names: Iterable[str]) -> list[Edge]:
        """Return the table columns, row columns and label that the features `names` read, at any depth."""
        edges = (edge for name in self.get_upstream_features(names) for edge in self.get_edges(name))
        return [edge for edge in edges if edge.source != "feature"]

    def is_fitted(self, name: str) -> bool:
        """Return whether the feature `name`, or any upstream feature, depends on the training rows."""
        return any(self.features[upstream].is_fitted for upstream in self.get_upstream_features([name]))

    @cached_property
    def _edges(self) -> dict[str, list[Edge]]:
        return {}

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return {column: name for name, kind in self.features.items() for column in kind.outputs(name) or []}

    @cached_property
    def _features_with_fitted_outputs(self) -> list[str]:
        return [name for name, kind in self.features.items() if kind.outputs(name) is None]

    def _find_producer(self, column: str) -> str | None:
        if column in self._outputs:
            return self._outputs[column]
        if column in self.features:
            return column
        return max(
            (name for name in self._features_with_fitted_outputs if column.startswith(f"{name}_")),
            key=len,
            default=None,
        )
