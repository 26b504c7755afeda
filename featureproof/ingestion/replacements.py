"""Versions that a source dropped when it gained a later version of their key, as its snapshots show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.ingestion.history import ABSENCE, GONE, ORIGIN, SEEN, Absence
from featureproof.ingestion.snapshot import TableSnapshot
from featureproof.transforms.core.row_hashes import hash_rows
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP


@dataclass(frozen=True)
class Replacements:
    """The keys that lost a version in this way between the snapshots at `start` and at `end`."""

    key_count: int
    start: int
    end: int


def count_replacements(snapshot: TableSnapshot) -> Replacements:
    """Count the keys of one partition that lost a version in the snapshot that brought them a later one."""
    history, table = snapshot.history, snapshot.table
    gone, seen = history.marks[GONE].to_numpy(), history.marks[SEEN].to_numpy()
    start, end = history.snapshots[0], history.snapshots[-1]
    # A version that expired or was deleted has an absence. One that was edited, as when its `valid_to` is
    # filled in, continues in a later row with the same row id.
    is_last_edit = seen == history.marks.groupby(ORIGIN)[SEEN].transform("max").to_numpy()
    replaced = np.flatnonzero(
        ~history.present & is_last_edit & (history.marks[ABSENCE].to_numpy() == Absence.NONE)
    )
    if not len(replaced):
        return Replacements(0, start, end)
    keys = hash_rows(history.rows, table.get_upstream_columns(table.key or []).intersection(snapshot.raw))
    known = snapshot.declared_known
    arrivals = pd.DataFrame({"key": keys, "snapshot": seen, "known": known})
    arrivals = arrivals[(seen > start) & (known != MAX_TIMESTAMP)].groupby(["key", "snapshot"])["known"].max()
    successors = arrivals.reindex(
        pd.MultiIndex.from_arrays([keys[replaced], gone[replaced]]), fill_value=MIN_TIMESTAMP
    )
    return Replacements(len(np.unique(keys[replaced][successors.to_numpy() > known[replaced]])), start, end)
