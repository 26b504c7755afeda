"""A stateful warehouse whose nightly export of the shop's orders goes wrong in seeded ways."""

import numpy as np
import pandas as pd

from tests.shop import HABIT, RATING, Shop, get_timestamp
from tests.simulation.reference import ObservedOrders

FIRST_NIGHT = 30
RETENTION = pd.Timedelta(days=36)
NOISE_COLUMN_COUNT = 20
ITEMS = {"kind": "window", "of": "orders.item_count", "stats": "sum", "over": "all"}

EXPORT_INCIDENTS = ["repeated", "truncated", "reordered", "retyped", "extra_column", "edited", "deleted"]
CONFIG_INCIDENTS = ["candidate_removed", "noise_added"]
FAILURE_MESSAGES = {
    "half_written": "orders",
    "column_dropped": 'no column "amount"',
    "text_in_numbers": "orders.amount",
    "unreadable": "orders.parquet",
    "config_typo": "amout",
}
"""The incidents that must fail a night, each with text that its error contains."""


class Warehouse(Shop):
    """The shop, with the true `orders`, the exported ones, and a reference of what has been observed."""

    def __init__(self, directory, night_count, seed):
        super().__init__(directory, FIRST_NIGHT + night_count + 1, seed)
        self.random = np.random.default_rng(seed)
        self.observed = ObservedOrders()
        self.noise_count = 0
        self._deleted_ids = set()
        self._export = None
        self.orders["item_count"] = self.random.integers(1, 5, len(self.orders))
        for index in range(NOISE_COLUMN_COUNT):
            self.customers[f"noise_{index}"] = self.random.integers(3, size=len(self.customers))
        self.customers.to_parquet(directory / "customers.parquet", index=False)
        spend = {"kind": "window", "of": "orders.amount", "stats": ["count", "sum"], "over": "3d"}
        self.config["features"]["spend"] = spend
        self.config["candidates"] = {"habit": HABIT, "items": ITEMS, "rating": RATING}

    def export_night(self, night, incident):
        """Write the files that the night `night` reads, and record what a correct pipeline observes."""
        now = pd.Timestamp(get_timestamp(night), unit="us")
        self._write_config(incident)
        if incident != "repeated":
            self._change_orders(now, incident)
            export = self.orders[self.orders.ordered_at.between(now - RETENTION, now, inclusive="left")]
            export = export[~export.order_id.isin(self._deleted_ids)]
            is_rated = export.ordered_at < now - pd.Timedelta(days=5)
            self._export = export.assign(rating=export.rating.where(is_rated))
        path = self.directory / "orders.parquet"
        self._corrupt_export(self._export, incident).to_parquet(path, index=False)
        if incident == "unreadable":
            path.write_bytes(path.read_bytes()[:-100])
        if incident != "truncated" and incident not in FAILURE_MESSAGES:
            self.observed.record_snapshot(self._export, now, self._deleted_ids)

    def _write_config(self, incident):
        candidates = self.config["candidates"]
        candidates["items"] = ITEMS
        candidates.pop("misspelled", None)
        if incident == "config_typo":
            candidates["misspelled"] = ITEMS | {"of": "orders.amout"}
        if incident == "candidate_removed":
            del candidates["items"]
        if incident == "noise_added" and self.noise_count < NOISE_COLUMN_COUNT:
            name = f"noise_{self.noise_count}"
            candidates[name] = {"kind": "lookup", "of": f"customers.{name}"}
            self.noise_count += 1
        self.write_config()

    def _change_orders(self, now, incident):
        """Edit or delete two orders whose labels have settled."""
        is_settled = self.orders.ordered_at.between(now - pd.Timedelta(days=20), now - pd.Timedelta(days=12))
        indices = self.random.choice(self.orders.index[is_settled], 2, replace=False)
        if incident == "edited":
            self.orders.loc[indices, "amount"] += 1
        if incident == "deleted":
            self._deleted_ids.update(self.orders.order_id[indices])

    def _corrupt_export(self, export, incident):
        match incident:
            case "truncated":
                return export.head(int(len(export) * self.random.uniform(0.84, 0.87)))
            case "half_written":
                return export.head(len(export) // 2)
            case "reordered":
                return export.sample(frac=1, random_state=self.random).iloc[:, ::-1]
            case "retyped":
                return export.astype({"customer_id": "int32", "order_id": "float64", "ordered_at": "M8[ms]"})
            case "extra_column":
                return export.assign(tags=[["a", "b"]] * len(export))
            case "column_dropped":
                return export.drop(columns="amount")
            case "text_in_numbers":
                return export.assign(
                    amount=export.amount.astype(str).mask(export.order_id % 50 == 0, "unknown")
                )
        return export
