"""Concatenation of per-partition results, with the dtypes of an unpartitioned computation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from featureproof.transforms.core.sparse import to_dense


def concat_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, which have the same columns, with a default index."""
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    if all(frame.dtypes.equals(frames[0].dtypes) for frame in frames):
        return pd.concat(frames, ignore_index=True)
    columns = {name: concat_columns([frame[name] for frame in frames]) for name in frames[0]}
    return pd.DataFrame(columns, copy=False)


def concat_columns(parts: Sequence[pd.Series]) -> pd.Series:
    """Concatenate `parts` in a common dtype. Each part's dtype may have been inferred from its own values."""
    parts = [to_dense(part) for part in parts]
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        non_empty = [part for part in parts if len(part.cat.categories)] or parts
        dtype = union_categoricals([part[:0] for part in non_empty], ignore_order=True).dtype
        parts = [part.astype(dtype) for part in parts]
    elif {part.dtype.kind for part in parts} == {"i", "f"} and all(map(_is_integral, parts)):
        parts = [part.astype("Int64") for part in parts]  # float64 cannot represent every int64
    return pd.concat(parts, ignore_index=True)


def _is_integral(values: pd.Series) -> bool:
    return values.dtype.kind == "i" or bool((np.modf(values.dropna().to_numpy())[0] == 0).all())
