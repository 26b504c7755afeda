import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featureproof.config.source import SourceOptions
from featureproof.io.file_batch import ReadRequest, UnreadableSourceError
from featureproof.io.files import find_files
from featureproof.io.formats import read_file_batch
from featureproof.io.read import fingerprint_source, normalize_frame, read_file
from featureproof.transforms.core.errors import FeatureproofError

NOON = datetime(2025, 3, 1, 12)


@pytest.fixture
def write_parquet(tmp_path):
    def write_parquet(path, **columns):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / path)
        return path

    return write_parquet


@pytest.mark.parametrize(
    ("stored", "value", "dtype"),
    [
        (pa.array([7, None], pa.int8()), 7, "Int64"),
        (pa.array([2**62 + 1, None]), 2**62 + 1, "Int64"),
        (pa.array([2**64 - 1, None], pa.uint64()), str(2**64 - 1), "str"),
        (pa.array([0.5, None], pa.float32()), 0.5, "float32"),
        (pa.array([Decimal("19.99"), None]), 19.99, "float64"),
        (pa.array([True, None]), True, "boolean"),
        (pa.array([" 12", None]), " 12", "str"),
        (pa.array([b"ab", None]), "ab", "str"),
        (pa.array(["a", None]).dictionary_encode(), "a", "category"),
        (pa.array([NOON, None], pa.timestamp("ns")), NOON, "datetime64[us]"),
        (pa.array([NOON, None], pa.timestamp("ms", "UTC")), NOON.replace(tzinfo=UTC), "datetime64[us, UTC]"),
        (pa.array([NOON.date(), None]), NOON.date(), "date32[day][pyarrow]"),
        (pa.array([timedelta(minutes=2), None]), 120, "float64"),
    ],
)
def test_arrow_types_map_to_canonical_dtypes(read_source, write_parquet, to_lists, stored, value, dtype):
    frame = read_source(path=write_parquet("t.parquet", v=stored), names=["v"])
    assert (to_lists(frame)["v"], str(frame["v"].dtype)) == ([value, None], dtype)
    assert normalize_frame(frame, table="t") is frame


def test_options_apply_to_parquet_too(read_source, write_parquet, to_lists):
    town = pa.array(["?", "Oslo"]).dictionary_encode()
    path = write_parquet(
        "t.pq", at=[1740830400, None], day=[20250301.0, None], v=[-1.0, 2], s=["1,5", ""], town=town
    )
    frame = read_source(path=path, times=["at", "day"], null_marks=[-1, "?"], types={"s": "number"})
    assert to_lists(frame) == {
        "at": [NOON.replace(tzinfo=UTC), None],
        "day": [date(2025, 3, 1), None],
        "v": [None, 2],
        "s": [1.5, None],
        "town": [None, "Oslo"],
    }
    assert frame["town"].dtype == "str"


def test_int96_timestamp_after_2262_does_not_overflow(read_source, tmp_path):
    max_dates = [datetime(9999, 12, 31)]
    pq.write_table(pa.table({"v": max_dates}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read_source(path="t.parquet")["v"].tolist() == [max_dates[0].replace(tzinfo=UTC)]


def test_frame_is_writable(read_source, write_parquet):
    frame = read_source(path=write_parquet("t.parquet", v=[1.5], at=[NOON]))
    frame.loc[0, "v"] = 2
    assert frame["v"].tolist() == [2]


def test_repeated_names_and_a_pandas_index_shift_no_column(read_source, tmp_path):
    names = ["x", "__index_level_0__", "x", "Y"]
    pq.write_table(pa.table([[1], [2], [3], [4]], names=names), tmp_path / "t.parquet")
    assert read_source(path="t.parquet", names=["y"]).to_dict("list") == {"x": [1], "x_2": [3], "y": [4]}
    assert read_source(path="t.parquet", names=["y"], only_named=True).to_dict("list") == {"y": [4]}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("d", [1, 2, 3]),
        ("d/", [1, 2, 3]),
        ("d/*.parquet", [1, 2]),
        ("d/**/*.parquet", [1, 2]),
        ("*/[b-z].parquet", [2]),
        ("d/old/c [1]", [3]),
    ],
)
def test_globs_and_directories_list_data_files_in_order(read_source, write_parquet, tmp_path, path, expected):
    write_parquet("d/b.parquet", v=[2])
    write_parquet("d/a.parquet", v=[1])
    write_parquet("d/old/c [1]", v=[3])
    write_parquet("d/_temporary/a.parquet", v=[9])
    os.utime(tmp_path / "d/_temporary", (1, 1))  # left by a job that has since succeeded
    for ignored_name in ("_SUCCESS", ".a.parquet.crc", "README.md", "e.parquet.tmp"):
        (tmp_path / "d" / ignored_name).write_text("x")
    assert read_source(path=path)["v"].tolist() == expected


