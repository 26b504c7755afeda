"""A seeded project with every type of join, whose source tables can be mutated."""

import json

import numpy as np
import pandas as pd

import featureproof

START = pd.Timestamp("2024-03-01")
DAYS, CUSTOMERS, PRODUCTS = 60, 30, 12


def build_window(of, stats, over, **options):
    return {"kind": "window", "of": of, "stats": stats, "over": over, **options}


FEATURES = {
    "spend": build_window("orders.amount", ["count", "sum", "std", "median", "last"], ["3d", "all"]),
    "paid": build_window(
        "orders.amount", ["sum", "first"], ["2d", "30h"], where="Status = 'paid'", offset="1d"
    ),
    "states": build_window("orders.status", ["mode", "distinct"], ["5d"]),
    "taxed": build_window("orders.tax", ["max"], ["4d"]),
    "trade": build_window("orders.amount", ["count", "mean"], ["2d"], by=[]),
    "visits_made": build_window("visits", ["count", "since_last"], ["4d"], per={"page": ["home", "cart"]}),
    "last_product": {"kind": "lookup", "of": "orders.product_id", "by": "customer_id"},
    "demand": build_window("orders", ["count"], ["6d"], by={"product_id": "last_product"}),
    "aisle": {"kind": "lookup", "of": "products.aisle", "by": {"product_id": "last_product"}},
    "own_aisle": build_window(
        "orders", ["count"], ["9d"], by={"customer_id": "customer_id", "products.aisle": "aisle"}
    ),
    "neighbours": build_window("visits", ["count"], ["3d"], by={"customers.city": "customers.city"}),
    "city": {"kind": "lookup", "of": "customers.city", "max_age": "30d"},
    "no_city": {"kind": "missing", "of": "customers.city"},
    "pace": {"kind": "expression", "of": "spend_count_3d / spend_count_all"},
    "city_rate": {"kind": "target_encode", "of": ["customers.city", "aisle"]},
    "today": {"kind": "date_parts", "of": "as_of", "parts": ["weekday"]},
}


