"""Proposing window aggregates over an event table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from featureproof.config.yaml_formatting import quote_sql_identifier, quote_sql_literal
from featureproof.discovery.profiling.columns import MAX_CATEGORY_CARDINALITY, TIME_PARTS
from featureproof.discovery.profiling.foreign_keys import format_join_option
from featureproof.discovery.profiling.names import get_subject_name
from featureproof.discovery.search.proposal import FeatureProposal
from featureproof.discovery.search.space import Grouping, Join, SearchSpace
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.transforms.core.durations import DAY, Duration
from featureproof.transforms.core.timestamps import to_local_time

STANDARD_WINDOWS = [
    Duration(text) for text in ("1h", "3h", "1d", "3d", "7d", "14d", "28d", "56d", "90d", "180d", "365d")
]
MAX_FILTER_VALUES = 6
"""The number of a category's most frequent values that each get a `where` filter."""


def propose_window_features(space: SearchSpace, table: str) -> Iterator[FeatureProposal]:
    table_config = space.dataset.definition.tables[table]
    groupings = list(space.list_groupings(table))
    if table_config.happened_at or (table_config.known_at and not table_config.key):
        windows, has_event_time = _choose_windows(space), True
        groupings = groupings or [Grouping({}, True)]
    elif not any(name == table for name, _ in space.lookups):
        windows, has_event_time = [], False
    else:
        return
    for grouping in groupings:
        yield from _propose_for_grouping(
            space, table, grouping, windows, has_event_time, is_primary=grouping is groupings[0]
        )


def _propose_for_grouping(
    space: SearchSpace,
    table: str,
    grouping: Grouping,
    windows: list[str],
    has_event_time: bool,
    is_primary: bool,
) -> Iterator[FeatureProposal]:
    by = grouping.by
    is_by_entity = by == {name: name for name in space.entity}
    suffix = [] if is_by_entity else ["by", *map(get_subject_name, by.values())] if by else ["overall"]
    theme = to_snake_case(table, "history", *suffix)

    def propose_window(
        name: str, of: str, stats: list[str], over: list[str], **options: Any
    ) -> FeatureProposal:
        entry = {"kind": "window", "of": of, "stats": stats, "over": over, **options}
        return FeatureProposal(
            to_snake_case(name, *suffix),
            entry if is_by_entity else entry | {"by": format_join_option(by)},
            theme,
        )

    coarse_windows = [*windows[1::2], "all"]
    yield propose_window(table, table, ["count"], [*windows, "all"])
    if has_event_time:
        yield propose_window(f"{table}_timing", table, ["since_last", "since_first", "mean_gap"], ["all"])
    if not grouping.is_direct:
        return
    for column in space.get_value_columns(table):
        of = f"{table}.{column.name}"
        if column.name.lower() in TIME_PARTS:
            continue
        if column.is_quantity:
            stats = ["sum", "mean", "max", "std"] if is_primary and column.role == "number" else ["mean"]
            yield propose_window(column.name, of, stats, [*windows[:1], *coarse_windows])
        if (
            has_event_time
            and is_primary
            and (
                column.is_quantity
                or (column.is_recurring_category and column.distinct_count <= MAX_CATEGORY_CARDINALITY)
            )
        ):
            yield propose_window(f"latest_{column.name}", of, ["last"], ["all"])
        if column.is_recurring_category and column.name not in by:
            yield propose_window(column.name, of, ["distinct"], coarse_windows)
    for name, where in _propose_filters(space, table, by) if is_primary else ():
        yield propose_window(f"{table}_{name}", table, ["count"], coarse_windows, where=where)
        if has_event_time:
            yield propose_window(f"{table}_{name}_timing", table, ["since_last"], ["all"], where=where)


def _propose_filters(space: SearchSpace, table: str, by: Join) -> Iterator[tuple[str, str]]:
    """Yield (name, condition) for the label's filter, flags, small categories and often-zero numbers."""
    label = space.dataset.definition.question.label
    if label and label.where and label.events and label.events.of.partition(".")[0] == table:
        yield "like_the_label", label.where
    for column in space.get_value_columns(table):
        values, name = space.get_frame(table)[column.name], quote_sql_identifier(column.name)
        if column.role == "flag":
            yield column.name, name
        elif column.role == "number" and 0.2 < (values.dropna() <= 0).mean() < 1:
            yield f"with_{column.name}", f"{name} > 0"
        elif (
            column.is_recurring_category
            and column.distinct_count <= MAX_CATEGORY_CARDINALITY
            and column.name not in by
        ):
            counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            for value in counts.index[:MAX_FILTER_VALUES]:
                yield (
                    str(value)[:30],
                    f"{name} = {quote_sql_literal(value) if isinstance(value, str) else value}",
                )


def _choose_windows(space: SearchSpace) -> list[str]:
    """Return window durations near the label's window or, without one, from the resolution of `as_of`."""
    dataset = space.dataset
    question, as_of = dataset.definition.question, dataset.examples.scope.as_of
    horizon = question.label.within if question.label else None
    if horizon:
        target_microseconds = [horizon.microseconds * multiple for multiple in (1 / 4, 1, 2, 4)]
    elif (to_local_time(as_of, dataset.definition.timezone) % DAY).any():
        target_microseconds = [DAY / 8, DAY, 7 * DAY, 28 * DAY]
    else:
        target_microseconds = [DAY, 7 * DAY, 28 * DAY, 90 * DAY]
    nearest_windows = [
        min(STANDARD_WINDOWS, key=lambda window: abs(np.log(window.microseconds / target)))
        for target in target_microseconds
    ]
    row_intervals = [question.required_rows.after_each] if question.required_rows.after_each else []
    return [
        str(window)
        for window in sorted(
            {*row_intervals, *nearest_windows}, key=lambda window: (window.microseconds, window)
        )
    ]
