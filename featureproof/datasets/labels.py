"""Labels, and the time from which each may be used."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.config.prediction_task import LabelOptions
from featureproof.datasets.outcomes import compute_outcomes, find_spans_with_gaps
from featureproof.datasets.prediction_rows import KNOWN, find_first_versions, get_row_ids
from featureproof.execution.catalog import TableCatalog
from featureproof.ingestion.label_masking import SETTLES_COLUMN
from featureproof.ingestion.snapshot import ROW
from featureproof.transforms.core.columns import Floats, Indices, Mask, to_floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.progress import report_progress
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, Timestamps
from featureproof.transforms.engine.scope import Scope

SETTLED_QUANTILE = 0.99
MAX_EXPECTED_PENDING_LABELS = 10


@dataclass(frozen=True)
class Labels:
    """The label, settle timestamp and due timestamp of each row."""

    value: Floats
    """NaN until it has settled, and while its span overlaps a gap in the export."""
    settled: Timestamps
    due: Timestamps
    """From when the row's date counts in folds and experiments. Where labels settle each in its own time,
    that is once nearly all have, so that the class that resolves first is not favoured."""

    @property
    def is_known(self) -> Mask:
        return ~np.isnan(self.value)

    def is_usable_at(self, timestamp: int) -> Mask:
        """Return the rows that a model trained at `timestamp` may learn from."""
        return self.is_known & (self.settled <= timestamp) & (self.due <= timestamp)

    def take_rows(self, rows: Mask | Indices) -> Labels:
        return Labels(self.value[rows], self.settled[rows], self.due[rows])


@report_progress("making the labels")
def compute_labels(
    definition: ModelDefinition, scope: Scope, timestamp: int, catalog: TableCatalog
) -> Labels:
    """Return the labels of the rows in `scope`, with NaN for those not settled by `timestamp`."""
    label, rows = definition.question.label, definition.question.required_rows
    if label is None:
        raise FeatureproofError("question: has no `label`, so there is nothing to learn. Add one.")
    if events := label.events:
        table = events.of.partition(".")[0]
        rows_are_events = bool(rows.as_of) and table == rows.table
        value, settled = compute_outcomes(scope, label, events, catalog, exclude_as_of=rows_are_events)
        if not label.of:
            value = ((value > 0) == bool(label.event_in)).astype(float)
        # Such a row stays due, so that it does not delay the later days of a live test.
        value = np.where(find_spans_with_gaps(scope, label, table, catalog), np.nan, value)
    else:
        value, settled = _read_column_labels(definition, label, scope, rows.table)
    if KNOWN in scope.rows and not definition.tables[rows.table].overwritten:
        settled = np.maximum(settled, scope.rows[KNOWN].to_numpy())
    value = np.where(settled <= timestamp, value, np.nan)
    due = settled if events else _compute_due_times(scope.as_of, value, settled)
    return Labels(value, np.where(np.isnan(value), MAX_TIMESTAMP, settled), due)


def _read_column_labels(
    definition: ModelDefinition, label: LabelOptions, scope: Scope, table: str
) -> tuple[Floats, Timestamps]:
    """Return each row's label and settle time, from the first of its versions with a non-null label."""
    versioned_table = scope.world.tables[table]
    values = to_floats(versioned_table.get_column(str(label.column)), f"{table}.{label.column}")
    versions = find_first_versions(versioned_table, np.flatnonzero(~np.isnan(values)))
    overwritten = definition.tables[table].overwritten and SETTLES_COLUMN in versioned_table.frame
    settled = (
        versioned_table.get_column(SETTLES_COLUMN).to_numpy() if overwritten else versioned_table.known_at
    )
    indices = pd.Index(get_row_ids(versioned_table)[versions]).get_indexer(scope.rows[ROW])
    return np.append(values[versions], np.nan)[indices], np.append(settled[versions], MAX_TIMESTAMP)[indices]


def _compute_due_times(as_of: Timestamps, value: Floats, settled: Timestamps) -> Timestamps:
    """Return each `as_of` plus the time within which `SETTLED_QUANTILE` of each class settles."""
    known = ~np.isnan(value)
    if not known.any():
        return np.full(len(as_of), MAX_TIMESTAMP)
    # Recent rows show only their quick labels, so the wait is measured on the older half, class by class.
    older = known & (as_of <= np.median(as_of[known]))
    lags, is_high = (settled - as_of)[older], value[older] > value[older].mean()
    wait = max(
        int(np.quantile(lags[class_mask], SETTLED_QUANTILE, method="higher"))
        for class_mask in (is_high, ~is_high)
        if class_mask.any()
    )
    due = as_of + max(wait, 0)
    # Time that passes after the table's last update settles nothing. That matters if the table was cut off
    # while labels were still to come, which shows as rows too recent for the usual waits to fit in.
    last_update = max(settled[known].max(), as_of.max())
    elapsed_counts = np.searchsorted(np.sort(lags), last_update - as_of, "right")
    is_truncated = (1 - elapsed_counts / len(lags)).sum() > MAX_EXPECTED_PENDING_LABELS
    return np.where(is_truncated & (due > last_update), MAX_TIMESTAMP, due)