class Warehouse:
    def __init__(self, directory, seed=0):
        self.directory, self.path = directory, directory / "featureproof.yaml"
        self.random = np.random.default_rng(seed)
        self.tables = {
            "orders": self._generate_orders(),
            "visits": self._generate_visits(),
            "customers": self._generate_customers(),
            "products": pd.DataFrame(
                {"product_id": range(PRODUCTS), "aisle": self.random.choice(list("abc"), PRODUCTS)}
            ),
        }
        self.config = {
            "version": 1,
            "name": "warehouse",
            "timezone": "Europe/London",
            "tables": {
                "orders": {
                    "path": "orders",
                    "key": "order_id",
                    "happened_at": "at",
                    "known_at": "loaded",
                    "deleted": "void",
                    "columns": {"tax": "amount / 5"},
                },
                "visits": {"path": "visits", "happened_at": "at", "delay": "6h", "may_shrink": True},
                "customers": {"path": "customers", "key": "customer_id", "known_at": "loaded"},
                "products": {"path": "products", "key": "product_id", "static": True},
            },
            "question": {
                "entity": "customer_id",
                "rows": {"table": "visits", "every": "1d"},
                "label": {"event_in": "orders", "within": "2d", "settles_after": "1d"},
            },
            "features": json.loads(json.dumps(FEATURES)),
        }
        self.write_files()

    def write_files(self, day=DAYS + 30, files=3):
        """Writes the project file, and each table as several files of what was there on that day."""
        for name, frame in self.tables.items():
            (self.directory / name).mkdir(parents=True, exist_ok=True)
            time = next((column for column in ("loaded", "at") if column in frame), None)
            frame = frame[frame[time] < START + pd.Timedelta(days=day)] if time else frame
            for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
                frame.iloc[rows].to_parquet(self.directory / name / f"{number}.parquet", row_group_size=100)
        self.write_config()

    def write_config(self, **blocks):
        self.path.write_text(json.dumps(self.config | blocks))

    def compute_features(self, rows, **compute):
        self.write_config(compute=compute)
        return featureproof.Project(self.path, clock=self.create_clock(70)).features(rows)

    def create_clock(self, day):
        return lambda: (START + pd.Timedelta(days=day, hours=3)).value // 1000

    def sample_rows(self, size=400):
        """Rows in no order, with repeats, strangers and nulls."""
        customer_ids = pd.array(self.random.integers(CUSTOMERS + 3, size=size), "Int64")
        customer_ids[::50] = None
        return pd.DataFrame({"customer_id": customer_ids, "as_of": self._sample_timestamps(size).floor("3h")})

    def mutate_source(self, day):
        """Apply a random change to rows before `day`: a late row, edit, swap, deletion or shuffle."""
        random, name = (
            self.random,
            self.random.choice(["orders", "orders", "visits", "customers", "products"]),
        )
        frame = self.tables[name].copy()
        past = frame.index[frame["at"] < START + pd.Timedelta(days=day)] if "at" in frame else frame.index
        indices = random.choice(past, 2, replace=False)
        mutation = random.choice(["late", "edit", "swap", "delete", "shuffle"])
        columns = [column for column in frame if column not in ("order_id", "loaded", "void")]
        column = random.choice(columns[1:] if name in ("customers", "products") else columns)
        if mutation == "late" and name in ("orders", "visits"):
            late = frame.loc[indices].assign(customer_id=random.integers(CUSTOMERS + 2, size=2))
            late = late.assign(order_id=random.integers(10**6, 10**9, 2)) if name == "orders" else late
            frame = pd.concat([frame, late])
        elif mutation == "delete" and name != "products":
            frame = frame.drop(indices)
        elif mutation == "shuffle":
            frame = frame.sample(frac=1, random_state=day)
        else:
            donors = indices[::-1] if mutation == "swap" else random.choice(past, 2)
            frame.loc[indices, column] = frame.loc[donors, column].to_numpy()
        self.tables[name] = frame.reset_index(drop=True)

    def _sample_timestamps(self, size):
        seconds = self.random.choice(DAYS * 86_400, size, replace=False)
        return START.as_unit("us") + pd.to_timedelta(seconds, "s")

    def _generate_orders(self, size=900):
        """A fifth are later versions, which move an order to another customer, or withdraw it."""
        random, at = self.random, self._sample_timestamps(size).sort_values()
        ids = np.where(random.random(size) < 0.2, np.maximum(np.arange(size) - 20, 0), np.arange(size))
        return pd.DataFrame(
            {
                "order_id": ids,
                "customer_id": random.integers(CUSTOMERS, size=size),
                "product_id": random.integers(PRODUCTS + 1, size=size),
                "at": at[ids].floor("h"),
                "loaded": at,
                "amount": np.where(random.random(size) < 0.1, np.nan, random.gamma(2, 20, size).round(2)),
                "status": pd.Categorical(random.choice(["paid", "open", "refunded"], size)),
                "void": random.random(size) < 0.05,
            }
        )

    def _generate_visits(self, size=700):
        customer_ids = pd.array(self.random.integers(CUSTOMERS, size=size), "Int64")
        customer_ids[::9] = None
        pages = self.random.choice(["home", "cart", "help"], size)
        return pd.DataFrame(
            {"customer_id": customer_ids, "at": self._sample_timestamps(size).sort_values(), "page": pages}
        )

    def _generate_customers(self, size=90):
        cities = self.random.choice(np.array(["Leeds", "York", "Bath", None]), size)
        customer_ids = self.random.integers(CUSTOMERS, size=size).astype(str)
        return pd.DataFrame(
            {"customer_id": customer_ids, "loaded": self._sample_timestamps(size), "city": cities}
        )


def assert_frames_equal(actual, expected):
    """Equal in names, types and values; floats as the time rule promises."""
    pd.testing.assert_frame_equal(actual, expected, check_categorical=False, rtol=1e-9, atol=1e-9)
