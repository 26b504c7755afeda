"""Selection of the prediction log rows that count as evidence in a live test."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.datasets.request_skew import find_skewed_days
from featureproof.experiments.evidence.matching import MATCH_TOLERANCE, get_request_mask, match_rows
from featureproof.storage.log_batches import WRITTEN, format_enrolled_column
from featureproof.storage.records import LiveTest
from featureproof.transforms.core.columns import Indices, Mask, take_rows
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.timestamps import MIN_TIMESTAMP, to_day_numbers, to_microseconds

MIN_REQUEST_SHARE = 0.05
"""From this many requests per row scored by a pipeline run, only requests count as evidence."""


@dataclass(frozen=True)
class RowCounts:
    """The number of logged rows of one test, and why some are not evidence."""

    logged: int = 0
    not_enrolled: int = 0
    late: int = 0
    """Written more than `score_within` from their `as_of`."""
    unmatched: int = 0
    """Requests that match no table row, although the table has later rows."""
    superseded: int = 0
    """Scored by a pipeline run, and replaced by the scores that callers were served."""


@dataclass(frozen=True, eq=False)
class Evidence:
    rows: pd.DataFrame
    """In the order served, with at most one per prediction row."""
    table_index: Indices
    """The index of each row among the dataset's rows, or -1. Always -1 where those rows are a grid."""
    pending: Mask
    """Whether the row is unmatched and newer than every table row, so that its match may still arrive."""
    counts: RowCounts = field(default_factory=RowCounts)


def select_evidence(log: pd.DataFrame, test: LiveTest, dataset: Dataset) -> Evidence:
    """Return the rows of `log` that were enrolled in `test` and served within its `score_within`."""
    if log.empty:
        return Evidence(log, np.zeros(0, np.int64), np.zeros(0, bool))
    definition, as_of = dataset.definition, to_microseconds(log["as_of"])
    enrolled = log[format_enrolled_column(test.number)].to_numpy()
    is_timely = np.abs(log[WRITTEN].to_numpy() - as_of) <= test.score_within
    in_test_period = (as_of > test.started_at) & (as_of <= dataset.timestamp)
    rows = take_rows(log, enrolled & is_timely & in_test_period)
    as_of = to_microseconds(rows["as_of"])
    entity = [rows[name] for name in definition.question.entity]
    identity = KeyIndex([*entity, pd.Series(as_of)], nulls_match=True).codes
    table_index, distance = np.full(len(rows), -1), np.zeros(len(rows), np.int64)
    pending = unmatched = superseded = np.zeros(len(rows), bool)
    if definition.question.required_rows.as_of and len(rows):
        table_rows = dataset.scope.rows
        table_as_of = to_microseconds(table_rows["as_of"])
        table_index = match_rows(definition, rows, table_rows, min(MATCH_TOLERANCE, test.score_within))
        matched = table_index >= 0
        identity = np.where(matched, table_index, -1 - identity)
        distance[matched] = np.abs(as_of[matched] - table_as_of[table_index[matched]])
        pending = ~matched & (as_of > table_as_of.max(initial=MIN_TIMESTAMP))
        # A pipeline run scores the table's own rows, so an unmarked row that differs from them is a request.
        requested = get_request_mask(rows, default=~matched | (distance > 0))
        unmatched = requested & ~matched & ~pending
        days = to_day_numbers(as_of, definition.timezone)
        superseded = _find_superseded(KeyIndex(entity, nulls_match=True).codes, days, requested, matched)
        superseded |= ~requested & np.isin(identity, identity[requested])
        superseded |= ~requested & find_skewed_days(rows, requested, table_index, days, dataset)
    # Of several requests for one table row, the nearest in `as_of` counts, and then the first served.
    order = np.flatnonzero(~superseded)
    order = order[np.argsort(distance[order], kind="stable")]
    selected = np.sort(order[~pd.Series(identity[order]).duplicated().to_numpy()])
    counts = RowCounts(
        logged=len(log),
        not_enrolled=int((in_test_period & ~enrolled).sum()),
        late=int((in_test_period & enrolled & ~is_timely).sum()),
        unmatched=int(unmatched.sum()),
        superseded=int(superseded.sum()),
    )
    return Evidence(take_rows(rows, selected), table_index[selected], pending[selected], counts)


def _find_superseded(entity_codes: Indices, days: Indices, requested: Mask, matched: Mask) -> Mask:
    """Return the rows scored by a pipeline run that would replace what callers were served.

    A run reads `row.` columns from the table, where they may have been filled in after the request.
    Each day's result depends on no later day, so earlier interim analyses do not change.
    """
    days = days - days.min()
    request_counts = np.bincount(days, requested).cumsum()
    run_row_counts = np.bincount(days, ~requested).cumsum()
    served_by_callers = (request_counts >= MIN_REQUEST_SHARE * run_row_counts)[days]
    entity_days = entity_codes * len(request_counts) + days
    return ~requested & (served_by_callers | np.isin(entity_days, entity_days[requested & ~matched]))
