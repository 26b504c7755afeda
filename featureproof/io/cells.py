"""Formatting dynamically typed spreadsheet and SQLite cells as text, for the same type inference as CSV."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

import pyarrow as pa

from featureproof.io.file_batch import TEXT


def format_cell(cell: Any, decimal: str | None = None) -> str:
    """Return `cell` as lossless text. Floats use `decimal`, the table's declared decimal mark."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    is_integer = cell.is_integer() and abs(cell) < 2**63
    return str(int(cell)) if is_integer else str(cell).replace(".", decimal or ".")


def format_cells(cells: Sequence[Any], decimal: str | None) -> pa.Array:
    """Return `cells` as a text array, with null for an empty cell."""
    if datetime in set(map(type, cells)):
        # A spreadsheet stores midnight as an integer day count, which is read as a date.
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return pa.array([format_cell(cell, decimal) or None for cell in cells], TEXT)
