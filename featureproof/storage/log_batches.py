"""The storage format of the prediction log: a SQLite table with one Arrow IPC stream per batch of rows."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import pyarrow as pa

WRITTEN = "__written"
"""The timestamp at which the row was scored."""
VARIANT = "__variant"
"""The id of the variant that served the row or, among feature values, whose model they were computed for."""
CHAMPION_ID = 0
"""The champion's value in the `VARIANT` column."""

MAX_BATCH_ROWS = 500_000

SCHEMA = """
CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY, content TEXT NOT NULL, variant_ids TEXT NOT NULL, max_written INTEGER NOT NULL,
    row_count INTEGER NOT NULL, arrow BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS idempotency_keys (key TEXT PRIMARY KEY);
CREATE INDEX IF NOT EXISTS batches_by_content ON batches (content, variant_ids)
"""
INSERT_BATCH = (
    "INSERT INTO batches (content, variant_ids, max_written, row_count, arrow) VALUES (?, ?, ?, ?, ?)"
)
NO_VARIANTS = "[]"

type Content = Literal["scores", "values"]


class Batch(NamedTuple):
    """One row of the `batches` table."""

    content: Content
    variant_ids: str
    """A JSON array of the variants that were running. `NO_VARIANTS` for sampled feature values."""
    max_written: int
    row_count: int
    arrow: bytes


def format_enrolled_column(variant_id: int) -> str:
    """Return the name of the column that marks the rows in that variant's test. Null in other split arms."""
    return f"__enrolled:{variant_id}"


def format_score_column(variant_id: int) -> str:
    """Return the name of the column with that variant's scores. Null in the rows that it did not score."""
    return f"__score:{variant_id}"


def encode_batches(content: Content, variant_ids: str, table: pa.Table) -> Iterator[Batch]:
    """Serialize `table` in batches of at most `MAX_BATCH_ROWS` rows."""
    for start in range(0, len(table), MAX_BATCH_ROWS):
        rows, sink = table.slice(start, MAX_BATCH_ROWS), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd" if len(rows) > 10 else None)
        with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
            writer.write_table(rows)
        max_written = int(rows[WRITTEN].to_numpy().max())
        yield Batch(content, variant_ids, max_written, len(rows), sink.getvalue().to_pybytes())


def decode_batch(arrow: bytes) -> pa.Table:
    return pa.ipc.open_stream(arrow).read_all()


def concatenate_by_schema(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """Return one table per distinct schema. Callers may send different types for the same column."""
    groups: dict[bytes, list[pa.Table]] = {}
    for table in tables:
        groups.setdefault(table.schema.serialize().to_pybytes(), []).append(table)
    return [pa.concat_tables(group).combine_chunks() for group in groups.values()]
