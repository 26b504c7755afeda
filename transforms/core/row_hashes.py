"""64-bit row hashes that depend on values only, not on their dtypes."""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featureproof.transforms.core.columns import is_number, is_time
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.nested import to_json_text
from featureproof.transforms.core.threads import map_parallel

Hashes = NDArray[np.uint64]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(frame: pd.DataFrame, columns: Iterable[str]) -> Hashes:
    """Return a hash per row of the values in `columns`, independent of the order of `columns`."""
    return combine_hashes(map_parallel(_hash_column, [frame[name] for name in sorted(columns)]), len(frame))


def combine_hashes(parts: Iterable[np.ndarray], row_count: int) -> Hashes:
    """Combine several arrays of 64-bit integers into one hash per row."""
    hashes = np.zeros(row_count, np.uint64)
    for part in parts:
        hashes ^= part.view(np.uint64)
        hashes *= _GOLDEN_RATIO
        hashes ^= hashes >> np.uint64(29)
    return pd.util.hash_array(hashes)


def match_hashes(earlier: Hashes, later: Hashes) -> NDArray[np.int64]:
    """Return the index in `earlier` of each hash in `later`, or -1. Each index is matched at most once."""
    if np.array_equal(earlier, later[: len(earlier)]):  # most tables are append-only
        return np.append(np.arange(len(earlier)), np.full(len(later) - len(earlier), -1))
    return pd.Index(_disambiguate_duplicates(earlier)).get_indexer(_disambiguate_duplicates(later))


def _disambiguate_duplicates(hashes: Hashes) -> Hashes:
    """Return `hashes` with each duplicate offset by its number of earlier occurrences."""
    series = pd.Series(hashes, copy=False)
    return hashes if series.is_unique else hashes + series.groupby(hashes).cumcount().to_numpy(np.uint64)


def _hash_column(values: pd.Series) -> Hashes:
    """Return a hash per value. Null hashes to 0 in every dtype."""
    if is_time(values) and not isinstance(values.dtype, pd.ArrowDtype):
        bits = values.array.as_unit("us").asi8
    elif is_number(values) and values.dtype.type is not Decimal:
        floats = values.to_numpy(np.float64, na_value=np.nan) + 0.0
        bits = floats.view(np.int64)
        if values.dtype.kind in "iu" and (exceeds_float64 := np.abs(floats) >= 2**53).any():
            bits = np.where(exceeds_float64, values.to_numpy(np.int64, na_value=0), bits)
    else:
        codes, distinct = pd.factorize(to_json_text(values))
        hashed = pd.util.hash_array(to_key_text(distinct).to_numpy(object), categorize=False)
        return np.append(hashed, np.uint64(0))[codes]
    return np.where(values.isna(), np.uint64(0), pd.util.hash_array(bits) + _GOLDEN_RATIO)
