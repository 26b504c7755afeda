"""Proposing row columns, lookups, and target encodings of their categories."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from featureproof.discovery.profiling.columns import MAX_CATEGORY_CARDINALITY, ColumnProfile
from featureproof.discovery.profiling.foreign_keys import format_join_option
from featureproof.discovery.profiling.names import NameAllocator, get_subject_name
from featureproof.discovery.search.proposal import FeatureProposal
from featureproof.discovery.search.space import Join, SearchSpace
from featureproof.ingestion.identifiers import to_snake_case

MIN_NESTING_SHARE = 0.9
"""A category is nested in another if it determines the other's value for this share of rows."""

TARGET_ENCODING_THEME = "label_rates"


def propose_row_features(space: SearchSpace) -> Iterator[FeatureProposal]:
    yield FeatureProposal(
        "moment", {"kind": "date_parts", "of": "as_of", "parts": ["weekday", "hour"]}, "calendar"
    )
    rows_config = space.dataset.definition.question.required_rows
    for name, column in space.row_columns.items():
        if column.has_variation and name != rows_config.as_of:
            yield from _propose_direct_feature(name, f"row.{name}", column, "column", "row_columns")
        if column.is_recurring_category:
            yield _propose_target_encoding([f"row.{name}"])
    if len(space.entity) > 1:
        yield _propose_target_encoding(
            [
                f"row.{name}"
                for name in sorted(space.entity, key=lambda name: -space.row_columns[name].distinct_count)
            ]
        )


def propose_lookup_features(
    space: SearchSpace, table: str, join: Join, name_allocator: NameAllocator
) -> Iterator[FeatureProposal]:
    columns = space.get_value_columns(table)
    if not space.is_implied(table, join):
        yield from _propose_explicit_lookups(table, join, columns, name_allocator)
        return
    for column in columns:
        yield from _propose_direct_feature(
            column.name, f"{table}.{column.name}", column, "lookup", f"{table}_columns"
        )
    categories = sorted(
        (profile for profile in columns if profile.is_recurring_category),
        key=lambda profile: profile.distinct_count,
    )
    other_entity_columns = [f"row.{name}" for name in space.entity if name not in join]
    for column in categories:
        yield _propose_target_encoding([f"{table}.{column.name}"])
        if other_entity_columns:
            yield _propose_target_encoding([f"{table}.{column.name}", *other_entity_columns])
    if len(join) == 1 and (levels := _find_hierarchy(space.get_frame(table), categories)):
        yield _propose_target_encoding(
            [*(f"{table}.{name}" for name in levels), *(f"row.{name}" for name in join)]
        )


def _propose_direct_feature(
    name: str, reference: str, column: ColumnProfile, kind: str, theme: str
) -> Iterator[FeatureProposal]:
    if column.role == "time":
        yield FeatureProposal(to_snake_case("since", name), {"kind": "elapsed", "of": reference}, theme)
    elif _is_usable_without_encoding(column):
        yield FeatureProposal(to_snake_case(name), {"kind": kind, "of": reference}, theme)


def _propose_explicit_lookups(
    table: str, join: Join, columns: list[ColumnProfile], name_allocator: NameAllocator
) -> Iterator[FeatureProposal]:
    """Propose lookups with an explicit `by`. A target encoding then reads the lookup's output."""
    subject_names = [get_subject_name(name) for name in join.values()]
    theme = to_snake_case(table, "by", *subject_names)
    for column in columns:
        entry = {"kind": "lookup", "of": f"{table}.{column.name}", "by": format_join_option(join)}
        lookup = FeatureProposal(to_snake_case(*subject_names, column.name), entry, theme)
        if _is_usable_without_encoding(column):
            yield lookup
        elif column.is_recurring_category:
            lookup = lookup.with_unique_name(name_allocator)
            yield FeatureProposal(
                f"{lookup.name}_rate", {"kind": "target_encode", "of": lookup.name}, theme, lookup
            )


def _is_usable_without_encoding(column: ColumnProfile) -> bool:
    return column.is_quantity or (
        column.role == "category" and column.distinct_count <= MAX_CATEGORY_CARDINALITY
    )


def _propose_target_encoding(levels: list[str]) -> FeatureProposal:
    name_levels = levels if len(levels) == 2 else levels[-1:]
    entry = {"kind": "target_encode", "of": levels if len(levels) > 1 else levels[0]}
    return FeatureProposal(
        to_snake_case(*map(get_subject_name, name_levels), "nested_rate" if len(levels) > 2 else "rate"),
        entry,
        TARGET_ENCODING_THEME,
    )


def _find_hierarchy(frame: pd.DataFrame, categories: list[ColumnProfile]) -> list[str]:
    """Return the longest chain of `categories` in which each is nested in the previous one.

    `categories` must be sorted by ascending cardinality.
    """
    codes = {
        profile.name: pd.factorize(frame[profile.name], use_na_sentinel=False)[0] for profile in categories
    }

    def is_nested_in(child: str, parent: str) -> bool:
        pairs, counts = np.unique(codes[child] * len(frame) + codes[parent], return_counts=True)
        modal_counts = pd.Series(counts).groupby(pairs // len(frame)).max()
        return modal_counts.sum() >= MIN_NESTING_SHARE * len(frame)

    chains: list[list[str]] = []
    for column in categories:
        parent_chains = [chain for chain in chains if is_nested_in(column.name, chain[-1])]
        chains.append([*max(parent_chains, key=len, default=[]), column.name])
    return max(chains, key=len, default=[])
