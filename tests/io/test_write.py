import csv
from datetime import date

import pandas as pd
import pytest

from featureproof.io.read import read_file
from featureproof.io.write import check_destination, write_file
from featureproof.transforms.core.errors import FeatureproofError


@pytest.mark.parametrize("name", ["out.parquet", "out.CSV", "out.jsonl"])
def test_frame_round_trips(tmp_path, to_lists, name):
    times = pd.to_datetime(["2025-10-26 00:30", "2025-10-26 01:30:00.25", None], format="ISO8601")
    frame = pd.DataFrame(
        {
            "id": ["007", 'a,"b"\nc', None],
            "n": pd.array([2**62 + 1, -1, None]),
            "x": [0.1 + 0.2, -1e-300, None],
            "sparse": pd.arrays.SparseArray([0.0, 0.5, 0.0], fill_value=0.0),
            "ok": [True, False, None],
            "arm": pd.Categorical(["a", "b", None]),
            "day": [date(2025, 3, 1), None, None],
            "local_time": times,
            "as_of": times.tz_localize("UTC").tz_convert("Europe/London"),
        },
        index=[5, 5, 6],
    )
    write_file(frame, tmp_path / name)
    assert to_lists(read_file(tmp_path / name, times=["as_of", "day", "local_time"])) == to_lists(frame)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_csv_formulas_are_escaped(tmp_path):
    write_file(pd.DataFrame({"=v": ["=1+1", " @x", "-2+3", "-2.5", "a=b"]}), tmp_path / "out.csv")
    rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert [cell for (cell,) in rows] == ["'=v", "'=1+1", "' @x", "'-2+3", "-2.5", "a=b"]


def test_failed_write_leaves_the_old_file(tmp_path):
    frame = pd.DataFrame([[1, 2]], columns=["v", "v"])
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(FeatureproofError, match="cannot be written"):
        write_file(frame, tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("out.txt", "ends in .parquet or .csv"),
        ("absent/out.csv", "no directory"),
        ("d.csv", "is a directory"),
    ],
)
def test_check_destination_rejects_invalid_paths(tmp_path, name, expected_message):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(FeatureproofError, match=expected_message):
        check_destination(tmp_path / name)


def test_nested_and_binary_values_are_written_to_csv_as_text(tmp_path, to_lists):
    write_file(pd.DataFrame({"tags": [[1], [2, 3]], "mixed": [b"\xff", [1]]}), tmp_path / "out.csv")
    assert to_lists(read_file(tmp_path / "out.csv")) == {"tags": ["[1]", "[2,3]"], "mixed": [r"\xff", "[1]"]}
