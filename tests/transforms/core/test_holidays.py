import pandas as pd
import pytest
from ruamel.yaml import YAML

import featureproof


def get_holiday_notes(directory, region, year):
    times = pd.date_range(f"{year}-03-01", periods=3)
    pd.DataFrame({"id": 1, "at": times, "due": times}).assign(at="2025-01-01 12:00").to_csv(
        directory / "t.csv"
    )
    spec = {
        "version": 1,
        "name": "calendar",
        "tables": {"t": {"path": "t.csv", "happened_at": "at", "delay": "0s"}},
        "question": {"entity": "id", "rows": {"table": "t", "as_of": "at"}},
        "features": {"f": {"kind": "date_parts", "of": "row.due", "holidays": region}},
    }
    YAML().dump(spec, directory / "featureproof.yaml")
    return " ".join(
        note for note in featureproof.load(directory / "featureproof.yaml").check() if "holidays" in note
    )


@pytest.mark.parametrize(
    ("region", "year", "expected"),
    [
        ("GB", 2025, "Name a subdivision: GB-ENG"),
        ("DE-BY", 1960, "no complete data for 1960"),
        ("FR", 2300, "no complete data for 2300"),
        ("IN-MH", 2090, "no complete data for 2090"),
    ],
)
def test_check_reports_an_incomplete_calendar(tmp_path, region, year, expected):
    assert expected in get_holiday_notes(tmp_path, region, year)


@pytest.mark.parametrize("region", ["GB-SCT", "FR", "US"])
def test_check_accepts_a_complete_calendar(tmp_path, region):
    assert not get_holiday_notes(tmp_path, region, 2025)
