"""The time rule: which versions of a table's rows are visible at a timestamp.

A version is visible at `as_of` when `known_at < as_of <= until`. Training, scoring, labels and the cohort all
read tables through `VersionedTable`.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from featureproof.transforms.core.caching import get_or_compute
from featureproof.transforms.core.columns import Indices, Mask
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.core.kernels.version_order import find_replacement_times
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.sql import evaluate_condition
from featureproof.transforms.core.threads import map_parallel, split_per_thread
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, NULL_TIMESTAMP, Timestamps

HAPPENED_COLUMN, KNOWN_COLUMN, UNTIL_COLUMN = "__happened", "__known", "__until"
ARRIVED_COLUMN = "__arrived"
SETTLES_COLUMN = "__settles"
"""An extra column of a table with a masked label: the label's declared settle timestamp."""


@dataclass(frozen=True)
class Restorations:
    """Intervals `(start, end]` in which the version at `index` is valid again after a removal."""

    index: Indices
    start: Timestamps
    end: Timestamps

    def clip(self, end: Timestamps) -> Restorations:
        """Return the intervals, each truncated at its version's entry in `end`."""
        return Restorations(self.index, self.start, np.minimum(self.end, end[self.index]))

    def split(self, split_times: Timestamps) -> Restorations:
        """Return the intervals for a table that lists each version twice: before and after `split_times`."""
        return Restorations(
            np.concatenate([self.index, self.index + len(split_times)]),
            np.concatenate([self.start, np.maximum(self.start, split_times[self.index])]),
            np.concatenate([self.clip(split_times).end, self.end]),
        )


