"""Splitting a table's files into row ranges and batches that fit in memory and that any process can read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from featureproof.io.dtypes import to_canonical_arrow
from featureproof.io.file_batch import TEXT, FileBatch, ReadRequest
from featureproof.io.files import SourceFile
from featureproof.io.formats import COMPRESSION_BY_SUFFIX, WORKBOOK_SUFFIXES, read_file_batch
from featureproof.io.header import build_column_names
from featureproof.io.read import add_source_location, concat_and_convert_column, merge_headers

# Peak memory in a join: a value is held three times (raw, typed and sorted), and a row has index entries.
COPIES_PER_VALUE, INDEX_BYTES_PER_ROW = 3, 64
MEMORY_BYTES_PER_TEXT_BYTE = 4
ASSUMED_COMPRESSION_RATIO = 5


@dataclass(frozen=True)
class RowRange:
    """A whole file, or consecutive row groups of a Parquet file that start at `first_row`."""

    file: SourceFile
    memory_bytes: int
    """The estimated peak memory, in bytes, of computing features from these rows."""
    first_row: int = 0


def estimate_memory_bytes(row_count: int, data_bytes: int) -> int:
    """Estimate the peak memory of computing features from `row_count` rows that hold `data_bytes`."""
    return row_count * INDEX_BYTES_PER_ROW + data_bytes * COPIES_PER_VALUE


def list_row_ranges(files: Sequence[SourceFile], request: ReadRequest, table: str) -> list[RowRange]:
    """Return the smallest independently readable parts of `files`, from file sizes and Parquet footers."""
    row_ranges = []
    for file in files:
        try:
            with (
                add_source_location(table, file.name),
                file.filesystem.open_input_file(file.info.path) as stream,
            ):
                groups = list(_iter_row_group_ranges(file, pq.read_metadata(stream), request))
            is_splittable = groups and (file.data_file is None or file.data_file.is_splittable)
            row_ranges += (
                groups if is_splittable else [RowRange(file, sum(group.memory_bytes for group in groups))]
            )
        except pa.ArrowException, OSError:  # not Parquet, or corrupt: reading it reports the error
            is_compressed = PurePosixPath(file.name.lower()).suffix in (
                *COMPRESSION_BY_SUFFIX,
                *WORKBOOK_SUFFIXES,
                ".zip",
            )
            row_ranges.append(
                RowRange(
                    file,
                    file.info.size
                    * MEMORY_BYTES_PER_TEXT_BYTE
                    * (ASSUMED_COMPRESSION_RATIO if is_compressed else 1),
                )
            )
    return row_ranges


def group_into_batches(row_ranges: Sequence[RowRange], max_batch_bytes: float) -> list[list[RowRange]]:
    """Group `row_ranges` in order into batches of at most `max_batch_bytes`.

    A row range that exceeds the limit gets its own batch. Adjacent ranges of one file are merged.
    """
    batches: list[list[RowRange]] = []
    batch_bytes = 0
    for row_range in row_ranges:
        if not batches or batch_bytes + row_range.memory_bytes > max_batch_bytes:
            batches.append([])
            batch_bytes = 0
        batches[-1].append(row_range)
        batch_bytes += row_range.memory_bytes
    return [
        [_merge_row_ranges(list(file_ranges)) for _, file_ranges in groupby(batch, attrgetter("file.name"))]
        for batch in batches
    ]


def read_first_header(row_ranges: Sequence[RowRange], request: ReadRequest, table: str) -> list[str]:
    """Return the columns of the first file that has a header, plus the table's `optional_columns`."""
    batches = {}
    for row_range in row_ranges:
        batches[row_range.file.name] = batch = _read_row_range(row_range, request, table)
        if batch.header:
            optional = build_column_names(request.source.optional_columns or [], request.referenced_columns)
            batches[row_range.file.name] = replace(batch, header=[*batch.header, *optional])
            break
    return merge_headers(batches, request.source, table)


def read_batch(
    row_ranges: Sequence[RowRange],
    request: ReadRequest,
    table: str,
    columns: Sequence[str],
    mixed_type_columns: Collection[str],
) -> pa.Table:
    """Read and type `columns` of `row_ranges`.

    `mixed_type_columns` have different types in different files, so their type is inferred from their text.
    """
    batches = {}
    for row_range in row_ranges:
        batch = _read_row_range(row_range, request, table)
        text_columns = {
            name: to_canonical_arrow(batch.columns[name]).cast(TEXT)
            for name in mixed_type_columns
            if name in batch.columns
        }
        batches[row_range.file.name] = replace(
            batch,
            columns=batch.columns | text_columns,
            untyped_columns={*batch.untyped_columns, *text_columns},
        )
    return pa.table({name: concat_and_convert_column(name, batches, request, table) for name in columns})


def _read_row_range(row_range: RowRange, request: ReadRequest, table: str) -> FileBatch:
    with add_source_location(table, row_range.file.name):
        batch = read_file_batch(row_range.file, request)
    return replace(batch, locate_row=lambda row: batch.locate_row(row_range.first_row + row))


def _iter_row_group_ranges(
    file: SourceFile, metadata: pq.FileMetaData, request: ReadRequest
) -> Iterator[RowRange]:
    names = build_column_names([column.path for column in metadata.schema], request.referenced_columns)
    column_indices, first_row = [names.index(name) for name in request.select_columns(names)], 0
    if file.data_file and not column_indices:  # under column mapping, the stored names are not the table's
        column_indices = list(range(len(names)))
    for group_index in range(metadata.num_row_groups):
        group = metadata.row_group(group_index)
        text_columns = [
            column for column in map(group.column, column_indices) if column.physical_type == "BYTE_ARRAY"
        ]
        data_bytes = 8 * group.num_rows * len(column_indices)
        # Dictionary encoding hides the decoded size, so assume at least 12 bytes per value.
        data_bytes += sum(max(column.total_uncompressed_size, 12 * group.num_rows) for column in text_columns)
        yield RowRange(
            replace(file, row_groups=range(group_index, group_index + 1)),
            estimate_memory_bytes(group.num_rows, data_bytes),
            first_row,
        )
        first_row += group.num_rows


def _merge_row_ranges(row_ranges: list[RowRange]) -> RowRange:
    first, last = row_ranges[0].file.row_groups, row_ranges[-1].file.row_groups
    file = replace(row_ranges[0].file, row_groups=first and last and range(first.start, last.stop))
    return RowRange(file, sum(row_range.memory_bytes for row_range in row_ranges), row_ranges[0].first_row)
