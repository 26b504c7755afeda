"""The prediction log: the score that each row was served, and the feature values behind the scores.

Each batch is one row of a SQLite table, so concurrent writers and crashes cannot leave a partial batch.
"""

import json
import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featureproof.storage.files import open_transaction
from featureproof.storage.log_batches import (
    INSERT_BATCH,
    NO_VARIANTS,
    SCHEMA,
    WRITTEN,
    Batch,
    concatenate_by_schema,
    decode_batch,
    encode_batches,
    format_enrolled_column,
)
from featureproof.storage.log_types import concatenate_batches, decode_dictionaries
from featureproof.storage.prediction_log_migration import migrate_prediction_log
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.core.sampling import sample_rows

VERSION = "__version"
"""The version of the model that `VARIANT` names."""
SCORE = "__score"
"""The score that was served."""
REQUESTED = "__requested"
"""Whether a caller requested the score, as opposed to a pipeline run. Null in rows of release 0.2.0."""
VALUE_PREFIX = "value:"
"""The prefix of the name of a logged feature column."""

type Columns = dict[str, pd.Series | np.ndarray]

MAX_SAMPLED_ROWS = 5_000
"""The size of the sample of feature values: per model in one batch, and per day for small batches."""
SMALL_BATCH_ROWS = 1_000
"""Compaction merges the batches with fewer rows."""
MAX_TRANSACTION_BYTES = 4_000_000
"""Reads and compaction split their work at this blob size, so that no request waits long for a lock."""

_ID_IN_LIST = "id IN (SELECT value FROM json_each(?))"
_HAS_ANY_VARIANT = "EXISTS (SELECT 1 FROM json_each(variant_ids) JOIN json_each(?) USING (value))"


