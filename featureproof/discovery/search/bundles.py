"""Grouping the best columns into candidates that do not depend on each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from featureproof.config.yaml_formatting import quote_sql_identifier
from featureproof.discovery.profiling.names import NameAllocator
from featureproof.discovery.search.proposal import FeatureProposal
from featureproof.discovery.search.pruning import ProposedColumn
from featureproof.discovery.search.ranking import ColumnImportance
from featureproof.ingestion.identifiers import to_snake_case

MAX_COLUMNS = 8
"""The maximum number of a theme's columns in one candidate, which keeps it readable."""
CORE_COLUMN_COUNT = 3


@dataclass(frozen=True)
class CandidateBundle:
    name: str
    proposals: list[FeatureProposal]


def group_by_theme(
    importances: Mapping[ProposedColumn, ColumnImportance],
) -> dict[str, list[list[ProposedColumn]]]:
    """Return the column sets to try in turn for each theme, with themes in descending order of total gain."""
    columns_by_theme: dict[str, list[ProposedColumn]] = {}
    for column in importances:
        columns_by_theme.setdefault(column.proposal.theme if column.proposal else "", []).append(column)
    ranked_themes = sorted(
        columns_by_theme,
        key=lambda theme: -sum(importances[column].gain for column in columns_by_theme[theme]),
    )
    return {theme: _list_selections(columns_by_theme[theme], importances) for theme in ranked_themes}


def _list_selections(
    columns: list[ProposedColumn], importances: Mapping[ProposedColumn, ColumnImportance]
) -> list[list[ProposedColumn]]:
    """Return the top columns by gain, the top by stable gain, and a smaller core of the latter.

    The smaller sets are tried because weak columns can mask a gain.
    """
    if len(columns) <= CORE_COLUMN_COUNT:
        return [columns]
    stable_columns = sorted(
        (column for column in columns if importances[column].stable_gain),
        key=lambda column: -importances[column].stable_gain,
    )
    selections = [columns[:MAX_COLUMNS], stable_columns[:MAX_COLUMNS], stable_columns[:CORE_COLUMN_COUNT]]
    return list({frozenset(selection): selection for selection in selections if selection}.values())


def build_bundle(
    theme: str, columns: Iterable[ProposedColumn], name_allocator: NameAllocator
) -> CandidateBundle:
    """Build a candidate from the features that produce `columns`, with new names from `name_allocator`."""
    columns = list(columns)
    names_by_proposal: dict[FeatureProposal, set[str]] = {}
    for column in (part for selected in columns for part in selected.ratio or [selected]):
        if column.proposal:
            names_by_proposal.setdefault(column.proposal, set()).add(column.name)
    proposals: list[FeatureProposal] = []
    new_names: dict[str, str] = {}
    for full_proposal, names in names_by_proposal.items():
        proposal = full_proposal.restrict_to_columns(names)
        if proposal.dependency:
            proposals.append(proposal.dependency.with_unique_name(name_allocator))
            proposal = replace(proposal, entry=proposal.entry | {"of": proposals[-1].name}, dependency=None)
        proposals.append(proposal.with_unique_name(name_allocator))
        new_names |= dict(zip(proposal.columns, proposals[-1].columns, strict=True))
    for numerator, denominator in (column.ratio for column in columns if column.ratio):
        numerator_name, denominator_name = (
            new_names.get(part.name, part.name) for part in (numerator, denominator)
        )
        entry = {
            "kind": "expression",
            "of": f"{quote_sql_identifier(numerator_name)} / {quote_sql_identifier(denominator_name)}",
        }
        proposals.append(
            FeatureProposal(
                to_snake_case(numerator.name, "over", denominator.name), entry, theme
            ).with_unique_name(name_allocator)
        )
    return CandidateBundle(
        name_allocator.allocate_name(theme) if len(proposals) > 1 else proposals[0].name, proposals
    )
