"""Read-only queries on PostgreSQL, SQLite and DuckDB. The connection URL never appears in an error."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featureproof.io.cells import format_cells
from featureproof.io.decimals import convert_decimals
from featureproof.io.file_batch import TEXT, Column, FileBatch, ReadRequest, UnreadableSourceError
from featureproof.io.header import build_column_names

CONNECT_TIMEOUT_SECONDS = 20
_POSTGRES_TYPES = {
    "bool": pa.bool_(),
    **dict.fromkeys(["int2", "int4", "int8"], pa.int64()),
    "float4": pa.float32(),
    "float8": pa.float64(),
}
_POSTGRES_ENCODINGS = {"numeric": "decimal", **dict.fromkeys(["date", "timestamp", "timestamptz"], "time")}
_POSTGRES_SESSION_SQL = (
    "SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL TimeZone = 'UTC'"
)

_QueryResult = tuple[list[str], list[Column], list[str]]
"""The names of the columns, their values, and each one's encoding: `typed`, or text that holds `untyped`
values, a `time` or a `decimal`."""


def run_query(request: ReadRequest, directory: Path) -> FileBatch:
    """Run the source's `sql` and return its rows. A relative database path starts at `directory`."""
    variable_name = str(request.source.connection_env)
    query = str(request.source.sql).strip().rstrip(";")
    url = os.environ.get(variable_name, "").strip()
    if not url:
        raise UnreadableSourceError(
            f"needs a connection URL in the environment variable {variable_name}, which is not set."
        )
    scheme, _, url_remainder = url.partition("://")
    engine = scheme.partition("+")[0]
    if engine in ("postgresql", "postgres"):
        column_names, columns, encodings = _query_postgres(
            f"postgresql://{url_remainder}", query, variable_name
        )
    elif engine in ("sqlite", "duckdb"):
        database_path = (directory / url_remainder.removeprefix("/")).absolute()
        if not database_path.is_file():
            raise UnreadableSourceError(
                f"finds no database file at the URL in {variable_name}. Write {engine}:///relative/path "
                f"or {engine}:////absolute/path."
            )
        column_names, columns, encodings = (
            _query_sqlite(database_path, query, request.source.decimal)
            if engine == "sqlite"
            else _query_duckdb(database_path, query)
        )
    else:
        raise UnreadableSourceError(
            f"needs {variable_name} to start with postgresql://, sqlite:/// or duckdb:///."
        )
    header = build_column_names(column_names, request.referenced_columns)
    selected_columns = {name: columns[header.index(name)] for name in request.select_columns(header)}
    encoding_by_name = dict(zip(header, encodings, strict=True))
    for name in selected_columns:
        if encoding_by_name[name] == "decimal":
            values = pc.if_else(
                pc.equal(selected_columns[name], "NaN"), pa.scalar(None, TEXT), selected_columns[name]
            )
            selected_columns[name] = convert_decimals(values, is_key=name in request.key_columns)
    untyped_columns = [name for name in header if encoding_by_name[name] in ("untyped", "time")]
    time_columns = [name for name in header if encoding_by_name[name] == "time"]
    return FileBatch(header, selected_columns, len(columns[0]), untyped_columns, time_columns=time_columns)


def _build_query_error(message: object, *secrets: str) -> UnreadableSourceError:
    """Return the error for a failed query, with `secrets` redacted from `message`."""
    text = str(message).strip().partition("\n")[0]
    for secret in filter(None, secrets):
        text = text.replace(secret, "...")
    return UnreadableSourceError(
        f"failed: {text.rstrip('.')}. Check `sql`, which must be one read-only statement."
    )


