import socket
import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, date, datetime
from urllib.parse import urlsplit

import duckdb
import psycopg
import pytest

from featureproof.transforms.core.errors import FeatureproofError

SETUP_SQL = """
    DROP TABLE IF EXISTS sales;
    CREATE TABLE sales (id BIGINT, zip TEXT, note TEXT, paid NUMERIC(8, 2), sold_on DATE, sold_at TIMESTAMP);
    INSERT INTO sales VALUES
        (9007199254740993, '02134', 'a, "b"
c', 19.99, '2025-03-01', '2025-03-01 09:30:00'),
        (NULL, NULL, NULL, NULL, NULL, NULL);
"""


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request, tmp_path, monkeypatch):
    """The URL of a database with a table of sales, which is also in SHOP_DB."""
    url = f"{request.param}:///hidden.db"
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "hidden.db")) as connection:
            connection.executescript(SETUP_SQL)
    elif request.param == "duckdb":
        with duckdb.connect(tmp_path / "hidden.db") as connection:
            connection.execute(SETUP_SQL).fetchall()
    else:
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url) as connection:
            connection.execute(SETUP_SQL)
    monkeypatch.setenv("SHOP_DB", url)
    return url


@pytest.fixture
def run_query(read_source):
    return lambda sql, **options: read_source(sql=sql, connection_env="SHOP_DB", **options)


@pytest.fixture
def get_query_error(run_query):
    """Run a failing query and return all that it could log: the message and any chained error."""

    def get_query_error(sql="SELECT 1"):
        with pytest.raises(FeatureproofError) as error_info:
            run_query(sql)
        return "".join(traceback.format_exception(error_info.value, limit=0))

    return get_query_error


def test_every_database_gives_the_same_frame(database, run_query, to_lists):
    frame = run_query(
        "SELECT * FROM sales WHERE note LIKE 'a%' OR id IS NULL ORDER BY id IS NULL;", keys=["ID"]
    )
    assert to_lists(frame) == {
        "ID": [9007199254740993, None],
        "zip": ["02134", None],
        "note": ['a, "b"\nc', None],
        "paid": [19.99, None],
        "sold_on": [date(2025, 3, 1), None],
        "sold_at": [datetime(2025, 3, 1, 9, 30), None],
    }


def test_null_rows_and_empty_results_keep_their_shape(database, run_query, to_lists):
    assert to_lists(run_query("SELECT id FROM sales WHERE id IS NULL -- a comment")) == {"id": [None]}
    empty_frame = run_query("SELECT id, sold_at FROM sales WHERE 1 = 0", keys=["id"], times=["sold_at"])
    assert to_lists(empty_frame) == {"id": [], "sold_at": []}


@pytest.mark.parametrize(
    "sql", ["DELETE FROM sales", "DELETE FROM sales RETURNING id", "SELECT 1; COMMIT; DROP TABLE sales"]
)
def test_query_cannot_write(database, run_query, get_query_error, sql):
    assert "read-only statement" in get_query_error(sql)
    assert len(run_query("SELECT * FROM sales")) == 2


def test_invalid_query_error_omits_the_url(database, get_query_error):
    message = get_query_error("SELECT * FROM sails")
    assert "sails" in message
    assert (urlsplit(database).password or "hidden") not in message