@pytest.mark.parametrize("path", ["d", "d/day=*/*/*.parquet"])
def test_partition_directories_become_columns(read_source, tmp_path, to_lists, path):
    rows = {"v": [1, 2], "day": [date(2025, 3, 1), date(2025, 3, 2)], "shop": ["a/b c", None]}
    pq.write_to_dataset(pa.table(rows), tmp_path / "d", partition_cols=["day", "shop"])
    assert to_lists(read_source(path=path, times=["day"])) == rows


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1], [1.234], [1, 1.234]),
        ([None], ["a"], [None, "a"]),
        ([7], ["007"], ["7", "007"]),
        (pa.array(["1"]).dictionary_encode(), ["2"], ["1", "2"]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"]).dictionary_encode(), ["a", "b"]),
        (
            pa.array([NOON], pa.timestamp("s", "UTC")),
            pa.array([NOON], pa.timestamp("us", "Asia/Tokyo")),
            [NOON.replace(tzinfo=UTC)] * 2,
        ),
    ],
)
def test_conflicting_types_across_files_are_merged_losslessly(
    read_source, write_parquet, to_lists, first, second, expected
):
    write_parquet("d/1.parquet", v=first)
    write_parquet("d/2.parquet", v=second)
    assert to_lists(read_source(path="d", names=["v"], decimal=","))["v"] == expected


def test_column_is_typed_over_all_files_together(read_source, get_read_error, tmp_path):
    (tmp_path / "1.csv").write_text("day,zip\n02/03/2025,90210\n")
    (tmp_path / "2.csv").write_text("zip,day\n02134,20/03/2025\n")
    assert read_source(path="*.csv", times=["day"]).to_dict("list") == {
        "day": [date(2025, 3, 2), date(2025, 3, 20)],
        "zip": ["90210", "02134"],
    }
    (tmp_path / "3.csv").write_text("day,zip\nsoon,1\n")
    assert '3.csv line 2: "soon"' in get_read_error(path="*.csv", times=["day"])


def test_column_that_one_file_lacks_must_be_declared_optional(
    read_source, get_read_error, write_parquet, to_lists
):
    write_parquet("d/1.parquet", a=[1])
    write_parquet("d/2.parquet", a=[2], b=[5])
    assert 'd/1.parquet has no column "b"' in get_read_error(path="d", names=["b"])
    assert to_lists(read_source(path="d", names=["b"], optional_columns="b"))["b"] == [None, 5]


@pytest.mark.parametrize("byte_count", [0, 4, -10])
def test_truncated_file_fails_the_table(get_read_error, write_parquet, tmp_path, byte_count):
    content = (tmp_path / write_parquet("d/1.parquet", v=[1])).read_bytes()
    (tmp_path / "d/2.parquet").write_bytes(content[:byte_count])
    assert get_read_error(path="d").startswith("t: d/2.parquet cannot be read")


def test_file_that_grows_while_it_is_read_is_rejected(tmp_path):
    (tmp_path / "t.csv").write_text("v\n1\n")
    (file,) = find_files("t.csv", tmp_path)
    (tmp_path / "t.csv").write_text("v\n1\n2")
    with pytest.raises(UnreadableSourceError, match="changed while"):
        read_file_batch(file, ReadRequest(SourceOptions(path="t.csv"), ()))


def test_delta_table_is_not_read_as_its_files(get_read_error, write_parquet):
    write_parquet("d/1.parquet", v=[1])
    write_parquet("d/_delta_log/0.checkpoint.parquet", v=[1])
    assert "Delta table" in get_read_error(path="d")


@pytest.mark.parametrize("path", ["absent.csv", "absent/*.parquet"])
def test_missing_path_is_reported(get_read_error, tmp_path, path):
    assert f'there is no file "{path}" in {tmp_path}' in get_read_error(path=path)


def test_fingerprint_depends_on_files_and_not_on_the_project_directory(write_parquet, tmp_path):
    source = SourceOptions(path="d")
    write_parquet("p/d/1.parquet", v=[1])
    before = fingerprint_source(source, tmp_path / "p")
    (tmp_path / "p").rename(tmp_path / "q")
    assert fingerprint_source(source, tmp_path / "q") == before
    write_parquet("q/d/2.parquet", v=[1])
    assert fingerprint_source(source, tmp_path / "q") != before


def test_read_file_reads_a_path_and_hides_its_password(tmp_path):
    pd.DataFrame({"ID": [1]}).to_parquet(tmp_path / "rows.parquet")
    assert read_file(tmp_path / "rows.parquet", keys=["id"]).to_dict("list") == {"id": [1]}
    with pytest.raises(FeatureproofError, match="holds a password") as error_info:
        read_file("file://me:hunter2@/rows.parquet")
    assert "hunter2" not in str(error_info.value)


def test_name_with_a_dot_is_not_a_field_of_a_struct(read_source, write_parquet, to_lists):
    path = write_parquet("t.parquet", **{"user": [{"id": 1}], "user.id": [2]})
    assert to_lists(read_source(path=path, names=["user.id"], only_named=True)) == {"user.id": [2]}
