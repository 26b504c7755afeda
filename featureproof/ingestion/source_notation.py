"""The decimal mark or day/month order that a table's own text shows, where the project declares none."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from featureproof.ingestion.table_reader import TableReader
from featureproof.io.column_types import NON_TEXT_NULL_MARKS
from featureproof.io.dtypes import STR
from featureproof.io.file_batch import TEXT
from featureproof.io.number_parsing import is_any_true, match_pattern, parse_formatted_numbers
from featureproof.io.read import read_table
from featureproof.transforms.core.casting import Notation
from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError
from featureproof.transforms.core.time_parsing.parse import parse_arrow_times


def infer_source_notation(reader: TableReader, table: str, column: str, declared: Notation) -> Notation:
    """Return `declared` with the only decimal mark or day/month order that fits every value of `column`.

    This reads the column from the source, so it is called only once a caller's value is ambiguous.
    """
    if (text := _read_distinct_text(reader, table, column)) is None:
        return declared
    time_format = _find_only_valid(partial(parse_arrow_times, text), "day_first", "month_first")
    # Plain floats such as 2.5 do not show what a comma would mean.
    decimal_mark = is_any_true(match_pattern(text, ",")) and _find_only_valid(
        partial(parse_formatted_numbers, text, default_to_decimal_point=True), ".", ","
    )
    return replace(
        declared,
        time_format=declared.time_format or time_format,
        decimal_mark=declared.decimal_mark or decimal_mark or None,
    )


def _read_distinct_text(reader: TableReader, table: str, column: str) -> pa.Array | None:
    """Return the distinct unparsed values of `column`, or None if its source is typed or unreadable."""
    source = reader.definition.tables[table]
    if source.path is None or column in source.columns or table in reader.frames:
        return None
    untyped = source.model_copy(update={"types": {}, "time_formats": {}})
    try:
        frame = read_table(
            untyped, reader.directory, table=table, names=[column], texts=[column], only_named=True
        )
    except FeatureproofError:
        return None
    if column not in frame or frame[column].dtype != STR:
        return None
    text = pa.array(frame[column].dropna().unique()).cast(TEXT)
    return text.filter(pc.invert(pc.is_in(text, pa.array(NON_TEXT_NULL_MARKS, TEXT))))


def _find_only_valid(parse: Callable[[str], object], *options: str) -> str | None:
    """Return the only one of `options` for which `parse` raises no `InvalidValueError`, or None."""
    valid = []
    for option in options:
        with suppress(InvalidValueError):
            parse(option)
            valid.append(option)
    return valid[0] if len(valid) == 1 else None
