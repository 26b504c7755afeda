import random
from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from featureproof.config.source import SourceOptions


def build_csv(values, separator=","):
    return f"n{separator}v\n" + "".join(
        f'{index}{separator}"{value}"\n' for index, value in enumerate(values)
    )


@pytest.mark.parametrize(
    ("texts", "expected", "dtype"),
    [
        (["3", "-4", "0"], [3, -4, 0], "int64"),
        (["3", "", r"\N", "NULL", "NA", "nan"], [3, None, None, None, None, None], "Int64"),
        (["9007199254740993", ""], [9007199254740993, None], "Int64"),
        (["9007199254740993.0", "1"], [9007199254740993, 1], "int64"),
        (["1.5", "2e3", ".5", "+2"], [1.5, 2000, 0.5, 2], "float64"),
        (["1,250.5", "7"], [1250.5, 7], "float64"),
        (["1.250,5", "7"], [1250.5, 7], "float64"),
        (["1,250,000", "12,34,567"], [1250000, 1234567], "int64"),
        (["1 250", "2\u00a0000", "3'000"], [1250, 2000, 3000], "int64"),
        (["$1,250.50", "-$3", "($4.00)"], [1250.5, -3, -4], "float64"),
        (["4,5 €", "−2 €", "3,25-"], [4.5, -2, -3.25], "float64"),
        (["50%", "12.5 %"], [0.5, 0.125], "float64"),
        (["TRUE", "false"], [True, False], "bool"),
        (["Yes", "no", ""], [True, False, None], "boolean"),
        (["2025-03-01", "0000-00-00"], [date(2025, 3, 1), None], "date32[day][pyarrow]"),
        (["2025-03-01T10:00+01:00"], [datetime(2025, 3, 1, 9, tzinfo=UTC)], "datetime64[us, UTC]"),
        (["NA", "NO", "", r"\N"], ["NA", "NO", None, None], "str"),
        (["", ""], [None, None], "float64"),
    ],
)
def test_type_is_inferred_from_values(read_source, to_lists, texts, expected, dtype):
    frame = read_source(build_csv(texts), names=["v"])
    assert (to_lists(frame)["v"], str(frame["v"].dtype)) == (expected, dtype)


@pytest.mark.parametrize(
    "codes",
    [["02134", "90210"], ["+4420700001", "+155501234"], ["1" * 20, "2"], ["NO", "NO"], ["Y", "N"], ["0x1F"]],
)
def test_numeric_looking_codes_stay_text(read_source, codes):
    assert read_source(build_csv(codes), names=["v"])["v"].tolist() == codes


@pytest.mark.parametrize(
    ("last_text", "expected"), [("1.5", 1.5), ("007", "007"), ("1,250.5", 1250.5), (" 8", 8), ("n/a", None)]
)
def test_inference_includes_values_outside_the_sample(read_source, to_lists, last_text, expected):
    assert to_lists(read_source(build_csv(["1"] * 5000 + [last_text]), names=["v"]))["v"][-1] == expected


def test_floats_are_read_exactly(read_source):
    generator = random.Random(0)
    numbers = [generator.uniform(-1, 1) * 10 ** generator.randrange(-20, 20) for _ in range(500)]
    assert read_source(build_csv(numbers))["v"].tolist() == numbers
    assert (
        read_source(build_csv([str(number).replace(".", ",") for number in numbers], ";"))["v"].tolist()
        == numbers
    )


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["042", "42"], ["042", "42"]),
        (["305.0", ""], [305, None]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["2E5", "3"], ["2E5", "3"]),
        (["1", "2", "C3"], ["1", "2", "C3"]),
        (["2025-03-01"], [date(2025, 3, 1)]),
    ],
)
def test_distinct_keys_stay_distinct(read_source, to_lists, texts, expected):
    assert to_lists(read_source(build_csv(texts), keys=["v"]))["v"] == expected


@pytest.mark.parametrize(
    ("texts", "expected_message"),
    [
        (["1", "a dozen", "3"], '"a dozen" is not a number'),
        (["1", "-", "3"], "`null_marks`"),
        (["1.5", "2,5", "3.5"], '"2,5" is not a number with "." as its decimal mark'),
        (["$1", "€2"], '"€2" is not in "$"'),
        (["5%", "0.2"], '"0.2" is not in "%"'),
        (["7", "1,250"], '"1,250" is ambiguous'),
        (["2025-03-01", "2025-02-30"], '"2025-02-30" is not a date'),
        (["01/01/2025", "03/04/2025"], "`time_formats: {v: day_first}`"),
    ],
)
def test_invalid_value_fails_a_referenced_column_and_leaves_others_as_text(
    read_source, get_read_error, texts, expected_message
):
    message = get_read_error(build_csv(texts), names=["v"])
    assert message.startswith("t.v, t.csv line 3: ")
    assert expected_message in message
    assert read_source()["v"].tolist() == texts


