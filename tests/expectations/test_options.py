import subprocess
import sys
from datetime import date

import pytest
from pydantic import ValidationError

from featureproof.expectations.options import ColumnCheck, Staleness


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ({}, "checks nothing"),
        ({"warn": True}, "checks nothing"),
        ({"min": 5, "max": 1}, "Swap them"),
        ({"min": "2025-02-01", "max": "2025-01-01T00:00Z"}, "Swap them"),
        ({"min": 5, "max": "2025-01-01"}, "both numbers"),
        ({"min": "low"}, "not a bound"),
        ({"min": True}, "not a bound"),
        ({"matches": "(a"}, "not a regular expression"),
        ({"min": 0, "mostly": 95}, "less than or equal to 1"),
        ({"minimum": 0}, 'Did you mean "min"'),
    ],
)
def test_an_invalid_check_raises(written, reason):
    with pytest.raises(ValidationError, match=reason):
        ColumnCheck(**written)


def test_a_check_round_trips_through_serialization():
    check = ColumnCheck(min=date(2025, 1, 31), one_of=["007", 7, True])
    assert ColumnCheck.model_validate_json(check.model_dump_json()) == check
    assert (check.min, check.one_of) == ("2025-01-31", ["007", 7, True])


def test_staleness_accepts_a_duration_or_a_mapping():
    assert Staleness.model_validate("2d") == Staleness(after="2d", warn=False)
    assert [form["type"] for form in Staleness.model_json_schema()["anyOf"]] == ["string", "object"]
    with pytest.raises(ValidationError, match="not a span"):
        Staleness.model_validate(2)


def test_parsing_options_loads_no_heavy_library():
    code = "import sys, featureproof.expectations.options;"
    code += "print({'pandas', 'great_expectations'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
