"""Prediction rows on a grid: each entity at each step at which it was known, or active."""

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.config.memory import get_memory_limit
from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.keys import KeyIndex, to_key_text
from featureproof.transforms.core.timestamps import (
    MIN_TIMESTAMP,
    NULL_TIMESTAMP,
    Timestamps,
    from_local_time,
    parse_timestamp,
    shift_timestamps,
    to_datetimes,
    to_local_time,
)
from featureproof.transforms.temporal.versioned_table import VersionedTable

MAX_ROWS = 200_000_000
MAX_STEPS = 5_000_000
BYTES_PER_ROW, BYTES_PER_FEATURE = 128, 8
"""The minimum memory of a row during label computation, and what each feature adds."""
DEFAULT_ANCHOR_DATE = "2024-01-01"
"""A Monday, from which steps are counted if `since` is not set."""


def build_grid_rows(
    definition: ModelDefinition, versioned_table: VersionedTable, since: int, max_as_of: int
) -> pd.DataFrame:
    """Return the grid rows from `since` to `max_as_of` inclusive, sorted by `as_of` and then entity."""
    options, entity = definition.question.required_rows, definition.question.entity
    keys = KeyIndex([versioned_table.get_column(name) for name in entity])
    needs_event = bool(options.after_each or options.active_within)
    is_eligible = (keys.codes >= 0) & ((versioned_table.happened_at != NULL_TIMESTAMP) | (not needs_event))
    if options.where:
        is_eligible &= versioned_table.match_condition(options.where)
    versions = np.flatnonzero(is_eligible)
    happened, known = versioned_table.happened_at[versions], versioned_table.known_at[versions]
    eligible_from = (
        np.maximum(known, happened) if needs_event else np.where(known == MIN_TIMESTAMP, happened, known)
    )
    first = (
        int(eligible_from.min(where=eligible_from > MIN_TIMESTAMP, initial=max_as_of))
        if since == MIN_TIMESTAMP
        else since
    )
    step = options.every or options.after_each or Duration("1d")
    grid = _build_steps(step, since, first, max_as_of, versioned_table.timezone)

    # Each version puts its entity on the steps from `start` up to, but without, `stop`.
    start = np.searchsorted(grid, eligible_from, "right")
    stop = np.full(len(versions), len(grid))
    if versioned_table.until is not None:
        stop = np.searchsorted(grid, versioned_table.until[versions], "right")
    if activity_window := options.after_each or options.active_within:
        stop = np.minimum(
            stop,
            np.searchsorted(
                shift_timestamps(grid, activity_window, versioned_table.timezone, -1), happened, "right"
            ),
        )

    codes, first_indices = np.unique(keys.codes[versions], return_index=True)
    entities = versioned_table.frame[entity].iloc[versions[first_indices]]
    ranks = np.zeros(keys.size, np.int64)
    ranks[codes] = rank_rows(entities)
    first_cells, lengths = _merge_intervals(ranks[keys.codes[versions]], start, stop, len(grid))
    check_grid_size(definition, int(lengths.sum()))
    entity_ranks, step_indices = _expand_intervals(first_cells, lengths, len(grid))
    rows = entities.iloc[np.argsort(ranks[codes])[entity_ranks]].reset_index(drop=True)
    return rows.assign(as_of=to_datetimes(grid[step_indices], versioned_table.timezone))


def sort_grid_rows(grid: pd.DataFrame, entity: list[str]) -> pd.DataFrame:
    """Sort the concatenated partitions of a grid into the order of an unpartitioned one."""
    order = np.lexsort((rank_rows(grid[entity]), grid["as_of"].array.asi8))
    return grid.iloc[order].reset_index(drop=True)


def check_grid_size(definition: ModelDefinition, row_count: int) -> None:
    """Raise if a grid of `row_count` rows exceeds `MAX_ROWS` or the memory limit."""
    if row_count > MAX_ROWS:
        raise _build_size_error(f"{row_count:,} rows, and the limit is {MAX_ROWS:,}")
    required_bytes, limit = (
        row_count * (BYTES_PER_ROW + BYTES_PER_FEATURE * len(definition.features)),
        get_memory_limit(),
    )
    if required_bytes > limit:
        raise _build_size_error(
            f"{row_count:,} rows, which need {required_bytes / 1e9:.1f} GB of memory, of {limit / 1e9:.1f} GB"
        )


def _build_steps(step: Duration, since: int, first: int, last: int, timezone: str) -> Timestamps:
    """Return the grid's timestamps, from the step at or before `first` up to `last`."""
    anchor = parse_timestamp(DEFAULT_ANCHOR_DATE, timezone, "the grid") if since == MIN_TIMESTAMP else since
    ends = np.array([anchor, first, last])
    origin, low, high = (to_local_time(ends, timezone) if step.is_calendar else ends).tolist()
    numbers = range((low - origin) // step.microseconds, (high - origin) // step.microseconds + 2)
    if len(numbers) > MAX_STEPS:
        raise _build_size_error(f"{len(numbers):,} steps, and the limit is {MAX_STEPS:,}")
    timestamps = origin + np.arange(numbers.start, numbers.stop) * step.microseconds
    timestamps = from_local_time(timestamps, timezone) if step.is_calendar else timestamps
    return timestamps[(timestamps >= since) & (timestamps <= last)]


def _merge_intervals(
    entity_ranks: Indices, start: Indices, stop: Indices, step_count: int
) -> tuple[Indices, Indices]:
    """Return the first cell and the length of each interval, without overlaps. Cells are entity-major."""
    is_nonempty = start < stop
    low, high = (
        entity_ranks[is_nonempty] * (step_count + 1) + start[is_nonempty],
        entity_ranks[is_nonempty] * (step_count + 1) + stop[is_nonempty],
    )
    low.sort()  # a union of runs does not depend on which start goes with which stop
    high.sort()
    low[1:] = np.maximum(low[1:], high[:-1])
    return low, high - low


def _expand_intervals(first_cells: Indices, lengths: Indices, step_count: int) -> tuple[Indices, Indices]:
    """Return the entity rank and step index of each cell of the intervals, sorted by step and then entity."""
    cells = np.repeat(first_cells - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    entity_ranks, step_indices = np.divmod(cells, step_count + 1)
    order = np.argsort(step_indices.astype(np.min_scalar_type(step_count)), kind="stable")
    return entity_ranks[order], step_indices[order]


def _build_size_error(size: str) -> FeatureproofError:
    return FeatureproofError(
        f"question.rows: the grid would have {size}. "
        "Lengthen `every`, move `since` later, or add `active_within`."
    )


def rank_rows(frame: pd.DataFrame) -> Indices:
    """Return each row's rank among the distinct rows, so that no order depends on the source's."""
    sortable = {
        index: to_key_text(values)
        if isinstance(values.dtype, pd.CategoricalDtype)
        else values.reset_index(drop=True)
        for index, (_, values) in enumerate(frame.items())
    }
    return pd.DataFrame(sortable).groupby(list(sortable), dropna=False).ngroup().to_numpy()
