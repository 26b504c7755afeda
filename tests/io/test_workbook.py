import io
from datetime import date, datetime

import openpyxl


def build_workbook(merged_ranges=(), **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def test_cells_below_a_title_keep_their_types(read_source, to_lists):
    rows = [
        ["Till report"],
        [],
        ["Shop", "zip", "day", "at", "paid", "ok"],
        [305, "02134", date(2025, 3, 1), datetime(2025, 3, 1), 0.1 + 0.7, True],
        [],
        [306, 90210, date(2025, 3, 2), datetime(2025, 3, 2, 9, 30), "n/a", False],
    ]
    assert to_lists(read_source(build_workbook(sales=rows, blank=[]), "t.xlsx", keys=["shop"])) == {
        "shop": [305, 306],
        "zip": ["02134", "90210"],
        "day": [date(2025, 3, 1), date(2025, 3, 2)],
        "at": [datetime(2025, 3, 1), datetime(2025, 3, 2, 9, 30)],
        "paid": [0.1 + 0.7, None],
        "ok": [True, False],
    }


def test_one_of_several_sheets_must_be_chosen(read_source, get_read_error):
    assert "several sheets (march, april)" in get_read_error(
        build_workbook(march=[["v"], [3]], april=[["v"], [4]]), "t.xlsx"
    )
    assert read_source(path="t.xlsx", sheet="april")["v"].tolist() == [4]
    assert 'Did you mean "april"?' in get_read_error(path="t.xlsx", sheet="apri")


def test_decimal_point_is_ambiguous_only_in_text_cells(read_source, get_read_error):
    assert read_source(build_workbook(s=[["v"], [1.234], [2]]), "t.xlsx", names=["v"])["v"].tolist() == [
        1.234,
        2,
    ]
    assert 'row 3: "1.234" is ambiguous' in get_read_error(
        build_workbook(s=[["v"], [2], ["1.234"]]), "t.xlsx", names=["v"]
    )
    assert read_source(build_workbook(s=[["v"], [1.234], ["1.234"]]), "t.xlsx", decimal=",")[
        "v"
    ].tolist() == [1.234, 1234]


def test_formula_error_is_not_read_as_null(read_source, get_read_error, to_lists):
    assert 'row 3: "#DIV/0!"' in get_read_error(
        build_workbook(s=[["v"], [1], ["#DIV/0!"], ["#N/A"]]), "t.xlsx", names=["v"]
    )
    assert to_lists(read_source(path="t.xlsx", null_marks="#DIV/0!")) == {"v": [1, None, None]}


def test_merged_rows_are_rejected_in_referenced_columns(read_source, get_read_error):
    data = build_workbook(["A1:B1", "A3:A4"], s=[["Till report"], ["shop", "v"], ["a", 1], [None, 2]])
    assert 'merges rows 3 to 4 of "shop"' in get_read_error(data, "t.xlsx", keys=["shop"])
    assert read_source(path="t.xlsx", names=["v"])["v"].tolist() == [1, 2]


def test_totals_must_be_declared(read_source, get_read_error):
    data = build_workbook(s=[["shop", "note", "v"], ["a", "x", 1], ["b", "y", 2], ["Total", None, 3]])
    assert "row 4 is a row of totals" in get_read_error(data, "t.xlsx")
    assert read_source(path="t.xlsx", footer_rows=1)["v"].tolist() == [1, 2]


def test_header_option_names_the_columns_of_a_sheet(read_source, get_read_error):
    assert read_source(build_workbook(s=[[1, 2]]), "t.xlsx", header=["a", "b"]).to_dict("list") == {
        "a": [1],
        "b": [2],
    }
    assert "has 2 columns" in get_read_error(path="t.xlsx", header=["a"])


def test_truncated_workbook_is_rejected(get_read_error):
    assert "corrupt or incomplete" in get_read_error(build_workbook(s=[["v"], [1]])[:-200], "t.xlsx")
