"""Seeded synthetic shop data, which every kind's `example` reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.text_models import load_text_model
from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.durations import DAY, HOUR
from featureproof.transforms.core.timestamps import parse_timestamp, to_datetimes
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import FeatureInputs, LabelledRows
from featureproof.transforms.temporal.declaration import TableDeclaration
from featureproof.transforms.temporal.versioning import build_versions, filter_valid_versions

TIMEZONE = "Europe/London"
ENTITY = "customer_id"
TABLE_DECLARATIONS = {
    "orders": TableDeclaration(key=["order_id"], happened_at="ordered_at", known_at="loaded_at"),
    "customers": TableDeclaration(key=[ENTITY], known_at="updated_at"),
}
VALUE_COLUMNS = {
    "orders": ["amount", "status"],
    "customers": ["city", "income", "signed_up_at"],
    "row": ["department", "category", "product", "size", "price", "note"],
}
CONTENTS = "; ".join(f"{table}({', '.join(columns)})" for table, columns in VALUE_COLUMNS.items())

START_TIMESTAMP = parse_timestamp("2025-02-01", TIMEZONE, "the sample")
DAY_COUNT = 120
SETTLES_AFTER = 7 * DAY
WORDS = "the parcel was late again Thanks URGENT refund please great café 退款 доставка 42 www.example.com"


@dataclass(frozen=True, eq=False)
class SampleData:
    """Tables with late rows and corrections, and labelled prediction rows in order of time."""

    tables: dict[str, pd.DataFrame]
    rows: pd.DataFrame
    label: Floats

    def build_inputs(self, features: Mapping[str, Kind], linear: bool = False) -> FeatureInputs:
        versioned_tables = {
            name: filter_valid_versions(
                build_versions(name, frame, TABLE_DECLARATIONS[name], TIMEZONE), TABLE_DECLARATIONS[name]
            )
            for name, frame in self.tables.items()
        }
        settled = self.rows["as_of"].array.asi8 + SETTLES_AFTER
        graph = FeatureGraph([ENTITY], TIMEZONE, TABLE_DECLARATIONS, features, linear)
        return FeatureInputs(
            graph, versioned_tables, lambda: LabelledRows(self.rows, self.label, settled), load_text_model
        )

    def with_values(self, change: Callable[[pd.Series], pd.Series]) -> Self:
        """Return a copy with `change` applied to every column except the keys and the time columns."""

        def transform_frame(name: str, frame: pd.DataFrame) -> pd.DataFrame:
            return frame.assign(**{column: change(frame[column]) for column in VALUE_COLUMNS[name]})

        tables = {name: transform_frame(name, frame) for name, frame in self.tables.items()}
        return replace(self, tables=tables, rows=transform_frame("row", self.rows))


def generate_sample_data(size: int = 400, notes: int | None = 60, seed: int = 0) -> SampleData:
    """Generate `size` prediction rows with `notes` distinct texts (one per row if `None`)."""
    random = np.random.default_rng(seed)
    customer_count, product_count = max(size // 10, 1), max(size // 20, 40)

    def draw_timestamps(count: int, first_day: int = 0) -> np.ndarray:
        # Every six hours, so that many rows become known at exactly a row's `as_of`.
        return START_TIMESTAMP + 6 * HOUR * random.integers(4 * first_day, 4 * DAY_COUNT, count)

    def add_nulls(values: np.ndarray | pd.Series) -> pd.Series:
        return pd.Series(values).mask(random.random(len(values)) < 0.1)

    def draw_words(words: list[str], count: int) -> pd.Series:
        return pd.Series(pd.array(words, dtype="str").take(random.integers(0, len(words), count)))

    order_times = draw_timestamps(3 * size, -30)
    orders = {
        "order_id": random.integers(0, 15 * size, 3 * size),
        ENTITY: random.integers(0, customer_count, 3 * size),
        "ordered_at": to_datetimes(order_times, TIMEZONE),
        "loaded_at": to_datetimes(order_times + DAY * random.choice([0, 0, 1, 5], 3 * size), TIMEZONE),
        "amount": add_nulls(random.lognormal(3, 1, 3 * size).round(2)),
        "status": add_nulls(draw_words(["paid", "paid", "paid", "refunded"], 3 * size)),
    }
    customers = {
        ENTITY: np.tile(np.arange(customer_count), 3),
        "updated_at": to_datetimes(draw_timestamps(3 * customer_count, -DAY_COUNT), TIMEZONE),
        "city": add_nulls(draw_words(["Leeds", "Bath", "York", "Derby", "Hull"], 3 * customer_count)),
        "income": add_nulls(random.lognormal(10, 0.5, 3 * customer_count).round()),
        "signed_up_at": add_nulls(to_datetimes(draw_timestamps(3 * customer_count) - 900 * DAY, TIMEZONE)),
    }
    product = (product_count * random.random(size) ** 2).astype(np.int64)
    texts = _generate_notes(random, notes or size)
    rows = {
        ENTITY: random.integers(0, customer_count + 1, size),
        "as_of": to_datetimes(np.sort(draw_timestamps(size)), TIMEZONE),
        "department": _add_prefix("department", product % 4),
        "category": _add_prefix("category", product % (4 * (product_count // 20 + 1))),
        "product": add_nulls(_add_prefix("product", product)),
        "size": add_nulls(draw_words(["S", "M", "L"], size)),
        "price": add_nulls(random.lognormal(2, 1, size).round(2) + 0.01),
        "note": add_nulls(texts.iloc[random.permutation(size) % len(texts)].reset_index(drop=True)),
    }
    tables = {
        "orders": pd.DataFrame(orders).drop_duplicates(["order_id", "loaded_at"], ignore_index=True),
        "customers": pd.DataFrame(customers).drop_duplicates([ENTITY, "updated_at"], ignore_index=True),
    }
    label = random.random(size) < 0.1 + 0.15 * (product % 4)
    return SampleData(tables, pd.DataFrame(rows), label.astype(np.float64))


def _add_prefix(prefix: str, numbers: np.ndarray) -> pd.Series:
    return prefix + pd.Series(pa.array(numbers).cast(pa.string()), dtype="str")


def _generate_notes(random: np.random.Generator, count: int) -> pd.Series:
    """Generate `count` texts of up to 20 words, with a long-tailed word distribution."""
    vocabulary = pa.array([*WORDS.split(), *(f"item{number}" for number in range(count // 20))])
    offsets = np.append(0, np.cumsum(random.integers(0, 21, count)))
    word_indices = (len(vocabulary) * random.random(offsets[-1], np.float32) ** 3).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, vocabulary.take(word_indices))
    return pd.Series(pc.binary_join(lists, " "), dtype="str")
