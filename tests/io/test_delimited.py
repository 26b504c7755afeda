import bz2
import csv
import gzip
import io
import random
import zipfile
from datetime import date, datetime

import pytest

CLEAN_CSV = "shop,at,paid\nnorth,2025-03-01 09:15,4.5\nsouth,2025-03-20 17:00,12.25\n"
COLUMN_ROLES = {"names": ["paid"], "keys": ["shop"], "times": ["at"]}
EXPECTED = {
    "shop": ["north", "south"],
    "at": [datetime(2025, 3, 1, 9, 15), datetime(2025, 3, 20, 17)],
    "paid": [4.5, 12.25],
}
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "a line that names the separator": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "byte order mark and Windows line ends": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "no last line end": CLEAN_CSV.rstrip(),
    "blank rows": CLEAN_CSV.replace("\ns", "\n\n,,\n \ns") + ",,\n\n",
    "a padded title": "Till report,,\n,,\n" + CLEAN_CSV,
    "notes above": "# from the till\nPrinted,2025-04-01\n\n" + CLEAN_CSV,
    "header in capitals and padded": CLEAN_CSV.replace("shop,at,paid", "Shop , AT,PAID"),
    "spaces after commas": CLEAN_CSV.replace(",", ", "),
    "all quoted": '"' + CLEAN_CSV.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces before quotes": CLEAN_CSV.replace(",4.5", ', "4.5"'),
    "a comma after each row": CLEAN_CSV.replace("5\n", "5,\n"),
    "day first": CLEAN_CSV.replace("2025-03-01", "01/03/2025").replace("2025-03-20", "20/03/2025"),
}