def test_postgres_types_map_to_canonical_dtypes(postgres_url, monkeypatch, run_query, to_lists):
    monkeypatch.setenv("SHOP_DB", postgres_url.replace("postgresql", "postgresql+psycopg"))
    frame = run_query(
        """SELECT true AS ok, '' AS blank, '12' AS code, 0.1::float8 + 0.2::float8 AS sum, 1.234 AS price,
        'NaN'::numeric AS nan, 12345678901234567890123 AS long, ARRAY[1, 2] AS list,
        '2025-03-01 10:00+01'::timestamptz AS at""",
        decimal=",",
    )
    assert {name: value for name, (value,) in to_lists(frame).items()} == {
        "ok": True,
        "blank": "",
        "code": "12",
        "sum": 0.1 + 0.2,
        "price": 1.234,
        "nan": None,
        "long": "12345678901234567890123",
        "list": "{1,2}",
        "at": datetime(2025, 3, 1, 9, tzinfo=UTC),
    }


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://tester:hunter2@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://tester:{password}@127.0.0.1:{port}/hunter2", "does not exist"),
        ("postgresql://tester:hunter2@127.0.0.1:{closed}/postgres", "refused"),
        ("postgresql://tester:hunter2%zz@127.0.0.1:{port}/postgres", "cannot connect"),
    ],
)
def test_connection_error_omits_every_part_of_the_url(postgres_url, monkeypatch, get_query_error, url, cause):
    server = urlsplit(postgres_url)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        closed_port = unlistening_socket.getsockname()[1]
        monkeypatch.setenv(
            "SHOP_DB", url.format(port=server.port, password=server.password, closed=closed_port)
        )
        message = get_query_error()
    assert cause in message
    assert not any(part in message for part in ("hunter2", "tester", "127.0.0.1", server.password))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "SHOP_DB, which is not set"),
        ("hunter2", "to start with postgresql://"),
        ("sqlite:///hunter2.absent", "no database file"),
        ("sqlite:///hunter2", "not a database"),
        ("duckdb:///hunter2", "not a valid DuckDB"),
    ],
)
def test_invalid_url_error_omits_the_url(monkeypatch, tmp_path, get_query_error, url, cause):
    (tmp_path / "hunter2").write_text("no database " * 500)
    monkeypatch.setenv("SHOP_DB", url)
    message = get_query_error("SELECT * FROM sales")
    assert cause in message
    assert "hunter2" not in message


def test_text_among_sqlite_numbers_is_reported(tmp_path, monkeypatch, get_read_error):
    (tmp_path / "empty.db").touch()
    monkeypatch.setenv("SHOP_DB", f"sqlite:///{tmp_path}/empty.db")
    message = get_read_error(
        sql="SELECT 1.5 AS v UNION ALL SELECT 'few'", connection_env="SHOP_DB", names=["v"]
    )
    assert 'row 2: "few" is not a number' in message


def test_infinite_timestamps_are_read_from_every_database(database, run_query):
    cast = "" if database.startswith("sqlite") else "::TIMESTAMP"
    frame = run_query(f"SELECT 'infinity'{cast} AS latest, '-infinity'{cast} AS earliest")
    assert frame.iloc[0].tolist() == [datetime(9999, 12, 31), datetime(1, 1, 2)]


@pytest.mark.parametrize("database", ["duckdb", "postgresql"], indirect=True)
def test_decimal_keys_and_float32_are_exact(database, run_query):
    frame = run_query(
        "SELECT 100000000000000000001::NUMERIC(38, 4) AS id, 9007199254740993::NUMERIC(38, 4) AS post, "
        "0.1::REAL AS price",
        keys=["id"],
    )
    assert (frame["id"][0], frame["post"][0], frame["price"].dtype) == (str(10**20 + 1), 2**53 + 1, "float32")


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_duckdb_huge_integers_are_exact(database, run_query):
    frame = run_query(f"SELECT {2**128 - 1}::UHUGEINT AS id, 5::BIGNUM AS count, 'a' AS name")
    assert frame.to_dict("list") == {"id": [str(2**128 - 1)], "count": [5], "name": ["a"]}


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_postgres_padding_is_trimmed_and_its_session_is_in_utc(database, run_query, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    frame = run_query(
        "SELECT ' a'::CHAR(5) AS code, 'a '::TEXT AS note, '2025-03-01 20:00Z'::TIMESTAMPTZ::DATE AS day"
    )
    assert frame.to_dict("list") == {"code": [" a"], "note": ["a "], "day": [date(2025, 3, 1)]}
