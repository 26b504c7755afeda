"""A feature that the search may suggest, with all or some of its output columns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from featureproof.discovery.profiling.names import NameAllocator
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.kinds.registry import get_kind_class

_LIST_OPTIONS = ("stats", "over")


@dataclass(frozen=True, eq=False)
class FeatureProposal:
    name: str
    entry: dict[str, Any]
    """The feature's options, as in the project file."""
    theme: str
    """The name of the candidate that it is grouped into."""
    dependency: FeatureProposal | None = None
    """The proposal whose output is this one's `of`."""

    @cached_property
    def kind(self) -> Kind:
        return get_kind_class(self.entry["kind"]).model_validate(self.entry)

    @property
    def columns(self) -> list[str]:
        return self.kind.outputs(self.name) or []

    def with_unique_name(self, name_allocator: NameAllocator) -> FeatureProposal:
        """Return a copy whose name and output columns are newly reserved in `name_allocator`."""
        return replace(
            self, name=name_allocator.allocate_name(self.name, lambda name: self.kind.outputs(name) or [])
        )

    def restrict_to_columns(self, columns: Collection[str]) -> FeatureProposal:
        """Return a copy with only the `stats` and `over` values that produce `columns`."""

        def list_required_values(option: str) -> list[str]:
            proposal_by_value = {
                value: replace(self, entry=self.entry | {option: [value]}) for value in self.entry[option]
            }
            return [
                value
                for value, proposal in proposal_by_value.items()
                if any(name in columns for name in proposal.columns)
            ]

        return replace(
            self,
            entry=self.entry
            | {name: list_required_values(name) for name in _LIST_OPTIONS if name in self.entry},
        )


def collect_kinds(proposals: Iterable[FeatureProposal]) -> dict[str, Kind]:
    """Return the kinds of `proposals` and of their dependencies, by feature name."""
    return {
        feature.name: feature.kind
        for proposal in proposals
        for feature in (proposal.dependency, proposal)
        if feature
    }
