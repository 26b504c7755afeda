"""The sample shop as files, and every kind's example as a feature of it."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from featureproof.testing.sample import (
    ENTITY,
    TABLE_DECLARATIONS,
    VALUE_COLUMNS,
    SampleData,
    generate_sample_data,
)
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.kinds.registry import get_kind_class

JOINS = ["lookup", "window"]
"""The kinds that read a table here. The others find the customer's columns on the row."""
TOPICS = 200
"""`text_embedding` reads this many distinct texts at every size, since each costs a run of the model."""


def get_example_options(name: str) -> dict[str, Any]:
    text = json.dumps({"kind": name, **get_kind_class(name).example})
    if name == "text_embedding":
        text = text.replace("row.note", "row.topic")
    return json.loads(text if name in JOINS else text.replace("customers.", "row."))


def write_shop(directory: Path, size: int) -> None:
    """Write `size` labelled rows, nearly all with distinct notes, and three orders per row."""
    data = generate_sample_data(size, notes=None)
    scope = Scope(
        SampleData({"customers": data.tables["customers"]}, data.rows, data.label).build_inputs({}), data.rows
    )
    customer_columns = {column: scope.column(f"customers.{column}") for column in VALUE_COLUMNS["customers"]}
    topic = data.rows["note"].iloc[data.rows.index % TOPICS].array
    rows = data.rows.assign(**customer_columns, topic=topic, outcome=data.label)
    directory.mkdir()
    for name, frame in {**data.tables, "visits": rows}.items():
        frame.to_parquet(directory / f"{name}.parquet", compression="lz4")


def read_shop(directory: Path, kind: Kind) -> SampleData:
    """Return only the tables and columns that `kind` reads."""
    edges = kind.get_edges(FeatureGraph([ENTITY], "UTC", TABLE_DECLARATIONS, {}))
    columns = {ENTITY, "as_of", "outcome", *(edge.column for edge in edges if edge.source == "row")}
    names = {edge.name for edge in edges if edge.source == "table"}
    rows = pd.read_parquet(directory / "visits.parquet", columns=list(filter(None, columns)))
    tables = {name: pd.read_parquet(directory / f"{name}.parquet") for name in names}
    return SampleData(tables, rows, rows.pop("outcome").to_numpy())