class PredictionLog:
    def __init__(self, path: Path) -> None:
        self._path = path

    def append(
        self,
        variant_ids: Sequence[int],
        scores: Columns,
        values: Iterable[Columns],
        idempotency_key: str | None = None,
    ) -> None:
        """Log rows that were served while the tests `variant_ids` were running.

        `values` has the feature values of each model. They are sampled. A call that repeats an earlier
        `idempotency_key` has no effect.
        """
        batches = list(encode_batches("scores", json.dumps(list(variant_ids)), _to_arrow(scores)))
        for table in map(_to_arrow, values):
            if len(table) > MAX_SAMPLED_ROWS:
                table = table.filter(sample_rows(len(table), MAX_SAMPLED_ROWS))
            batches += encode_batches("values", NO_VARIANTS, table)
        with self._open_transaction() as connection:
            if idempotency_key is None:
                if connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                    connection.execute("PRAGMA synchronous = NORMAL")
            elif not connection.execute(
                "INSERT OR IGNORE INTO idempotency_keys VALUES (?)", (idempotency_key,)
            ).rowcount:
                return
            connection.executemany(INSERT_BATCH, batches)

    @contextmanager
    def hold_open(self) -> Iterator[None]:
        """Hold the write-ahead log open, so that a server's appends wait for neither the disk nor a reader.

        A process crash loses nothing. A power failure may lose the last batches, and corrupts no others.
        """
        with self._open_transaction() as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("SELECT 1 FROM idempotency_keys LIMIT 1").fetchall()  # a read opens the WAL
            yield

    def read_scores(self, variant_id: int) -> pd.DataFrame:
        """Return the rows logged during that variant's test in the order served, except other split arms."""
        enrolled = format_enrolled_column(variant_id)
        tables = self._read_matching(f"content = 'scores' AND {_HAS_ANY_VARIANT}", f"[{variant_id}]")
        rows = concatenate_batches(
            [
                table.filter(table[enrolled].is_valid()) if table[enrolled].null_count else table
                for table in tables
            ]
        )
        for name, values in rows.items():
            if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_nested(values.dtype.pyarrow_dtype):
                rows[name] = values.astype("str")  # a list or an object sent as a key matches no row
        return _sort_by_written(rows)

    def sample_values(self, before: int, max_rows: int) -> pd.DataFrame:
        """Return a sample of the logged feature values, from rows served before the timestamp `before`."""
        rows = concatenate_batches(self._read_matching("content = 'values'"))
        if rows.empty:
            return rows
        return rows[sample_rows((rows[WRITTEN] < before).to_numpy(), max_rows)].reset_index(drop=True)

    def compact(self, expire_before: int) -> None:
        """Merge the small batches of single requests, and delete feature values older than a timestamp.

        The caller holds the state directory's lock. Requests may append concurrently.
        """
        lock_seconds = 0.0
        for ids in self._partition_ids("content = 'values' AND max_written < ?", expire_before):
            if lock_seconds:  # waiting writers poll for the lock, so back-to-back transactions starve them
                time.sleep(lock_seconds)
            start = time.monotonic()
            self._replace_batches(ids, [])
            lock_seconds = time.monotonic() - start
        self._merge_small_batches()

    def delete_rows(self, select_rows: Callable[[pa.Table], Mask]) -> int:
        """Delete the rows that `select_rows` marks, also from free pages and the write-ahead log.

        Return the number of deleted scores. The caller holds the state directory's lock.
        """
        if not self._path.exists():
            return 0
        deleted_count = 0
        for content, variant_ids in self._run_query("SELECT DISTINCT content, variant_ids FROM batches"):
            for ids in self._partition_ids("content = ? AND variant_ids = ?", content, variant_ids):
                tables = self._read_batches(ids)
                remaining = [table.filter(~select_rows(table)) for table in tables]
                if row_count := sum(map(len, tables)) - sum(map(len, remaining)):
                    batches = [
                        batch for table in remaining for batch in encode_batches(content, variant_ids, table)
                    ]
                    self._replace_batches(ids, batches)
                deleted_count += row_count if content == "scores" else 0
        self._run_query("VACUUM")
        if self._run_query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise RunFailedError(
                f"{self._path}-wal cannot be truncated while another process has a transaction open, "
                "and may still contain deleted rows. Close that process, and run the same command again."
            )
        return deleted_count

    def _merge_small_batches(self) -> None:
        groups = self._run_query(
            f"SELECT max_written / {DAY}, content, variant_ids, sum(row_count) FROM batches "
            "WHERE row_count < ? GROUP BY 1, 2, 3 HAVING count(*) > 10",
            SMALL_BATCH_ROWS,
        )
        condition = f"row_count < ? AND max_written / {DAY} = ? AND content = ? AND variant_ids = ?"
        for day, content, variant_ids, row_count in groups:
            sample_rate = min(1.0, MAX_SAMPLED_ROWS / row_count) if content == "values" else 1.0
            for ids in self._partition_ids(condition, SMALL_BATCH_ROWS, day, content, variant_ids):
                merged: list[Batch] = []
                for table in self._read_batches(ids):
                    sample = sample_rows(len(table), math.ceil(sample_rate * len(table)))
                    merged += encode_batches(content, variant_ids, table.filter(sample))
                if len(merged) < len(ids):
                    self._replace_batches(ids, merged)

    def _open_transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return open_transaction(self._path, SCHEMA, migrations=[migrate_prediction_log])

    def _run_query(self, statement: str, *parameters: object) -> list[Any]:
        if not self._path.exists():
            return []
        with self._open_transaction() as connection:
            return connection.execute(statement, parameters).fetchall()

    def _partition_ids(self, condition: str, *parameters: object) -> list[list[int]]:
        """Return the ids of the batches that satisfy `condition`, in lists of about MAX_TRANSACTION_BYTES."""
        rows = self._run_query(
            f"SELECT id, length(arrow) FROM batches WHERE {condition} ORDER BY id", *parameters
        )
        partitions: dict[int, list[int]] = {}
        offset = 0
        for batch_id, byte_count in rows:
            partitions.setdefault(offset // MAX_TRANSACTION_BYTES, []).append(batch_id)
            offset += byte_count
        return list(partitions.values())

    def _read_matching(self, condition: str, *parameters: object) -> list[pa.Table]:
        """Return the rows of the batches that satisfy `condition`, as one table per schema."""
        partitions = self._partition_ids(condition, *parameters)
        return concatenate_by_schema(table for ids in partitions for table in self._read_batches(ids))

    def _read_batches(self, ids: Sequence[int]) -> list[pa.Table]:
        """Return the rows of the batches `ids`, as one table per schema."""
        rows = self._run_query(f"SELECT arrow FROM batches WHERE {_ID_IN_LIST} ORDER BY id", json.dumps(ids))
        return concatenate_by_schema(decode_batch(arrow) for (arrow,) in rows)

    def _replace_batches(self, ids: Sequence[int], batches: Sequence[Batch]) -> None:
        """Delete the batches `ids` and insert `batches`, in one transaction."""
        with self._open_transaction() as connection:
            connection.execute(f"DELETE FROM batches WHERE {_ID_IN_LIST}", (json.dumps(ids),))
            connection.executemany(INSERT_BATCH, batches)


def _to_arrow(columns: Columns) -> pa.Table:
    """Convert column by column: `pa.Table.from_pandas` takes longer than scoring one row."""
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    return decode_dictionaries(pa.table(arrays))


def _sort_by_written(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(WRITTEN, kind="stable", ignore_index=True) if len(rows) else rows
