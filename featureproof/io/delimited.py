"""The reader for CSV and other delimited text. All columns are read as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featureproof.io.file_batch import TEXT, FileBatch, ReadRequest, UnreadableSourceError
from featureproof.io.header import HEADER_SEARCH_ROWS, build_column_names, find_header

SEPARATORS = (",", "\t", ";", "|")
BLOCK_BYTES = 1 << 22
csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    header_line_count: int
    """The number of lines before the first data row, including the header."""


def read_delimited(data: bytes, suffix: str, request: ReadRequest) -> FileBatch:
    """Read UTF-8 `data` as text columns. Blank rows are skipped; a row of the wrong width is an error."""
    separator = request.source.separator or _detect_separator(data, suffix)
    if separator == "whitespace":
        data, separator = _collapse_whitespace(data), " "
    layout = _detect_layout(data, separator, request)
    selected_columns = request.select_columns(layout.header) or layout.header[:1]
    table = _read_columns(data, layout, selected_columns, request)
    if pc.any(is_blank := _find_blank_rows(table)).as_py():
        if selected_columns != layout.header:
            is_blank = _find_blank_rows(_read_columns(data, layout, layout.header, request))
        table = table.filter(pc.invert(is_blank))

    def locate_row(row: int) -> str:
        return f"line {next(islice(_iter_rows(data, layout), row, None))[0]}"

    columns = {name: table[name] for name in request.select_columns(layout.header)}
    locale_ambiguous_columns = layout.header if separator == ";" else ()
    return FileBatch(
        layout.header, columns, table.num_rows, layout.header, locate_row, locale_ambiguous_columns
    )


def _open_lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _detect_separator(data: bytes, suffix: str) -> str:
    """Return the separator that splits most of the first lines into the same number of cells."""
    lines = list(islice(_open_lines(data), HEADER_SEARCH_ROWS))
    if lines and (directive := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        return directive[1]

    def score_separator(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    best_separator = max(SEPARATORS, key=score_separator)
    word_counts = [len(line.split()) for line in lines if line.strip()]
    if (
        suffix not in (".csv", ".tsv")
        and len(set(word_counts)) == 1
        and score_separator(best_separator)[0] < len(word_counts)
    ):
        return "whitespace"
    return best_separator


def _wrap_as_array(data: pa.Buffer) -> pa.Array:
    """Wrap `data` without copying in a one-element array, for Arrow's linear-time regular expressions."""
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.array([0, data.size]).buffers()[1], data])


def _collapse_whitespace(data: bytes) -> bytes:
    text = pc.replace_substring_regex(
        _wrap_as_array(pa.py_buffer(data)), r'(?m)("[^"\n]*")|^[ \t]+|[ \t]+\r?$|( )[ \t]+', r"\1\2"
    )
    return text[0].as_py().replace(b"\t", b" ")


def _detect_layout(data: bytes, separator: str, request: ReadRequest) -> _Layout:
    header_option = request.source.header
    if isinstance(header_option, list):
        return _Layout(separator, build_column_names(header_option, request.referenced_columns), 0)
    skipped_line_count = header_option - 1 if header_option else 0
    reader = csv.reader(
        islice(_open_lines(data), skipped_line_count, None), delimiter=separator, skipinitialspace=True
    )
    rows = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)]
    if header_option and not (rows and rows[0][0]):
        raise UnreadableSourceError(f"has no header on line {header_option}. Correct `header`.")
    header, line_number = rows[0 if header_option else find_header([row for row, _ in rows], request)]
    return _Layout(
        separator, build_column_names(header, request.referenced_columns), skipped_line_count + line_number
    )


def _read_columns(
    data: bytes, layout: _Layout, selected_columns: list[str], request: ReadRequest
) -> pa.Table:
    start = sum(len(line.encode()) for line in islice(_open_lines(data), layout.header_line_count))
    body = pa.py_buffer(data)[start:]
    quoted = data.find(b'"', start) >= 0
    if not quoted or _has_valid_quoting(body, layout.separator):
        with suppress(pa.ArrowInvalid):
            return _parse_csv(body, layout, selected_columns, quoted=quoted)
    return _parse_csv(
        pa.py_buffer(_normalize_row_widths(data, layout, request)), layout, selected_columns, quoted=True
    )


def _has_valid_quoting(body: pa.Buffer, separator: str) -> bool:
    """Return whether every quoted cell is closed. Arrow reads all rows after an open quote as one cell."""
    terminators = rf"\x{ord(separator):02x}\r\n"
    cell_pattern = rf'"(?:[^"]|"")*" *| *(?:[^" {terminators}][^{terminators}]*)?'
    return pc.match_substring_regex(_wrap_as_array(body), rf"^(?:(?:{cell_pattern})(?:[{terminators}]|$))*$")[
        0
    ].as_py()


def _parse_csv(body: pa.Buffer, layout: _Layout, selected_columns: list[str], *, quoted: bool) -> pa.Table:
    return pyarrow.csv.read_csv(
        body if body.size else pa.py_buffer(b"\n"),
        pyarrow.csv.ReadOptions(
            column_names=layout.header, block_size=BLOCK_BYTES, use_threads=body.size > BLOCK_BYTES
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=quoted),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(selected_columns, TEXT),
            include_columns=selected_columns,
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _find_blank_rows(table: pa.Table) -> pa.ChunkedArray:
    def find_blank_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_is_space(column).fill_null(True)

    is_first_blank = find_blank_cells(table[0])
    return (
        reduce(pc.and_, map(find_blank_cells, table.columns))
        if pc.any(is_first_blank).as_py()
        else is_first_blank
    )


def _iter_rows(data: bytes, layout: _Layout, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-blank data row with the number of the line on which it starts."""
    body = islice(_open_lines(data), layout.header_line_count, None)
    reader = csv.reader(body, delimiter=layout.separator, skipinitialspace=True, strict=strict)
    line_number = layout.header_line_count + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line_number, row
            line_number = layout.header_line_count + reader.line_num + 1
    except csv.Error:
        raise UnreadableSourceError(
            f"line {line_number} opens a quote that is not closed at the end of its cell. If the file is "
            'truncated, export it again; inside a quoted cell, write a quote twice ("").'
        ) from None


def _normalize_row_widths(data: bytes, layout: _Layout, request: ReadRequest) -> bytes:
    """Rewrite the data rows with the header's width, or raise with the line number, which Arrow omits."""
    width = len(layout.header)
    rows = list(_iter_rows(data, layout, strict=True))
    body = rows[: max(len(rows) - request.source.footer_rows, 0)]
    # Empty cells beyond the header are harmless if every row has them; in one row they indicate a shift.
    max_width = max(width, min((len(row) for _, row in body), default=0))
    for line_number, row in body:
        is_short = len(row) < width and request.source.short_rows == "error"
        if is_short or len(row) > max_width or any(row[width:]):
            hint = (
                "If the file is truncated, export it again. If rows omit trailing empty cells, set "
                "`short_rows: pad` on the table; if this is a footer, set `footer_rows`."
                if is_short
                else f'Quote values that contain "{layout.separator}", or set `separator`.'
            )
            excerpt = layout.separator.join(row)[:80]
            raise UnreadableSourceError(
                f'line {line_number} has {len(row)} cells where the header has {width}: "{excerpt}". {hint}'
            )
    output = io.StringIO()
    csv.writer(output, delimiter=layout.separator).writerows((row + [""] * width)[:width] for _, row in rows)
    return output.getvalue().encode()
