"""The order of a key's versions."""

import re

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import is_number, is_time
from featureproof.transforms.core.keys import Codes, to_key_text
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, Timestamps

_ALPHANUMERIC_RUN = re.compile(r"[0-9A-Za-z]+")


def rank_versions(
    codes: Codes, declared: Timestamps, sequence: pd.Series | None, valid_to: Timestamps | None
) -> Timestamps:
    """Return integer ranks that order the versions of each code. Tied versions have equal ranks.

    The order is by `declared`, then by `sequence` with null first. After that, versions whose `valid_to`
    had passed when they became known come first, as when one load has a closed version and its successor.
    """
    if sequence is None and valid_to is None:
        return declared
    tied_rows = np.flatnonzero(pd.DataFrame({"code": codes, "declared": declared}).duplicated(keep=False))
    if not len(tied_rows):
        return declared
    sort_keys = {"declared": declared[tied_rows]}
    if sequence is not None:
        sort_keys["sequence"] = _rank_sequence(sequence.iloc[tied_rows])
    if valid_to is not None:
        sort_keys["valid_to"] = np.where(
            valid_to[tied_rows] <= declared[tied_rows], valid_to[tied_rows], MAX_TIMESTAMP
        )
    ranks = pd.factorize(declared, sort=True)[0] * len(tied_rows)
    ranks[tied_rows] += pd.DataFrame(sort_keys).groupby(list(sort_keys)).ngroup().to_numpy()
    return ranks


def _rank_sequence(values: pd.Series) -> Codes:
    """Rank `values`. Alphanumeric runs are zero-padded, so the PostgreSQL LSN `0/FF` precedes `0/100`."""
    if not (is_number(values) or is_time(values)):
        text = to_key_text(values)
        width = int(text.str.len().fillna(0).max())
        values = text.str.replace(_ALPHANUMERIC_RUN, lambda run: run[0].zfill(width), regex=True)
    return pd.factorize(values, sort=True)[0]
