"""Migration of a format 1 prediction log, whose rows belong to at most one live test, to format 2."""

import json
import sqlite3

import pyarrow as pa
import pyarrow.compute as pc

from featureproof.storage.log_batches import (
    CHAMPION_ID,
    INSERT_BATCH,
    NO_VARIANTS,
    SCHEMA,
    VARIANT,
    decode_batch,
    encode_batches,
    format_enrolled_column,
    format_score_column,
)
from featureproof.storage.log_types import decode_dictionaries


def migrate_prediction_log(connection: sqlite3.Connection) -> None:
    """Rewrite every batch in order, one at a time. The caller commits, and sets the format version."""
    connection.execute("ALTER TABLE batches RENAME TO format_1_batches")
    for statement in SCHEMA.split(";"):  # `executescript` would commit
        connection.execute(statement)
    connection.execute("INSERT INTO idempotency_keys SELECT name FROM names")
    for (batch_id,) in connection.execute("SELECT id FROM format_1_batches ORDER BY id").fetchall():
        [(content, test_number, arrow)] = connection.execute(
            "DELETE FROM format_1_batches WHERE id = ? RETURNING holds, test, arrow", (batch_id,)
        )
        # A dictionary can contain ids that no row has, which `featureproof erase` would not find.
        table = decode_dictionaries(decode_batch(arrow))
        if content == "scores":
            table = _migrate_score_columns(table, test_number)
        variant_ids = json.dumps([test_number]) if test_number else NO_VARIANTS
        connection.executemany(INSERT_BATCH, encode_batches(content, variant_ids, table))
    connection.execute("DROP TABLE format_1_batches")
    connection.execute("DROP TABLE names")


def _migrate_score_columns(table: pa.Table, test_number: int) -> pa.Table:
    """Replace the single challenger's columns with those of variant `test_number`, which is 0 for no test."""
    table = table.append_column(VARIANT, pc.if_else(table["__treated"], test_number, CHAMPION_ID))
    if test_number:
        table = table.append_column(format_enrolled_column(test_number), table["__enrolled"])
        table = table.append_column(format_score_column(test_number), table["__other"])
    return table.drop_columns(["__treated", "__enrolled", "__other"])
