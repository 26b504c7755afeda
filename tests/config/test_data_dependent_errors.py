"""`check` rejects options that are invalid for the data, with the line number and a hint."""

import pandas as pd
import pytest

from featureproof.io.clock import get_current_timestamp
from featureproof.pipeline.check import check_project

HEAD = """\
version: 1
name: shop
tables: {t: {path: t.parquet, happened_at: at, delay: 0s}}
question: {entity: who, rows: {table: t, as_of: at}, label: {column: y, delay: 1d}}
model: {kind: linear}
features:
"""


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("{kind: power, of: row.balance, method: box_cox}", ["-5", "yeo_johnson"]),
        ("{kind: one_hot, of: row.who}", ["100,000", "top"]),
        ("{kind: ordinal, of: row.town}", ["arbitrary codes", "order"]),
        ("{kind: scale, of: row.town}", ['"Ely" is not a number']),
        ("{kind: expression, of: f + 1}", ["cycle: f -> f"]),
    ],
)
def test_options_invalid_for_the_data_are_rejected_with_a_hint(write_config, tmp_path, feature, words):
    table = pd.DataFrame({"who": range(100_000), "at": pd.Timestamp("2023-01-05"), "town": "Ely"})
    table.assign(balance=table["who"] - 5, y=table["who"] % 2).to_parquet(tmp_path / "t.parquet")
    (error,) = check_project(write_config("", HEAD + f"  f: {feature}"), None, get_current_timestamp()).errors
    assert error.startswith("shop.yaml:7 features.f")
    assert [word for word in words if word not in error] == [], error