@dataclass(frozen=True, eq=False)
class VersionedTable:
    """All versions of the rows of one table, with the interval in which each is visible."""

    name: str
    frame: pd.DataFrame
    timezone: str
    key: list[str]
    happened_at: Timestamps
    """Each version's event time; its known-at time if the table declares no `happened_at`."""
    known_at: Timestamps
    ends: Timestamps | Literal["when replaced"] | None = None
    """The value of `until`, or "when replaced": versions are sorted, and each ends at its key's next one."""
    restorations: Restorations | None = None
    """Further intervals of these versions. They take effect through `append_restorations`."""
    _memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def until(self) -> Timestamps | None:
        """When each version was replaced or removed; None if no version ever is."""
        if not isinstance(self.ends, str):
            return self.ends
        keys = self.get_key_index(self.key)
        return find_replacement_times(keys.codes, keys.size, self.known_at)

    @property
    def is_only_replaced(self) -> bool:
        """Whether a key's latest known version is always valid, so that a lookup does not need `until`."""
        return isinstance(self.ends, str)

    @property
    def arrived_at(self) -> Timestamps:
        """When each version's source row became known. Label settlement does not delay this timestamp."""
        return self.frame[ARRIVED_COLUMN].to_numpy() if ARRIVED_COLUMN in self.frame else self.known_at

    @cached_property
    def is_known_on_arrival(self) -> bool:
        """Whether `known_at` equals `arrived_at`: no version awaits label settlement or was restored."""
        return ARRIVED_COLUMN not in self.frame or np.array_equal(self.arrived_at, self.known_at)

    def append_restorations(self) -> Self:
        """Return the table with one extra version per restoration, which keeps the original arrival time."""
        if (restored := self.restorations) is None or self.until is None:
            return self
        # The column is added even if nothing is restored, so that all partitions have the same columns.
        frame = self.frame.assign(**{ARRIVED_COLUMN: self.arrived_at})
        if not len(restored.index):
            return replace(self, frame=frame, restorations=None)
        return type(self)(
            self.name,
            pd.concat([frame, frame.iloc[restored.index]], ignore_index=True),
            self.timezone,
            self.key,
            np.concatenate([self.happened_at, self.happened_at[restored.index]]),
            np.concatenate([self.known_at, restored.start]),
            np.concatenate([self.until, restored.end]),
        )

    def get_column(self, name: str) -> pd.Series:
        if name not in self.frame:
            hint = suggest_correction(name, self.frame.attrs.get("header", self.frame.columns))
            raise FeatureproofError(f'{self.name} has no column "{name}". {hint}')
        return self.get_or_compute(("column", name), lambda: self.frame[name])

    def match_condition(self, where: str) -> Mask:
        """Return the cached mask of the versions that satisfy the SQL condition `where`."""
        return self.get_or_compute(
            ("where", where), lambda: evaluate_condition(where, self.frame, self.timezone, self.name)
        )

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, cached under `key`, so that features and requests share it."""
        return get_or_compute(self._memo, key, compute)

    def is_known_before(self, as_of: int) -> Mask:
        return self.known_at < as_of

    def clear_cache(self) -> None:
        """Free cached values now. Indexes reference the table, so they would wait for the cycle collector."""
        self._memo.clear()

    def is_visible_at(self, as_of: int) -> Mask:
        is_known = self.is_known_before(as_of)
        return is_known if self.until is None else is_known & (as_of <= self.until)

    def find_expired(self, versions: Indices, group_keys: KeyIndex, as_of: Timestamps) -> Indices:
        """Return the indices `i` at which `versions[i]` ended before `as_of[i]`.

        `versions` has the latest known version of a group of `group_keys`, or -1, which is skipped.
        """
        until = None if self.is_only_replaced and group_keys is self.get_key_index(self.key) else self.until
        if until is None or not len(until):
            return np.zeros(0, np.int64)
        is_expired = map_parallel(
            lambda chunk: until[versions[chunk]] < as_of[chunk], split_per_thread(len(versions))
        )
        indices = np.flatnonzero(np.concatenate(is_expired))
        return indices[versions[indices] >= 0]

    def is_identified_by(self, columns: Iterable[str]) -> bool:
        return bool(self.key) and set(columns) >= set(self.key)

    def get_key_index(self, columns: Sequence[str]) -> KeyIndex:
        """Return the cached index of the versions by `columns`."""
        return self.get_or_compute(
            ("keys", *columns), lambda: KeyIndex([self.get_column(name) for name in columns])
        )

    def get_latest_event_time(self, timestamp: int) -> int:
        """Return the maximum event time of the versions known before `clock`, or `NULL_TIMESTAMP`."""
        return int(self.happened_at.max(where=self.known_at < timestamp, initial=NULL_TIMESTAMP))

    def take_versions(self, versions: Mask | Indices) -> Self:
        return type(self)(
            self.name,
            self.frame.iloc[versions].reset_index(drop=True),
            self.timezone,
            self.key,
            self.happened_at[versions],
            self.known_at[versions],
            None if self.until is None else self.until[versions],
        )

    def truncate_at(self, as_of: int) -> Self:
        """Return the table as of `as_of`, without the versions and expirations known at or after it."""
        truncated = self.take_versions(self.known_at < as_of)
        until = (
            None
            if truncated.until is None
            else np.where(truncated.until < as_of, truncated.until, MAX_TIMESTAMP)
        )
        return type(self)(
            self.name,
            truncated.frame,
            self.timezone,
            self.key,
            truncated.happened_at,
            truncated.known_at,
            until,
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the versions with their timestamps as extra columns. `from_frame` is the inverse."""
        until = {} if self.until is None else {UNTIL_COLUMN: self.until}
        return self.frame.assign(**{HAPPENED_COLUMN: self.happened_at, KNOWN_COLUMN: self.known_at}, **until)

    @classmethod
    def from_frame(cls, name: str, frame: pd.DataFrame, timezone: str, key: list[str]) -> Self:
        happened, known = frame[HAPPENED_COLUMN].to_numpy(), frame[KNOWN_COLUMN].to_numpy()
        until = frame[UNTIL_COLUMN].to_numpy() if UNTIL_COLUMN in frame else None
        values = frame.drop(columns=[HAPPENED_COLUMN, KNOWN_COLUMN, UNTIL_COLUMN], errors="ignore")
        return cls(name, values, timezone, key, happened, known, until)
