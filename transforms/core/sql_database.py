"""The in-memory DuckDB database that parses and evaluates expressions, with external access disabled."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from zoneinfo import available_timezones

import numpy as np
import pyarrow as pa

from featureproof.transforms.core.timestamps import NULL_TIMESTAMP, Timestamps, from_local_time, to_local_time

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SETTINGS = """
    SET GLOBAL python_enable_replacements = false;
    SET GLOBAL ieee_floating_point_ops = false;
    SET GLOBAL error_on_division_by_zero = false;
    SET GLOBAL Calendar = 'gregorian';
    SET temp_directory = '';
    SET enable_external_access = false;
    SET allowed_configs = ['TimeZone'];
    SET lock_configuration = true;
"""
# Outside their domain these would fail the whole column. The macros shadow them and give that row a null.
MACROS = """
    CREATE MACRO ln(x) AS system.main.ln(CASE WHEN x > 0 THEN x END);
    CREATE MACRO log2(x) AS system.main.log2(CASE WHEN x > 0 THEN x END);
    CREATE MACRO log10(x) AS system.main.log10(CASE WHEN x > 0 THEN x END);
    CREATE MACRO log(x) AS log10(x), (base, x) AS log10(x) / log10(base);
    CREATE MACRO sqrt(x) AS system.main.sqrt(CASE WHEN x >= 0 THEN x END);
    CREATE MACRO asin(x) AS system.main.asin(CASE WHEN abs(x) <= 1 THEN x END);
    CREATE MACRO acos(x) AS system.main.acos(CASE WHEN abs(x) <= 1 THEN x END);
    CREATE MACRO acosh(x) AS system.main.acosh(CASE WHEN x >= 1 THEN x END);
    CREATE MACRO atanh(x) AS system.main.atanh(CASE WHEN abs(x) < 1 THEN x END);
    CREATE MACRO pow(x, y) AS system.main.pow(CASE WHEN x <> 0 OR y >= 0 THEN x END, y);
    CREATE MACRO power(x, y) AS pow(x, y);
    CREATE MACRO "**"(x, y) AS pow(x, y);
    CREATE MACRO "^"(x, y) AS pow(x, y);
"""

get_timezone_names = cache(available_timezones)

_connection_lock = threading.Lock()
_thread_local = threading.local()


@cache
def _open_database() -> DuckDBPyConnection:
    import duckdb

    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name, function, argument_type, return_type in (
        ("utc_to_local", _convert_to_local, "TIMESTAMPTZ", "TIMESTAMP"),
        ("local_to_utc", _convert_to_utc, "TIMESTAMP", "TIMESTAMPTZ"),
    ):
        database.create_function(  # type: ignore[call-overload]
            name, function, ["VARCHAR", argument_type], return_type, type="arrow", null_handling="special"
        )
    database.execute(MACROS + SETTINGS).fetchall()
    return database


def get_connection(timezone: str = "UTC") -> DuckDBPyConnection:
    """Return the calling thread's connection whose session time zone is `timezone`."""
    import duckdb

    connections = vars(_thread_local)
    if timezone not in connections:
        with _connection_lock:
            cursor = _open_database().cursor()
        with suppress(duckdb.NotImplementedException):  # `sql_timezones` covers a zone that DuckDB lacks
            cursor.execute("SET SESSION TimeZone = ?", [timezone]).fetchall()
        connections[timezone] = cursor
    return connections[timezone]


def _convert_to_local(timezones: pa.ChunkedArray, times: pa.ChunkedArray) -> pa.Array:
    return _convert_by_timezone(timezones, times, to_local_time).view(pa.timestamp("us"))


def _convert_to_utc(timezones: pa.ChunkedArray, times: pa.ChunkedArray) -> pa.Array:
    converted = _convert_by_timezone(
        timezones,
        times,
        lambda local_times, timezone: from_local_time(local_times, timezone, "latest", clamp_gaps=False),
    )
    return converted.view(pa.timestamp("us", "UTC"))


def _convert_by_timezone(
    timezones: pa.ChunkedArray, times: pa.ChunkedArray, convert: Callable[[Timestamps, str], Timestamps]
) -> pa.Array:
    """Convert each of `times` in its row's time zone, as int64; null if `zoneinfo` lacks that zone."""
    encoded = timezones.combine_chunks().dictionary_encode(null_encoding="encode")
    timestamps, codes = (
        times.cast(pa.int64()).fill_null(NULL_TIMESTAMP).to_numpy(),
        encoded.indices.to_numpy(),
    )
    converted = np.full(len(timestamps), NULL_TIMESTAMP)
    for code, timezone in enumerate(encoded.dictionary.to_pylist()):
        if timezone in get_timezone_names():
            rows = codes == code
            converted[rows] = convert(timestamps[rows], timezone)
    return pa.array(converted, mask=converted == NULL_TIMESTAMP)