def build_zip(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


@pytest.mark.parametrize("only_named", [False, True])
@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants_give_the_same_frame(read_source, to_lists, text, only_named):
    assert to_lists(read_source(text, only_named=only_named, **COLUMN_ROLES)) == EXPECTED


@pytest.mark.parametrize("variant", ["a padded title", "notes above", "a line that names the separator"])
def test_header_is_detected_without_referenced_names(read_source, to_lists, variant):
    assert to_lists(read_source(CSV_VARIANTS[variant])) == EXPECTED


@pytest.mark.parametrize(
    ("path", "compress"),
    [
        ("t.csv.gz", lambda text: gzip.compress(text.encode())),
        ("T.TSV.GZ", lambda text: gzip.compress(text.replace(",", "\t").encode())),
        ("t.csv.bz2", lambda text: bz2.compress(text.encode())),
        ("t.csv.zip", lambda text: build_zip(t=text, **{"__MACOSX/._t": "x"})),
    ],
)
def test_compressed_file_is_read_unless_truncated(read_source, get_read_error, to_lists, path, compress):
    assert to_lists(read_source(compress(CLEAN_CSV), path, **COLUMN_ROLES)) == EXPECTED
    assert "corrupt or incomplete" in get_read_error(compress(CLEAN_CSV)[:-12], path)


def test_archive_of_several_files_is_rejected(get_read_error):
    assert "contains 2 files" in get_read_error(build_zip(a=CLEAN_CSV, b=CLEAN_CSV), "t.zip")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_declared(read_source, get_read_error, encoding):
    data = "shop,town\n1,Malmö\n".encode(encoding)
    assert "`encoding`" in get_read_error(data)
    assert read_source(data, encoding=encoding)["town"].tolist() == ["Malmö"]


def test_whitespace_separated_columns_are_read(read_source, to_lists):
    rows = " 00031 19980203  2   9.50\r\n 00120 19980204 11 112.00\r\n"
    expected = {
        "who": ["00031", "00120"],
        "day": [date(1998, 2, 3), date(1998, 2, 4)],
        "n": [2, 11],
        "paid": [9.5, 112],
    }
    assert to_lists(read_source(" who  day n  paid\r\n" + rows, "t.txt", times=["day"])) == expected
    assert to_lists(read_source(rows, "t.txt", header=list(expected), times=["day"])) == expected


def test_missing_header_is_rejected(get_read_error):
    assert "has no header" in get_read_error(CLEAN_CSV.partition("\n")[2])


def test_header_may_be_given_by_line(read_source, get_read_error):
    assert read_source("a,b\n2024,2025\n1,2\n", header=2).to_dict("list") == {"2024": [1], "2025": [2]}
    assert "no header on line 9" in get_read_error(header=9)


def test_blank_and_repeated_headers_get_names_unless_the_project_reads_them(read_source, get_read_error):
    assert list(read_source(",x,x\n0,1,2\n")) == ["column_1", "x", "x_3"]
    assert '2 columns named "x"' in get_read_error(names=["x"])


def test_quoted_text_round_trips(read_source):
    generator = random.Random(0)
    notes = [
        "x" + "".join(generator.choices('a ,;"\n\té', k=generator.randrange(9))) + "x" for _ in range(300)
    ]
    text = io.StringIO()
    csv.writer(text).writerows([("n", "note"), *enumerate(notes)])
    assert read_source(text.getvalue())["note"].tolist() == notes


def test_quote_inside_an_unquoted_cell_is_text(read_source):
    assert read_source('part,n\n3" nail,1\n5" nail,2\n')["part"].tolist() == ['3" nail', '5" nail']


@pytest.mark.parametrize("rest", ["3,pin\n", '3,"pin"\n', ""])
def test_unclosed_quote_is_rejected(get_read_error, rest):
    assert "line 3 opens a quote" in get_read_error('n,part\n1,nut\n2,"bolt\n' + rest)


def test_short_row_is_rejected_unless_padding_is_declared(read_source, get_read_error, to_lists):
    message = get_read_error("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert 't.csv line 3 has 2 cells where the header has 3: "4,5"' in message
    assert to_lists(read_source(short_rows="pad")) == {"a": [1, 4, 6], "b": [2, 5, 7], "c": [3, None, 8]}


@pytest.mark.parametrize("row", ["2,Lyon, France,5", "2,Lyon, France,"])
def test_long_row_is_always_rejected(get_read_error, row):
    assert "line 3 has 4 cells" in get_read_error(f"n,town,paid\n1,Oslo,4\n{row}\n", short_rows="pad")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is empty"), (CLEAN_CSV[:-12], "truncated"), (CLEAN_CSV + "\0" * 64, "NUL bytes")],
    ids=["empty", "truncated row", "preallocated"],
)
def test_incomplete_file_is_rejected(get_read_error, text, cause):
    assert cause in get_read_error(text, **COLUMN_ROLES)


def test_header_only_file_is_an_empty_table(read_source, to_lists):
    assert to_lists(read_source("shop,at,paid\n", **COLUMN_ROLES)) == {"shop": [], "at": [], "paid": []}


def test_totals_row_requires_footer_rows(read_source, get_read_error, to_lists):
    assert 'line 4 is a row of totals ("Total")' in get_read_error(CLEAN_CSV + "Total,,16.75\n")
    assert to_lists(read_source(footer_rows=1)) == EXPECTED
    assert to_lists(read_source(CLEAN_CSV + "\n(2 rows)\n", footer_rows=1)) == EXPECTED


def test_total_is_a_valid_key_among_text_but_not_among_numbers(read_source, get_read_error):
    assert "is a row of totals" in get_read_error("shop,paid\n1,2\n2,3\nTotal,5\n", keys=["shop"])
    assert len(read_source("brand,paid\nShell,2\nTotal,5\n", keys=["brand"])) == 2


def test_binary_file_is_not_reported_as_an_encoding_error(get_read_error):
    assert "a format other than" in get_read_error(b"ARROW1\0\0\xff\xff")


def test_row_is_kept_when_only_its_unread_cells_are_filled(read_source, to_lists):
    frame = read_source("a,b\n1,x\n,y\n,\n2,z\n", names=["a"], only_named=True)
    assert to_lists(frame) == {"a": [1, None, 2]}
    assert frame.attrs["header"] == ["a", "b"]


def test_error_reports_the_physical_line_number(get_read_error):
    text = 'Report\n\nnote,paid\n"two\nlines",1\n\nx,2\ny,seven\n'
    assert get_read_error(text, names=["note", "paid"]).startswith(
        't.paid, t.csv line 8: "seven" is not a number'
    )
