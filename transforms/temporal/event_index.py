"""A table's versions sorted by join key and time. The index is shared by features and requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Indices, take_values
from featureproof.transforms.core.kernels import search
from featureproof.transforms.core.kernels.compilation import Int32s, Int64s
from featureproof.transforms.core.kernels.grouping import (
    SortedGroups,
    group_by_time,
    split_by_workload,
    to_read_only,
)
from featureproof.transforms.core.kernels.version_order import collect_visibility_changes
from featureproof.transforms.core.keys import Codes, KeyIndex, to_key_text
from featureproof.transforms.core.threads import map_parallel, split_per_thread
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, NULL_TIMESTAMP, Timestamps
from featureproof.transforms.temporal.versioned_table import VersionedTable


def get_join_keys(columns: Sequence[pd.Series], row_count: int) -> Sequence[pd.Series]:
    """Return `columns`; if it is empty, a constant column that puts all `row_count` rows in one group."""
    return columns or [pd.Series(np.zeros(row_count, np.int64))]


def find_indices_before(grouped: SortedGroups, groups: Codes, timestamps: Timestamps) -> Int64s:
    """Return the index in `grouped` of each group's last row strictly before its timestamp, or -1."""
    groups, timestamps, indices = (
        to_read_only(groups),
        to_read_only(timestamps),
        np.empty(len(groups), np.int64),
    )
    map_parallel(
        lambda chunk: search.find_last_before(
            grouped.offsets, grouped.times, groups[chunk], timestamps[chunk], indices[chunk]
        ),
        split_per_thread(len(groups)),
    )
    return indices


@dataclass(frozen=True)
class VisibilityChanges:
    """Late arrivals and expirations, which `EventIndex.horizon` does not cover. Empty if there are none."""

    since: Timestamps
    """A version, indexed as in `EventIndex.grouped`, is visible while `since < as_of <= until`."""
    until: Timestamps
    timed: SortedGroups
    """The changes, sorted by group and timestamp."""
    indices: Int32s
    """Per change, the index of the version that arrives, or the bitwise complement of one that expires."""


class EventIndex:
    """The versions of `table`, sorted by `times` within each code of `keys`.

    With `tie_breaker`, versions with equal times are ordered by arrival, then key, then that column. With
    `only`, the index has only the versions with those key codes.
    """

    def __init__(
        self,
        table: VersionedTable,
        keys: KeyIndex,
        times: Timestamps,
        tie_breaker: str | None = None,
        key_codes: Codes | None = None,
    ) -> None:
        self.table = table
        self.keys = keys
        self._times = times
        codes = (
            np.where(times == NULL_TIMESTAMP, -1, keys.codes)
            if times.min(initial=0) == NULL_TIMESTAMP
            else keys.codes
        )
        if key_codes is None:
            self.grouped = group_by_time(codes, times, keys.size)
        else:
            is_requested = np.zeros(keys.size + 1, bool)
            is_requested[key_codes] = True
            rows = np.flatnonzero(is_requested[codes])
            subset = group_by_time(codes[rows], times[rows], keys.size)
            self.grouped = SortedGroups(subset.offsets, rows[subset.order].astype(np.int32), subset.times)
        if tie_breaker is not None:
            self._break_ties(tie_breaker)

    def find_latest_versions(self, groups: Codes, as_of: Timestamps) -> Indices:
        """Return each group's latest valid version at `as_of`, or -1. `times` must be known-at times."""
        indices = find_indices_before(self.grouped, groups, as_of)
        versions = self._get_version_indices(indices)
        if len(self.table.find_expired(versions, self.keys, as_of)):
            search.rewind_to_valid_version(
                self._longer_lived_links, self._until, to_read_only(as_of), indices
            )
            return self._get_version_indices(indices)
        return versions

    def _get_version_indices(self, indices: Int64s) -> Indices:
        return np.where(indices < 0, -1, self.grouped.order[indices]) if len(self.grouped.order) else indices

    @cached_property
    def available_at(self) -> Timestamps:
        """When each version can first enter a window: the later of its event time and its known-at time."""
        known = self.table.known_at
        if known is self._times or (known <= self._times).all():
            return self.grouped.times
        available_at = self.grouped.reorder_values(known)
        return np.maximum(available_at, self.grouped.times, out=available_at)

    @cached_property
    def horizon(self) -> Timestamps:
        """The suffix minimum of `available_at` within each group. It bounds the end of every window."""
        if self.available_at is self.grouped.times:
            return self.available_at
        horizon = np.empty_like(self.available_at)
        offsets, available_at = self.grouped.offsets, self.available_at
        map_parallel(
            lambda group_range: search.compute_suffix_minimum(
                offsets[group_range[0] : group_range[1] + 1], available_at, horizon
            ),
            split_by_workload(offsets),
        )
        return horizon

    @cached_property
    def changes(self) -> VisibilityChanges:
        if self.table.until is None and (
            self.horizon is self.available_at or (self.available_at == self.horizon).all()
        ):
            no_timestamps, no_indices = np.zeros(0, np.int64), np.zeros(0, np.int32)
            return VisibilityChanges(
                no_timestamps,
                no_timestamps,
                SortedGroups(np.zeros(1, np.int64), no_indices, no_timestamps),
                no_indices,
            )
        offsets, versions = self.grouped.offsets, (self.available_at, self.horizon, self._until)
        since = np.empty_like(self.available_at)
        groups, timestamps, indices = collect_visibility_changes(offsets, *versions, since)
        timed = group_by_time(groups, timestamps, self.keys.size)
        return VisibilityChanges(since, self._until, timed, indices[timed.order])

    @cached_property
    def _until(self) -> Timestamps:
        until = self.table.until
        return (
            np.full(len(self.grouped.order), MAX_TIMESTAMP)
            if until is None
            else self.grouped.reorder_values(until)
        )

    @cached_property
    def _longer_lived_links(self) -> Int64s:
        links = np.empty_like(self._until)
        search.link_longer_lived_versions(self.grouped.offsets, self._until, links)
        return links

    def _break_ties(self, column: str) -> None:
        order, times = self.grouped.order, self.grouped.times
        ties_with_previous = np.zeros(len(order) + 1, bool)
        ties_with_previous[1:-1] = times[1:] == times[:-1]
        ties_with_previous[self.grouped.offsets] = False
        indices = np.flatnonzero(ties_with_previous[:-1] | ties_with_previous[1:])
        if not len(indices):
            return
        rows = order[indices]
        sort_keys = [
            pd.Series(np.cumsum(~ties_with_previous[indices])),
            pd.Series(self.table.arrived_at[rows]),
        ]
        sort_keys += [take_values(self.table.get_column(name), rows) for name in [*self.table.key, column]]
        sort_keys = [
            to_key_text(values) if isinstance(values.dtype, pd.CategoricalDtype) else values
            for values in sort_keys
        ]
        tied = pd.DataFrame(dict(enumerate(sort_keys)))
        order[indices] = rows[tied.sort_values(list(tied), na_position="first").index]
