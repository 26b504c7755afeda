"""The JSON Lines reader. Values are read as text.

Arrow's reader is not used: it converts dates to midnight timestamps, and rejects a column with 7 and "A7".
"""

import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.file_batch import TEXT, Column, FileBatch, ReadRequest, UnreadableSourceError
from featureproof.io.header import build_column_names
from featureproof.io.number_parsing import is_any_true, looks_like_number, match_pattern
from featureproof.transforms.core.sql_database import get_connection
from featureproof.transforms.core.time_parsing.infinity import is_infinity

_LARGE_WHOLE_FLOAT = r"(\d{16,})\.0+\b"


def read_json_lines(data: bytes, request: ReadRequest) -> FileBatch:
    """Read one row per line of `data`. An absent field is null; strings and nested values stay text."""
    lines = pc.split_pattern(pa.array([data], TEXT), "\n").flatten()
    lines = _convert_whole_floats(lines)
    line_indices = pc.indices_nonzero(pc.not_equal(pc.utf8_trim_whitespace(lines), ""))
    with get_connection().cursor() as database:
        database.register("lines", pa.table({"line": lines.take(line_indices), "number": line_indices}))
        invalid_lines = database.sql(
            "SELECT number, line FROM lines WHERE try(json_type(line)) IS DISTINCT FROM 'OBJECT' "
            "ORDER BY number LIMIT 1"
        )
        for line_index, line in invalid_lines.fetchall():
            raise UnreadableSourceError(
                f"line {line_index + 1} is not a complete JSON object: {line.strip()[:80]}. "
                "Write one object on each line; if the file is truncated, export it again."
            )
        key_lists = database.sql(
            "SELECT json_keys(line) FROM lines GROUP BY ALL ORDER BY min(number)"
        ).fetchall()
        fields = list(dict.fromkeys(field for (keys,) in key_lists for field in keys))
        header = build_column_names(fields, request.referenced_columns)
        selected_names = request.select_columns(header)
        if not selected_names:
            return FileBatch(header, {}, len(line_indices))
        # JSON Pointers (RFC 6901) can name any field.
        pointers = [
            "/" + fields[header.index(name)].replace("~", "~0").replace("/", "~1") for name in selected_names
        ]
        query = "SELECT json_extract_string(line, $pointers), json_type(line, $pointers) FROM lines"
        cells, json_types = database.sql(query, params={"pointers": pointers}).to_arrow_table().columns
    columns, untyped_columns, quoted_columns = {}, [], []
    for index, name in enumerate(selected_names):
        values, types = pc.list_element(cells, index).cast(TEXT), pc.list_element(json_types, index)
        is_string = pc.equal(types, "VARCHAR")
        strings = values.filter(is_string)
        if len(strings) < len(values) - values.null_count:
            untyped_columns.append(name)
        if _must_stay_text(strings, name, request, is_mixed=name in untyped_columns):
            quoted_columns.append(name)
        if request.source.decimal == ",":
            # Unquoted numbers get the decimal comma that is declared for the quoted ones.
            values = pc.if_else(pc.equal(types, "DOUBLE"), pc.replace_substring(values, ".", ","), values)
        columns[name] = values

    def locate_row(row: int) -> str:
        return f"line {line_indices[row].as_py() + 1}"

    return FileBatch(
        header, columns, len(line_indices), untyped_columns, locate_row, quoted_columns=quoted_columns
    )


def _convert_whole_floats(lines: Column) -> Column:
    """Rewrite unquoted numbers such as 9007199254740993.0 as integers, which DuckDB does not round."""
    if not is_any_true(match_pattern(lines, _LARGE_WHOLE_FLOAT)):
        return lines
    # The first alternative consumes each string whole, so that its content is kept.
    return pc.replace_substring_regex(lines, rf'("(?:[^"\\]|\\.)*")|{_LARGE_WHOLE_FLOAT}', r"\1\2")


def _must_stay_text(strings: Column, name: str, request: ReadRequest, *, is_mixed: bool) -> bool:
    """Return whether type inference would read any of a column's quoted values, `strings`, as a number.

    Beside unquoted numbers (`is_mixed`), a table's `decimal` option declares that such strings are numbers.
    Null markers and infinity are quoted only because JSON has no literal for them.
    """
    if (is_mixed and request.source.decimal) or name in request.source.types:
        return False
    distinct = pc.unique(strings)
    is_marker = pc.or_(
        is_infinity(distinct), pc.is_in(distinct, pa.array(request.source.null_marks or [], TEXT))
    )
    return is_any_true(pc.and_not(looks_like_number(distinct), is_marker))