def _query_postgres(url: str, query: str, variable_name: str) -> _QueryResult:
    try:
        import psycopg
    except ImportError:
        raise UnreadableSourceError(
            "needs a PostgreSQL driver: pip install 'featureproof[postgres]'."
        ) from None

    try:
        settings: dict[str, Any] = {
            "connect_timeout": CONNECT_TIMEOUT_SECONDS,
            **psycopg.conninfo.conninfo_to_dict(url),
            "client_encoding": "utf8",
        }
        connection = psycopg.connect(**settings)
    except (psycopg.Error, UnicodeError) as error:
        # The driver's own message quotes the host and the user, and parts of a malformed URL.
        causes = ("authentication failed", "no password supplied", "does not exist", "refused", "timeout")
        cause = next((f" ({cause})" for cause in causes if cause in str(error)), "")
        raise UnreadableSourceError(
            f"cannot connect to the URL in {variable_name}{cause}. "
            "Check its host, port, database, user and password."
        ) from None
    csv_buffer = pa.BufferOutputStream()
    try:
        with closing(connection), connection.cursor() as cursor:
            connection.read_only = True
            cursor.execute(_POSTGRES_SESSION_SQL)
            # A prepared statement cannot hold a second one, which could end the read-only transaction.
            fields = cursor.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0", prepare=True).description or []
            if not fields:
                raise _build_query_error("it returns no columns")
            with cursor.copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv, HEADER)") as copy:
                for block in copy:
                    csv_buffer.write(block)
    except psycopg.Error as error:
        message = error.diag.message_primary or "the connection was lost"
        raise _build_query_error(message, settings.get("password", "")) from None
    # An array's type has the name of its elements' type.
    type_names = [
        type_info.name if (type_info := psycopg.postgres.types.get(oid)) and type_info.oid == oid else ""
        for oid in (field.type_code for field in fields)
    ]
    types = {str(index): _POSTGRES_TYPES.get(type_name, TEXT) for index, type_name in enumerate(type_names)}
    table = pyarrow.csv.read_csv(
        csv_buffer.getvalue(),
        pyarrow.csv.ReadOptions(column_names=list(types), skip_rows_after_names=1, block_size=1 << 24),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    # Trailing spaces are padding in char(n): PostgreSQL ignores them in comparisons and in casts to text.
    columns = [
        pc.ascii_rtrim(column, " ") if type_name == "bpchar" else column
        for column, type_name in zip(table.columns, type_names, strict=True)
    ]
    return (
        [field.name for field in fields],
        columns,
        [_POSTGRES_ENCODINGS.get(type_name, "typed") for type_name in type_names],
    )


def _query_sqlite(database_path: Path, query: str, decimal: str | None) -> _QueryResult:
    try:
        with closing(sqlite3.connect(f"{database_path.as_uri()}?mode=ro", uri=True)) as connection:
            # ATTACH and VACUUM INTO would write other files despite mode=ro.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            cursor = connection.execute(query)
            rows = cursor.fetchall()
    except sqlite3.Error as error:
        raise _build_query_error(error, str(database_path)) from None
    if cursor.description is None:
        raise _build_query_error("it returns no columns")
    column_names = [field[0] for field in cursor.description]
    columns = [
        _build_sqlite_column([row[index] for row in rows], decimal) for index in range(len(column_names))
    ]
    # SQLite stores times as text, and any column may hold any type.
    return column_names, columns, ["untyped"] * len(column_names)


def _build_sqlite_column(cells: list[Any], decimal: str | None) -> pa.Array:
    try:
        return pa.array(cells)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        return format_cells(cells, decimal)


def _query_duckdb(database_path: Path, query: str) -> _QueryResult:
    import duckdb

    settings: dict[str, Any] = {"autoinstall_known_extensions": False}
    try:
        with duckdb.connect(database_path, read_only=True, config=settings) as connection:
            if [statement.type for statement in connection.extract_statements(query)] != [
                duckdb.StatementType.SELECT
            ]:
                raise _build_query_error("it is not a SELECT")
            connection.execute("SET TimeZone = 'UTC'")
            relation = connection.sql(query)
            column_names = relation.columns
            # Arrow has no type for the whole range of these.
            is_huge = [str(type_name) in ("HUGEINT", "UHUGEINT", "BIGNUM") for type_name in relation.types]
            projection = [f"#{index}{'::VARCHAR' * huge}" for index, huge in enumerate(is_huge, 1)]
            table = (relation.project(", ".join(projection)) if any(is_huge) else relation).to_arrow_table()
    except duckdb.Error as error:
        raise _build_query_error(error, str(database_path.resolve()), str(database_path)) from None
    columns = [
        column.cast(TEXT) if huge else column for column, huge in zip(table.columns, is_huge, strict=True)
    ]
    return column_names, columns, ["decimal" if huge else "typed" for huge in is_huge]
