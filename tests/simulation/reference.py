"""A brute-force implementation of docs/history.md for the shop's orders, one row version at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

FAR_FUTURE = pd.Timestamp("2200-01-01")


@dataclass
class OrderVersion:
    customer_id: int
    ordered_at: pd.Timestamp
    amount: float
    item_count: int
    known_at: pd.Timestamp
    valid_until: pd.Timestamp = FAR_FUTURE


class ObservedOrders:
    """The order versions that complete snapshots have shown."""

    def __init__(self):
        self.versions = []
        self._current_versions = {}
        self._previous_snapshot_time = pd.Timestamp("1970-01-01")

    def record_snapshot(self, export, snapshot_time, deleted_ids):
        """Apply `export`. An absent row has expired through retention, unless it is in `deleted_ids`."""
        for row in export.itertuples():
            current = self._current_versions.get(row.order_id)
            if current and current.amount == row.amount:
                continue
            if current:
                current.valid_until = snapshot_time
            is_late = current or row.ordered_at < self._previous_snapshot_time
            known_at = snapshot_time if is_late else row.ordered_at
            version = OrderVersion(row.customer_id, row.ordered_at, row.amount, row.item_count, known_at)
            self._current_versions[row.order_id] = version
            self.versions.append(version)
        for order_id in deleted_ids & self._current_versions.keys():
            self._current_versions.pop(order_id).valid_until = snapshot_time
        self._previous_snapshot_time = snapshot_time

    def compute_features(self, rows):
        """Return the window features of `rows`, whose `as_of` is naive UTC."""
        versions, frames = pd.DataFrame(map(vars, self.versions)), []
        for as_of, customer_ids in rows.groupby("as_of").customer_id:
            visible = versions[(versions.known_at < as_of) & (as_of <= versions.valid_until)]
            recent = visible[visible.ordered_at >= as_of - pd.Timedelta(days=3)].groupby("customer_id")
            totals = {
                "spend_count_3d": recent.size(),
                "spend_sum_3d": recent.amount.sum(),
                "items_sum_all": visible.groupby("customer_id").item_count.sum(),
            }
            frames.append(pd.DataFrame(totals).reindex(customer_ids).fillna(0).set_axis(customer_ids.index))
        return pd.concat(frames).sort_index()


def compute_labels(rows, orders):
    """Return whether each of `rows` has one of the true `orders` in `[as_of, as_of + 2d)`."""
    labels = pd.Series(np.nan, rows.index)
    for as_of, customer_ids in rows.groupby("as_of").customer_id:
        in_window = orders.ordered_at.between(as_of, as_of + pd.Timedelta(days=2), inclusive="left")
        labels[customer_ids.index] = customer_ids.isin(orders.customer_id[in_window]).astype(float)
    return labels
