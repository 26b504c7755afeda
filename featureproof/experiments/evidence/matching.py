"""Matching logged requests to the rows of the table whose rows are the prediction rows."""

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.datasets.request_rows import find_row_indices, get_row_key
from featureproof.storage.prediction_log import REQUESTED
from featureproof.transforms.core.columns import Indices, Mask
from featureproof.transforms.core.durations import SECOND
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.timestamps import to_microseconds

MATCH_TOLERANCE = 60 * SECOND
"""The largest difference between the `as_of` of a request without a key and that of its table row."""


def get_request_mask(log: pd.DataFrame, default: Mask) -> Mask:
    """Return whether each row of `log` is a request. `default` applies to rows logged by release 0.2.0."""
    if REQUESTED not in log:
        return default
    return np.where(log[REQUESTED].isna(), default, log[REQUESTED].to_numpy(bool, na_value=False))


def match_rows(
    definition: ModelDefinition, log: pd.DataFrame, table_rows: pd.DataFrame, tolerance: int = MATCH_TOLERANCE
) -> Indices:
    """Return the index in `table_rows` of each row of `log`, or -1.

    A request without the table's key matches the only row of its entity with the same `as_of` or, if there
    is none, the only one within `tolerance` microseconds. Two such rows are ambiguous, and neither matches.
    """
    table_index = find_row_indices(definition, log, table_rows)
    key = get_row_key(definition)
    has_key = log.reindex(columns=key).notna().all(axis="columns").to_numpy() & bool(key)
    keyless = np.flatnonzero(~has_key & get_request_mask(log, default=table_index < 0))
    if not (len(keyless) and len(table_rows)):
        return table_index
    entity = definition.question.entity
    entities = KeyIndex([table_rows[name] for name in entity])
    codes = entities.find_codes([log[name].iloc[keyless] for name in entity])
    as_of = to_microseconds(log["as_of"])[keyless]
    margin = np.where(table_index[keyless] < 0, tolerance, 0)

    # One sortable integer per table row: the entity's code, then the rank of its timestamp.
    timestamps, ranks = np.unique(to_microseconds(table_rows["as_of"]), return_inverse=True)
    stride = len(timestamps) + 1
    sort_keys = entities.codes * stride + ranks
    order = np.argsort(sort_keys, kind="stable")
    sort_keys = sort_keys[order]
    start = np.searchsorted(sort_keys, codes * stride + np.searchsorted(timestamps, as_of - margin))
    stop = np.searchsorted(sort_keys, codes * stride + np.searchsorted(timestamps, as_of + margin, "right"))
    table_index[keyless] = np.where((codes >= 0) & (stop - start == 1), np.append(order, -1)[start], -1)
    return table_index
