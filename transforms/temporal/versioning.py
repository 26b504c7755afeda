"""Construction of a `VersionedTable` from source rows: timestamps, versions, deletions and label masking."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Indices, Mask, take_values, to_floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.kernels.restoration import find_restorations
from featureproof.transforms.core.kernels.version_order import are_versions_ordered, find_successors
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.sql import evaluate_condition, evaluate_expression
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    NULL_TIMESTAMP,
    Timestamps,
    parse_timestamps,
    shift_timestamps,
    to_datetime,
    to_datetimes,
)
from featureproof.transforms.temporal.declaration import TableDeclaration
from featureproof.transforms.temporal.version_order import rank_versions
from featureproof.transforms.temporal.versioned_table import ARRIVED_COLUMN, Restorations, VersionedTable

OPEN_END = int(np.datetime64("9000-01-01", "us").astype(np.int64))
"""A `valid_to` from this timestamp on, such as 9999-12-31, marks an open version."""


@dataclass(frozen=True)
class ObservedValidity:
    """When snapshots observed each row in the source. These bounds restrict the declared validity."""

    not_before: Timestamps
    """The earliest timestamp at which the row was readable; `MIN_TIMESTAMP` if unknown."""
    removed_at: Timestamps
    """When the row was observed to be removed from the source; `MAX_TIMESTAMP` while it is present."""
    origin_ids: Indices
    """An id that a row shares with the earlier rows that it overwrote."""
    last_absent_at: Timestamps | None = None
    """The timestamp of the last snapshot without the row. An earlier `valid_to` is backdated."""


def add_derived_columns(
    name: str,
    frame: pd.DataFrame,
    declaration: TableDeclaration,
    timezone: str,
    masked_columns: Collection[str] = (),
) -> pd.DataFrame:
    """Return `frame` with its timestamps in the project's `timezone` and the declared `columns` added.

    `masked_columns` are set to null, also as inputs of derived columns. `name` is the table's name.
    """
    frame, masked_columns = frame.copy(deep=False), {column.casefold() for column in masked_columns}

    def normalize_column(column: str, values: pd.Series) -> None:
        if column.casefold() in masked_columns:
            values = take_values(values, np.full(len(values), -1))
        elif values.dtype.kind == "M" and isinstance(values.dtype, np.dtype):
            source_timezone = declaration.timezone or timezone
            values = to_datetimes(
                parse_timestamps(values, source_timezone, f"{name}.{column}").start, timezone
            )
        elif isinstance(values.dtype, pd.DatetimeTZDtype) and str(values.dtype.tz) != timezone:
            values = values.dt.tz_convert(timezone)
        elif column not in declaration.columns:
            return
        frame[column] = values

    for column in list(frame):
        normalize_column(column, frame[column])
    for column, sql in declaration.columns.items():
        normalize_column(column, evaluate_expression(sql, frame, timezone, f"tables.{name}.columns.{column}"))
    return frame


def parse_declared_times(
    name: str, raw_frame: pd.DataFrame, frame: pd.DataFrame, declaration: TableDeclaration, timezone: str
) -> tuple[Timestamps | None, Timestamps]:
    """Return each row's event time (None without `happened_at`) and its declared known-at time.

    `frame` is `raw_frame` after `add_derived_columns`. A null known-at time becomes `MAX_TIMESTAMP`.
    """

    def parse_bounds(column: str) -> tuple[Timestamps, Timestamps]:
        # Only the raw column shows which local times are ambiguous.
        values = (frame if column in declaration.columns else raw_frame)[column]
        bounds = parse_timestamps(values, declaration.timezone or timezone, f"{name}.{column}")
        return bounds.start, bounds.end

    happened, happened_end = (
        parse_bounds(declaration.happened_at) if declaration.happened_at else (None, None)
    )
    if declaration.known_at:
        known = parse_bounds(declaration.known_at)[1]
    elif declaration.delay and happened_end is not None:
        known = shift_timestamps(happened_end, declaration.delay, timezone)
    else:
        return happened, np.full(len(frame), MIN_TIMESTAMP)
    if known.min(initial=0) == NULL_TIMESTAMP:
        known = np.where(known == NULL_TIMESTAMP, MAX_TIMESTAMP, known)
    return happened, known


def build_versions(
    name: str,
    raw_frame: pd.DataFrame,
    declaration: TableDeclaration,
    timezone: str,
    observed: ObservedValidity | None = None,
) -> VersionedTable:
    """Return one version per row of `raw_frame`, valid until its successor or its `valid_to`.

    `filter_valid_versions` applies deletions, `where` and restorations.
    """
    frame = add_derived_columns(name, raw_frame, declaration, timezone)
    happened, declared = parse_declared_times(name, raw_frame, frame, declaration, timezone)
    known, until = declared, None
    if observed:
        known, until = np.maximum(declared, observed.not_before), observed.removed_at
        known = np.where(known < until, known, MAX_TIMESTAMP)
    key = declaration.key or []
    table = VersionedTable(name, frame, timezone, key, known if happened is None else happened, known, until)
    valid_to = _read_valid_to(name, raw_frame, frame, declaration, timezone)
    if key:
        table = _end_replaced_versions(table, declaration, declared, valid_to)
    if valid_to is None:
        return table
    if observed and not declaration.overwritten:
        valid_to = _apply_later_closures(valid_to, observed)
    # A version is visible only up to its `valid_to`, so that column is null in every visible version.
    masked = add_derived_columns(name, raw_frame, declaration, timezone, declaration.end_columns)
    ends = valid_to if table.until is None else np.minimum(table.until, valid_to)
    restorations = table.restorations and table.restorations.clip(end=valid_to)
    return replace(table, frame=masked, ends=ends, restorations=restorations, _memo={})


def filter_valid_versions(table: VersionedTable, declaration: TableDeclaration) -> VersionedTable:
    """Return the versions that are ever visible. A deletion or `where` mismatch only ends its predecessor."""
    table = table.append_restorations()
    if table.is_only_replaced and not (declaration.deleted or declaration.where):
        return table
    is_valid = table.known_at < (MAX_TIMESTAMP if table.until is None else table.until)
    if declaration.deleted:
        flags = to_floats(table.get_column(declaration.deleted), f"{table.name}.{declaration.deleted}")
        is_valid &= np.nan_to_num(flags) == 0
    if declaration.where:
        is_valid &= evaluate_condition(
            declaration.where,
            table.frame,
            table.timezone,
            f"tables.{table.name}.where",
        )
    filtered = table if is_valid.all() else table.take_versions(is_valid)
    never_expires = filtered.until is not None and filtered.until.min(initial=MAX_TIMESTAMP) == MAX_TIMESTAMP
    return replace(filtered, ends=None, _memo={}) if never_expires else filtered


def mask_until_settled(
    table: VersionedTable, settle_times: Timestamps, masked_frame: pd.DataFrame
) -> VersionedTable:
    """Split each version in two: its row of `masked_frame` until `settle_times`, then the unmasked row."""
    until = np.full(len(settle_times), MAX_TIMESTAMP) if table.until is None else table.until
    arrived = {ARRIVED_COLUMN: np.tile(table.arrived_at, 2)}
    return VersionedTable(
        table.name,
        pd.concat([masked_frame, table.frame], ignore_index=True).assign(**arrived),
        table.timezone,
        table.key,
        np.tile(table.happened_at, 2),
        np.concatenate([table.known_at, np.maximum(table.known_at, settle_times)]),
        np.concatenate([np.minimum(until, settle_times), until]),
        table.restorations and table.restorations.split(settle_times),
    )


def _read_valid_to(
    name: str, raw_frame: pd.DataFrame, frame: pd.DataFrame, declaration: TableDeclaration, timezone: str
) -> Timestamps | None:
    """Return each version's declared end, or `MAX_TIMESTAMP`; None if the table has no `valid_to`.

    The column is read as `known_at` is, and shifted by the table's `delay`, so that a version ends exactly
    when the one that starts at its `valid_to` becomes known.
    """
    if not (column := declaration.valid_to):
        return None
    values = (frame if column in declaration.columns else raw_frame)[column]
    ends = parse_timestamps(values, declaration.timezone or timezone, f"{name}.{column}").end
    ends = np.where((ends == NULL_TIMESTAMP) | (ends >= OPEN_END), MAX_TIMESTAMP, ends)
    return shift_timestamps(ends, declaration.delay, timezone) if declaration.delay else ends


def _apply_later_closures(valid_to: Timestamps, observed: ObservedValidity) -> Timestamps:
    """Return `valid_to`, with a value that a later snapshot filled in also applied to the overwritten row.

    A value from before the last snapshot that lacked it is backdated, and holds only once it was observed.
    """
    if observed.last_absent_at is None:
        return valid_to
    closures = np.flatnonzero(
        (observed.not_before != MIN_TIMESTAMP)
        & (observed.last_absent_at <= valid_to)
        & (valid_to != MAX_TIMESTAMP)
    )
    rewritten = np.flatnonzero(observed.removed_at != MAX_TIMESTAMP)
    pairs = pd.merge(
        pd.DataFrame(
            {"origin": observed.origin_ids[rewritten], "at": observed.removed_at[rewritten], "old": rewritten}
        ),
        pd.DataFrame(
            {"origin": observed.origin_ids[closures], "at": observed.not_before[closures], "new": closures}
        ),
    )
    result = valid_to.copy()
    np.minimum.at(result, pairs["old"].to_numpy(), valid_to[pairs["new"].to_numpy()])
    return result


def _end_replaced_versions(
    table: VersionedTable,
    declaration: TableDeclaration,
    declared: Timestamps,
    valid_to: Timestamps | None,
) -> VersionedTable:
    """End each version at the next version of its key. Exact duplicates count once.

    Versions are ordered by `declared`, so an old version that is observed late cannot replace a newer one.
    """
    keys, removed_at = table.get_key_index(table.key), table.until
    if removed_at is None and are_versions_ordered(keys.codes, keys.size, table.known_at):
        return replace(table, ends="when replaced")
    codes, is_dated = keys.codes, not (declaration.static or declaration.overwritten)
    if declaration.where and not (is_dated or declaration.sequence):
        # Such a source holds one version of each row, so a row that fails `where` replaces no other.
        location = f"tables.{table.name}.where"
        codes = np.where(
            evaluate_condition(declaration.where, table.frame, table.timezone, location),
            codes,
            -1,
        )
    sequence = table.get_column(declaration.sequence) if declaration.sequence else None
    ranks = rank_versions(codes, declared, sequence, valid_to)
    replaced, earlier, later = find_successors(codes, keys.size, ranks, table.known_at)
    _raise_if_conflicting(table, earlier, later, is_dated=is_dated)
    if removed_at is None:
        return replace(table, ends=replaced)
    replaced = np.full(len(codes), MAX_TIMESTAMP) if replaced is None else replaced
    restorations = Restorations(
        *find_restorations(codes, keys.size, ranks, table.known_at, removed_at, replaced)
    )
    return replace(table, ends=np.minimum(removed_at, replaced), restorations=restorations)


def _raise_if_conflicting(table: VersionedTable, left: Indices, right: Indices, *, is_dated: bool) -> None:
    """Raise unless the tied versions at `left` and `right` are equal in every column.

    `is_dated` says whether the table declares a time for each version.
    """
    if not len(left):
        return
    for column in table.frame:
        differs = find_differences(
            take_values(table.frame[column], left),
            take_values(table.frame[column], right),
        )
        if differs.any():
            row = left[differs.argmax()]
            key = ", ".join(f"{name} = {to_key_text(table.frame[name].iloc[[row]])[0]}" for name in table.key)
            known = table.known_at[row]
            time_clause = (
                "" if known == MIN_TIMESTAMP else f", both known at {to_datetime(known, table.timezone)}"
            )
            hint = "" if is_dated else ", or keep one with `where`"
            raise FeatureproofError(
                f'{table.name}: the key {key} has two versions that differ in "{column}"{time_clause}. '
                "If they are changes to one row, order them with `sequence: COLUMN`. "
                f"If they are different rows, add a column to `key`{hint}."
            )


def find_differences(left: pd.Series, right: pd.Series) -> Mask:
    """Return a mask of the rows in which two columns of the same dtype differ. Null equals null."""
    if left.dtype.type in (list, dict):  # Arrow cannot compare lists and structs
        return np.array(
            [
                repr(left_value) != repr(right_value)
                for left_value, right_value in zip(left, right, strict=True)
            ],
            bool,
        )
    return ~((left == right).fillna(False).to_numpy(bool) | (left.isna() & right.isna()).to_numpy())
