"""Detecting a table's header row, and matching it to the column names that the project references."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from unicodedata import normalize

from featureproof.io.file_batch import ReadRequest, UnreadableSourceError

HEADER_SEARCH_ROWS = 60
_VALUE_PATTERN = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")


def _normalize_name(name: str) -> str:
    return normalize("NFC", name).strip().lstrip("\ufeff").casefold()


def match_header(header: Sequence[str], names: Collection[str]) -> list[str]:
    """Return `header`, respelling each cell that differs from one of `names` only in case or padding."""
    header_names = set(header)
    unmatched_names = {_normalize_name(name): name for name in sorted(names) if name not in header_names}
    matched_header = (
        [cell if cell in names else unmatched_names.get(_normalize_name(cell), cell) for cell in header]
        if unmatched_names
        else header
    )
    if len(set(matched_header)) < len(matched_header):
        for name, count in Counter(matched_header).items():
            if count > 1 and name in names:
                raise UnreadableSourceError(f'has {count} columns named "{name}". Rename all but one.')
    return list(matched_header)


def build_column_names(header: Sequence[str], names: Collection[str]) -> list[str]:
    """Return a unique name for each header cell. Blank and duplicate cells get their position as a suffix."""
    unique_names: dict[str, None] = {}
    for position, cell in enumerate(match_header(header, names), 1):
        name = cell if cell in names else cell.strip()
        while not name or name in unique_names:
            name = f"{name or 'column'}_{position}"
        unique_names[name] = None
    return list(unique_names)


def find_header(rows: Sequence[Sequence[str]], request: ReadRequest) -> int:
    """Return the index of the header in `rows`, the first rows of a file, skipping any title rows."""
    nonempty_rows = {
        index: cells
        for index, row in enumerate(rows)
        if (cells := [cell.strip() for cell in row if cell.strip()])
    }
    if not nonempty_rows:
        raise UnreadableSourceError(
            "is empty and has no header. If it is still being written, run again when it is complete."
        )
    names = {_normalize_name(name) for name in request.referenced_columns}
    match_counts = {
        index: len(names & {_normalize_name(cell) for cell in cells})
        for index, cells in nonempty_rows.items()
    }
    best_index = max(match_counts, key=match_counts.__getitem__)
    if match_counts[best_index] >= 2:
        return best_index
    # A title has fewer cells than the table, and a header contains no numbers or dates.
    width = max(map(len, nonempty_rows.values()))
    first_index = min(nonempty_rows)
    for index, cells in nonempty_rows.items():
        if (
            len(cells) * 2 > width
            and not cells[0].startswith("#")
            and not any(map(_VALUE_PATTERN.fullmatch, cells))
        ):
            return index if index == first_index or _is_title(rows[first_index], cells) else first_index
        if len(cells) == width and not cells[0].startswith("#"):
            break
    values = [cell for cell in nonempty_rows[first_index] if _VALUE_PATTERN.fullmatch(cell)]
    if not match_counts[first_index] and (
        len(values) == len(nonempty_rows[first_index]) or not all(map(str.isdigit, values))
    ):
        raise UnreadableSourceError(
            f'has no header: its first row contains values, such as "{values[0]}". Name the columns with '
            "`header: [id, date, amount]` on the table, or give the header's line, as in `header: 1`."
        )
    return first_index


def _is_title(row: Sequence[str], header: Sequence[str]) -> bool:
    """Return whether `row`, above a likely `header`, is a title and not a header with a blank index cell."""
    return bool(row[0].strip()) or len(row) != len(header) or not all(row[1:])