def test_key_in_scientific_notation_is_rejected(get_read_error):
    assert 'line 3: "4.00638E+12" is a key that' in get_read_error(
        build_csv(["7", "4.00638E+12"]), keys=["v"]
    )


def test_decimal_option_resolves_ambiguous_numbers(read_source, get_read_error):
    assert read_source(build_csv(["1,250"]), decimal=".")["v"].tolist() == [1250]
    assert read_source(decimal=",")["v"].tolist() == [1.25]
    assert "ambiguous" in get_read_error(build_csv(["1.250"], ";"), names=["v"])
    assert read_source(decimal=",")["v"].tolist() == [1250]


@pytest.mark.parametrize("mark", [-999, "-999", -999.0])
@pytest.mark.parametrize("texts", ["-999", "-999.0", "-999.00"])
def test_numeric_null_mark_matches_by_value(read_source, to_lists, mark, texts):
    assert to_lists(read_source(build_csv([texts, "2"]), null_marks=mark))["v"] == [None, 2]


def test_null_marks_apply_to_text_and_times(read_source, to_lists):
    frame = read_source("a,b\nNA,?\nN1,2025-03-01\n", null_marks=["NA", "?"], times=["b"])
    assert to_lists(frame) == {"a": [None, "N1"], "b": [None, date(2025, 3, 1)]}


@pytest.mark.parametrize(
    ("declared_type", "texts", "expected"),
    [
        ("text", ["1", "2.50", "NA"], ["1", "2.50", "NA"]),
        ("integer", ["007", "2.0"], [7, 2]),
        ("number", ["01", "NA"], [1.0, None]),
        ("boolean", ["Y", "n", "1", "off", ""], [True, False, True, False, None]),
        ("time", ["20250301"], [date(2025, 3, 1)]),
        ("time", ["1740787200"], [datetime(2025, 3, 1, tzinfo=UTC)]),
    ],
)
def test_declared_type_overrides_inference(read_source, to_lists, declared_type, texts, expected):
    values = to_lists(read_source(build_csv(texts), types={"v": declared_type}))["v"]
    assert values == expected
    assert type(values[0]) is type(expected[0]) or declared_type == "time"


@pytest.mark.parametrize(
    ("declared_type", "value", "expected_message"),
    [("integer", "2.5", "64-bit integer"), ("boolean", "maybe", "true or false"), ("time", "12", "epoch_s")],
)
def test_value_invalid_for_its_declared_type_is_rejected(
    get_read_error, declared_type, value, expected_message
):
    assert expected_message in get_read_error(build_csv([value]), types={"v": declared_type})


def test_number_is_parsed_as_time_only_when_declared(read_source):
    assert read_source(build_csv(["20250301"]))["v"].tolist() == [20250301]
    assert read_source(build_csv(["45717"]), time_formats={"v": "excel"})["v"].tolist() == [date(2025, 3, 1)]


def test_date_among_timestamps_stays_date_only(read_source):
    assert read_source(build_csv(["13/03/2025", "13/03/2025 08:00"]), times=["v"])["v"].str[:16].tolist() == [
        "2025-03-13",
        "2025-03-13 08:00",
    ]


def test_option_for_a_missing_column_is_rejected(get_read_error):
    assert 'Did you mean "price"?' in get_read_error("n,price\n1,2\n", types={"prise": "text"})


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, "either `path` or `sql`"),
        ({"sql": "SELECT 1"}, "go together"),
        ({"sql": "SELECT 1", "connection_env": "sqlite:///shop.db"}, "name of an environment variable"),
        ({"path": "s3://me:secret@bucket/t"}, "holds a password"),
        ({"path": "t", "null_marks": [None]}, "Put it in quotes"),
        ({"path": "t", "time_formats": {"at": "dd/mm"}}, "not a time format"),
        ({"path": "t", "encoding": "klingon"}, "not an encoding"),
        ({"path": "t", "separator": "::"}, "not a separator"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        SourceOptions(**options)
