"""UTC offsets from `zoneinfo`, vectorized. pandas and Dagster read the same time zone database.

Timestamps and offsets are int64 microseconds. Arrow's and DuckDB's own databases are not used.
"""

import operator
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import accumulate, pairwise, repeat
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from featureproof.transforms.core.durations import HOUR, SECOND

type Microseconds = NDArray[np.int64]

PROBE_INTERVAL = 18 * HOUR
"""No zone has two transitions within this interval."""
BLOCK_LENGTH = 512 * PROBE_INTERVAL
"""Transitions are searched and cached in blocks of this length, about one year."""
MAX_CONTIGUOUS_BLOCKS = 32
# The range of `datetime`, less a margin for the offset. Outside it the nearest offset applies.
MIN_TIMESTAMP = int(datetime(1, 1, 3, tzinfo=UTC).timestamp()) * SECOND
MAX_TIMESTAMP = int(datetime(9999, 12, 29, tzinfo=UTC).timestamp()) * SECOND


@dataclass(frozen=True, eq=False)
class Transitions:
    """`offsets[i]` applies from `starts[i]` until `starts[i + 1]`. `starts[0]` is the least int64."""

    starts: Microseconds
    offsets: Microseconds

    def get_offsets(self, timestamps: Microseconds) -> Microseconds:
        """Return the offset at each UTC timestamp."""
        return self.offsets[np.searchsorted(self.starts[1:], timestamps, "right")]

    def convert_to_utc(self, local_times: Microseconds, *, latest: bool, clamp_gaps: bool) -> Microseconds:
        """Return the UTC timestamp of each local time.

        An ambiguous time gives its second occurrence if `latest`, else its first. A nonexistent time gives
        the transition if `clamp_gaps`, else it is read with the offset before the transition.
        """
        before, after = self.offsets[:-1], self.offsets[1:]
        ambiguous_limit = after if latest else before
        limits = self.starts[1:] + np.where(after < before, ambiguous_limit, before if clamp_gaps else after)
        indices = np.searchsorted(limits, local_times, "right")
        return np.maximum(local_times - self.offsets[indices], self.starts[indices])


def get_transitions(timezone: str, timestamps: Microseconds) -> Transitions:
    """Return the transitions of `timezone` that cover `timestamps`, whether those are UTC or local times."""
    clipped = np.clip(timestamps, MIN_TIMESTAMP, MAX_TIMESTAMP) if len(timestamps) else np.zeros(1, np.int64)
    first, last = int(clipped.min()) // BLOCK_LENGTH, int(clipped.max()) // BLOCK_LENGTH
    blocks: Iterable[int] = range(first, last + 1)
    if last - first > MAX_CONTIGUOUS_BLOCKS:  # one sentinel date must not cost a search of 8,000 years
        blocks = (first + np.flatnonzero(np.bincount(clipped // BLOCK_LENGTH - first))).tolist()
    return _join_blocks(timezone, tuple(blocks))


@lru_cache(256)
def _join_blocks(timezone: str, blocks: tuple[int, ...]) -> Transitions:
    # A local time can lie in the block next to that of its UTC timestamp.
    padded = sorted({block + step for block in blocks for step in (-1, 0, 1)})
    starts, offsets = np.array([row for block in padded for row in _search_block(timezone, block)]).T
    changed = np.append(True, offsets[1:] != offsets[:-1])
    return Transitions(np.append(np.iinfo(np.int64).min, starts[changed][1:]), offsets[changed])


@cache
def _search_block(timezone: str, block: int) -> list[tuple[int, int]]:
    """Return `(timestamp, offset)` for the start of `block` and each transition in it, found by bisection."""
    zone_info = ZoneInfo(timezone)
    start, stop = max(block * BLOCK_LENGTH, MIN_TIMESTAMP), min((block + 1) * BLOCK_LENGTH, MAX_TIMESTAMP)
    if start > stop:
        return []
    epoch = datetime(1970, 1, 1, tzinfo=zone_info)  # `fromutc` reads a time's fields as UTC

    def get_offset(timestamp: int) -> int:
        offset = zone_info.fromutc(epoch + timedelta(microseconds=timestamp)).utcoffset()
        return (offset or timedelta(0)) // timedelta.resolution

    steps = repeat(timedelta(microseconds=PROBE_INTERVAL), -((start - stop) // PROBE_INTERVAL))
    probes = accumulate(steps, operator.add, initial=epoch + timedelta(microseconds=start))
    offsets = map(datetime.utcoffset, map(zone_info.fromutc, probes))
    rows = [(start, get_offset(start))]
    for index, (before, after) in enumerate(pairwise(offsets)):
        if before != after:
            interval = range(start + index * PROBE_INTERVAL, start + (index + 1) * PROBE_INTERVAL + 1)
            transition = interval[
                bisect_left(interval, True, key=lambda time: get_offset(time) != rows[-1][1])
            ]
            rows.append((transition, get_offset(transition)))
    return rows
