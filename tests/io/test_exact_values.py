"""Values that an inexact conversion would round, reinterpret or split into several representations."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featureproof.io.read import normalize_frame

LARGE = 2**53 + 1
COMPOSED, DECOMPOSED = "Br\u00fcnn \ud55c", "Bru\u0308nn \u1112\u1161\u11ab"
LATEST, EARLIEST = datetime(9999, 12, 31), datetime(1, 1, 2)


@pytest.fixture
def read_column(read_source, to_lists, tmp_path):
    """Writes an Arrow array as the column v of a Parquet file, and returns the values read."""

    def read_column(values, **options):
        pq.write_table(pa.table({"v": values}), tmp_path / "t.parquet")
        return to_lists(read_source(path="t.parquet", **options))["v"]

    return read_column


def write_json_lines(path, values):
    path.write_text("".join(json.dumps({"v": value}) + "\n" for value in values))


@pytest.mark.parametrize(
    ("values", "arrow_type", "expected"),
    [
        ([LARGE, None], pa.uint64(), [LARGE, None]),
        ([2**64 - 1, None], pa.uint64(), [str(2**64 - 1), None]),
        ([LARGE, 0], pa.decimal128(38, 10), [LARGE, 0]),
        ([10**20 + 1, 0], pa.decimal128(38, 10), [str(10**20 + 1), "0"]),
        ([Decimal("1.50"), 2], pa.decimal128(4, 2), [1.5, 2]),
        ([Decimal(f"{LARGE}.10"), 20], pa.decimal128(20, 2), [f"{LARGE}.1", "20"]),
        ([b"\xff\x00", b"ab"], pa.binary(2), [r"\xff00", "ab"]),
    ],
)
def test_keys_are_exact(read_column, to_lists, values, arrow_type, expected):
    column = pa.array(values, arrow_type)
    assert read_column(column, keys=["v"]) == expected
    frame = pd.DataFrame({"v": pd.Series(column.to_pylist(), dtype=object)})
    assert to_lists(normalize_frame(frame, table="t", keys=["v"]))["v"] == expected


def test_null_marks_match_integers_exactly_and_float32_in_its_precision(read_column):
    assert read_column([LARGE - 1, LARGE], null_marks=[LARGE, "1e99", 0.5]) == [LARGE - 1, None]
    assert read_column(pa.array([-9.9, 1], pa.float32()), null_marks=[-9.9]) == [None, 1]


def test_float32_and_float64_files_make_a_float64_column(read_source, tmp_path):
    for name, arrow_type in {"a": pa.float32(), "b": pa.float64()}.items():
        pq.write_table(pa.table({"v": pa.array([0.1], arrow_type)}), tmp_path / f"{name}.parquet")
    assert read_source(path="a.parquet")["v"].dtype == np.float32
    assert read_source(path="*.parquet")["v"].tolist() == [float(np.float32(0.1)), 0.1]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2.1", "2.10", None], ["2.1", "2.10", None]),
        (["yes", "no"], ["yes", "no"]),
        (["2024.1.10", " 7"], ["2024.1.10", " 7"]),
        ([2.1, "2.10"], ["2.1", "2.10"]),
        ([2.5, "NaN"], [2.5, None]),
        ([LARGE, None], [LARGE, None]),
    ],
)
def test_json_strings_stay_text_in_one_file_or_several(read_source, to_lists, tmp_path, values, expected):
    write_json_lines(tmp_path / "all.json", values)
    for index, value in enumerate(values):
        write_json_lines(tmp_path / f"{index}.jsonl", [value])
    for path in ("all.json", "*.jsonl"):
        assert to_lists(read_source(path=path, names=["v"]))["v"] == expected


def test_json_strings_take_a_declared_type(read_source, to_lists):
    frame = read_source(
        '{"day": "2025-03-01", "paid": "1.50"}', "t.jsonl", times=["day"], types={"paid": "number"}
    )
    assert to_lists(frame) == {"day": [date(2025, 3, 1)], "paid": [1.5]}


def test_text_is_normalized_from_files_and_frames(read_source, read_column):
    values, expected = ["plain", DECOMPOSED, COMPOSED], ["plain", COMPOSED, COMPOSED]
    assert read_source("\n".join(["v", *values]))["v"].tolist() == expected
    assert read_column(values) == read_column(pa.array(values).dictionary_encode()) == expected
    assert read_column(values, null_marks=[COMPOSED]) == ["plain", None, None]
    for dtype in ("str", "category", object):
        frame = pd.DataFrame({"v": pd.Series(values, dtype=dtype)})
        assert normalize_frame(frame, table="t")["v"].tolist() == expected
        assert normalize_frame(frame[1:2], table="t")["v"].tolist() == [COMPOSED]
        assert frame["v"].tolist() == values


def test_nested_column_is_json_text_unless_the_project_reads_it(read_column):
    assert read_column([{"a": [1]}, None], names=["other"]) == ['{"a":[1]}', None]
    assert read_column([{"a": 1}, None], names=["v"]) == [{"a": 1}, None]


def test_int96_is_utc(read_source, tmp_path):
    table = pa.table({"v": [datetime(2025, 3, 1, 9)]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read_source(path="t.parquet")["v"].tolist() == [datetime(2025, 3, 1, 9, tzinfo=UTC)]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
@pytest.mark.parametrize(
    ("sql_type", "convert"),
    [
        ("TIMESTAMP", lambda value: value),
        ("TIMESTAMP_NS", lambda value: value),
        ("TIMESTAMPTZ", lambda value: value.replace(tzinfo=UTC)),
        ("DATE", datetime.date),
    ],
)
def test_infinity_has_the_type_of_its_column(read_source, to_lists, tmp_path, suffix, sql_type, convert):
    values = f"unnest(['infinity', '-infinity', 'infinity', '2025-03-01', NULL])::{sql_type}"
    with duckdb.connect() as database:
        database.execute(
            f"SET TimeZone = 'UTC'; COPY (SELECT 1 AS id, {values} AS v) TO '{tmp_path}/t.{suffix}'"
        )
    frame = read_source(path=f"t.{suffix}", names=["v"], times=["v"] if suffix == "json" else [])
    assert to_lists(frame)["v"] == [*map(convert, [LATEST, EARLIEST, LATEST, datetime(2025, 3, 1)]), None]


def test_infinity_among_numbers_is_a_number(read_source):
    assert read_source("v\n1.5\ninfinity\n-Infinity", names=["v"])["v"].tolist() == [1.5, np.inf, -np.inf]


def test_infinite_timestamps_in_a_frame_are_clamped():
    frame = pd.DataFrame({"v": np.array([2**63 - 1, 1 - 2**63]).view("M8[us]")})
    assert normalize_frame(frame, table="t")["v"].tolist() == [LATEST, EARLIEST]


@pytest.mark.parametrize("dates", ["930705\n981231", "050301\n240229"])
def test_yymmdd_error_names_the_format(read_source, get_read_error, dates):
    assert 'time_formats: {v: "%y%m%d"}' in get_read_error(f"v\n{dates}", times=["v"])
    assert read_source(time_formats={"v": "%y%m%d"})["v"][0].strftime("%y%m%d") == dates[:6]


def test_yymmdd_integers_keep_their_leading_zeros(read_column):
    assert read_column([111, 51101], time_formats={"v": "%y%m%d"}) == [date(2000, 1, 11), date(2005, 11, 1)]


def test_empty_task_outputs_and_marker_files_are_skipped(read_source, tmp_path):
    files = {
        "part-00000-a1.csv": b"",
        "part-00001-a1.csv.gz": gzip.compress(b""),
        "part-00002-a1.snappy.parquet": b"",
        "part-00003-a1.csv": b"v\n1\n",
        "000000_0": b"",
        **dict.fromkeys(
            ["_SUCCESS", "SUCCESS", "export.done", "day=1_$folder$", "_started_7", "_committed_7"], b""
        ),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert read_source(path=".", names=["v"]).to_dict("list") == {"v": [1]}


@pytest.mark.parametrize("marker", ["_temporary", ".spark-staging-a1", "_started_7"])
@pytest.mark.parametrize("path", ["out", "out/*.csv"])
def test_unfinished_spark_output_is_rejected(get_read_error, tmp_path, marker, path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/part-00000.csv").write_text("v\n1\n")
    (tmp_path / "out/_SUCCESS").touch()
    (tmp_path / "out" / marker).mkdir()
    assert f"is still being written, or its job failed: {tmp_path}/out/{marker}" in get_read_error(path=path)
