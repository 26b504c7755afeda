import gzip

import pytest

LINES = """\
{"ID": 7, "day": "2025-03-01", "paid": 2, "ok": true, "a/b": {"c": [1]}}

{"paid": 2.5, "ID": "A7", "day": null, "ok": false, "big": 9007199254740993}\r
"""


@pytest.mark.parametrize(("path", "compress"), [("t.jsonl", bytes), ("t.ndjson.gz", gzip.compress)])
def test_every_field_of_every_line_is_read(read_source, to_lists, path, compress):
    assert to_lists(read_source(compress(LINES.encode()), path, keys=["id"])) == {
        "id": ["7", "A7"],
        "day": ["2025-03-01", None],
        "paid": [2, 2.5],
        "ok": [True, False],
        "a/b": ['{"c":[1]}', None],
        "big": [None, 9007199254740993],
    }


def test_rows_keep_their_order(read_source):
    lines = "".join(f'{{"n": {index}, "other": 0}}\n' for index in range(150_000))
    assert read_source(lines, "t.jsonl", names=["n"], only_named=True).to_dict("list") == {
        "n": list(range(150_000))
    }


@pytest.mark.parametrize("line", ['{"v": 2, "w', "[1, 2]", "null"])
def test_line_that_is_not_a_complete_object_is_rejected(get_read_error, line):
    assert "t.jsonl line 3 is not a complete JSON object" in get_read_error('{"v": 1}\n\n' + line, "t.jsonl")


def test_invalid_value_is_reported_with_its_line(get_read_error):
    assert 'line 3: "few"' in get_read_error('{"v": 1}\n\n{"v": "few"}', "t.jsonl", names=["v"])


def test_decimal_comma_applies_only_to_quoted_numbers(read_source):
    assert read_source('{"v": 1.234}\n{"v": "1.234"}', "t.jsonl", decimal=",")["v"].tolist() == [1.234, 1234]


def test_empty_file_among_others_adds_no_rows(read_source, get_read_error, tmp_path):
    (tmp_path / "1.jsonl").touch()
    assert "1.jsonl is empty" in get_read_error(path="*.jsonl")
    (tmp_path / "2.jsonl").write_text('{"v": 1}')
    frame = read_source(path="*.jsonl", names=["v", "derived"])
    assert frame.to_dict("list") == {"v": [1]}


def test_unquoted_numbers_beyond_the_precision_of_a_float_stay_exact(read_source, tmp_path):
    (tmp_path / "t.jsonl").write_text(
        '{"id": 9007199254740993.0, "note": "a \\" 9007199254740993.0", "code": 123456789012345678901234}\n'
        '{"id": -9007199254740995.00, "note": "b", "code": 123456789012345678901235}\n'
    )

    assert read_source(path="t.jsonl").to_dict("list") == {
        "id": [2**53 + 1, -(2**53) - 3],
        "note": ['a " 9007199254740993.0', "b"],
        "code": ["123456789012345678901234", "123456789012345678901235"],
    }
