import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.storage.log_batches import VARIANT, WRITTEN, format_enrolled_column, format_score_column
from featureproof.storage.prediction_log import PredictionLog
from featureproof.transforms.core.durations import DAY


def test_compaction_merges_small_batches_retains_scores_and_expires_old_values(tmp_path):
    log = PredictionLog(tmp_path / "served.db")
    for number in range(24):
        append_rows(log, np.array([number]), written=number // 12 * DAY + number)
    before = log.read_scores(1)

    log.compact(expire_before=DAY)

    assert log.read_scores(1).equals(before)
    assert log.sample_values(before=2 * DAY, max_rows=100).user.tolist() == list(range(12, 24))
    with closing(sqlite3.connect(tmp_path / "served.db")) as connection:
        assert connection.execute("SELECT row_count FROM batches").fetchall() == [(12,)] * 3


def append_rows(log, users, written=0, **options):
    rows = {"user": users, WRITTEN: np.full(len(users), written)}
    log.append([1], rows | {format_enrolled_column(1): np.ones(len(users), bool)}, [rows], **options)


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([pd.Series([2**60 + 1, None], dtype="Int64"), pd.Series([2**60 + 2])], [2**60 + 1, None, 2**60 + 2]),
        ([pd.Series([np.nan]), pd.Series([2**60 + 1]), pd.Series([7.0])], [None, 2**60 + 1, 7]),
        ([pd.Series([2**60 + 1]), pd.Series([0.5])], [str(2**60 + 1), "0.5"]),
        ([pd.Series([1]), pd.Series([0.5])], [1.0, 0.5]),
        ([pd.Series([7.0]), pd.Series(["007"]), pd.Series([True])], ["7", "007", "true"]),
        ([pd.Series(["a"], dtype="category"), pd.Series(["b"], dtype="category")], ["a", "b"]),
        ([pd.Series([[1]]), pd.Series([2])], ["[1]", "2"]),
        (
            [pd.Series([pd.Timestamp(0, tz=timezone)]) for timezone in ("UTC", "Asia/Tokyo")],
            [pd.Timestamp(0, tz="UTC")] * 2,
        ),
    ],
)
def test_batches_of_different_types_keep_their_values(tmp_path, batches, expected):
    log = PredictionLog(tmp_path / "served.db")
    for index, batch in enumerate(batches):
        append_rows(log, batch, written=index)

    users = log.read_scores(1).user

    assert [None if pd.isna(user) else user for user in users] == expected
    assert users.dtype != object


def test_a_request_stores_only_its_own_categories(tmp_path):
    categories = pd.Series([f"postcode-{index}" for index in range(20_000)], dtype="category")

    append_rows(PredictionLog(tmp_path / "served.db"), categories[:1])

    assert (tmp_path / "served.db").stat().st_size < 50_000


def write_format_1_log(path):
    """Write a batch of test 7 whose dictionary has an unused id, one without a test, and feature values."""
    users = pd.Categorical(["a", "b", "c"], ["a", "b", "c", "unused-id"])
    values = pd.DataFrame({"user": users, WRITTEN: [1, 2, 3]})
    scores = values.assign(
        __score=[0.1, 0.2, 0.3],
        __other=[None, 0.2, None],
        __treated=[False, True, False],
        __enrolled=[True, True, False],
    )
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript("""
            CREATE TABLE batches (id INTEGER PRIMARY KEY, holds, test, newest, size, arrow);
            CREATE TABLE names (name TEXT PRIMARY KEY);
            INSERT INTO names VALUES ('first run');
            PRAGMA user_version = 1
        """)
        for content, test, frame in [("scores", 7, scores), ("scores", 0, scores[:1]), ("values", 0, values)]:
            table, sink = pa.Table.from_pandas(frame), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            row = (content, test, len(frame), sink.getvalue().to_pybytes())
            connection.execute("INSERT INTO batches VALUES (NULL, ?, ?, 3, ?, ?)", row)


def test_migration_from_format_1_preserves_scores_values_and_idempotency_keys(tmp_path):
    write_format_1_log(tmp_path / "served.db")
    log = PredictionLog(tmp_path / "served.db")

    append_rows(log, pd.Series(["d"]), idempotency_key="first run")

    rows = log.read_scores(7)
    assert rows.user.tolist() == log.sample_values(DAY, 10).user.tolist() == ["a", "b", "c"]
    assert rows["__score"].tolist() == [0.1, 0.2, 0.3]
    assert rows[VARIANT].tolist() == [0, 7, 0]
    assert rows[format_enrolled_column(7)].tolist() == [True, True, False]
    np.testing.assert_array_equal(rows[format_score_column(7)], [np.nan, 0.2, np.nan])
    assert log.delete_rows(lambda table: table["user"].to_numpy() == "a") == 2
    assert b"unused-id" not in (tmp_path / "served.db").read_bytes()


def test_a_failed_migration_leaves_the_format_1_log_unchanged(tmp_path):
    path = tmp_path / "served.db"
    write_format_1_log(path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE batches SET arrow = x'00' WHERE holds = 'values'")
    content = path.read_bytes()

    with pytest.raises(pa.ArrowInvalid):
        PredictionLog(path).read_scores(7)

    assert path.read_bytes() == content


def test_compaction_merges_without_holding_the_write_lock(tmp_path, monkeypatch):
    log = PredictionLog(tmp_path / "served.db")
    for index in range(60):
        append_rows(log, pd.Series([index]))
    read_stream, read_count = pa.ipc.open_stream, 0

    def read_with_lock_probe(blob):
        nonlocal read_count
        with closing(sqlite3.connect(tmp_path / "served.db", timeout=0)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
        read_count += 1
        return read_stream(blob)

    with monkeypatch.context() as patch:
        patch.setattr("featureproof.storage.prediction_log.MAX_TRANSACTION_BYTES", 10_000)
        patch.setattr(pa.ipc, "open_stream", read_with_lock_probe)
        log.compact(expire_before=0)

    assert read_count == 120
    assert log.read_scores(1).user.tolist() == list(range(60))
