"""Reading one source file: format detection, decompression and decoding."""

import codecs
import csv
import io
import re
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from featureproof.io.delimited import read_delimited
from featureproof.io.file_batch import TEXT, FileBatch, ReadRequest, UnreadableSourceError
from featureproof.io.files import SourceFile
from featureproof.io.header import build_column_names
from featureproof.io.json_lines import read_json_lines
from featureproof.io.lake.base import DataFile
from featureproof.io.number_parsing import is_all_true, looks_like_number
from featureproof.io.workbook import read_workbook

COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
# Spark and Hive write a file for each task, also for a task without rows.
_TASK_OUTPUT_PATTERN = re.compile(r"part-([mr]-)?\d{5}|\d{6}_\d+($|\.)")
_BINARY_CONTENT_MESSAGE = (
    "contains NUL bytes, so it is corrupt or in a format other than Parquet, CSV, JSON Lines and Excel. "
    "If it is Unicode text from Excel, set the table's `encoding` to utf-16."
)


def read_file_batch(file: SourceFile, request: ReadRequest) -> FileBatch:
    """Read the rows of `file`, adding a column for each of its Hive partition directories."""
    try:
        if file.data_file:
            return _read_data_file(file.data_file, request, file.row_groups)
        batch = _read_plain_file(file, request)
        if file.has_changed():
            raise UnreadableSourceError("changed while it was being read. Run again once it is written.")
    except PermissionError:
        raise UnreadableSourceError("cannot be read: permission denied. Check its permissions.") from None
    except (pa.ArrowException, OSError, zipfile.BadZipFile, zlib.error, EOFError, csv.Error) as error:
        cause = str(error).partition("\n")[0].rstrip(".")[:200]
        raise UnreadableSourceError(
            f"cannot be read ({cause}). If it is corrupt or incomplete, export it again."
        ) from None
    partition_values = dict(
        zip(
            build_column_names(list(file.partitions), request.referenced_columns),
            file.partitions.values(),
            strict=True,
        )
    )
    partition_columns = (
        [name for name in partition_values if name not in batch.header] if batch.header else []
    )
    columns = {
        name: pa.repeat(pa.scalar(partition_values[name], TEXT), batch.row_count)
        for name in request.select_columns(partition_columns)
    }
    return replace(
        batch,
        header=batch.header + partition_columns,
        columns=batch.columns | columns,
        untyped_columns={*batch.untyped_columns, *partition_columns},
    )


def _read_data_file(data_file: DataFile, request: ReadRequest, row_groups: range | None) -> FileBatch:
    header = build_column_names(data_file.header, request.referenced_columns)
    stored_names = {name: data_file.header[header.index(name)] for name in request.select_columns(header)}
    # Without any column, a table has no row count.
    table = data_file.read_columns(list(stored_names.values()) or data_file.header[:1], row_groups)
    return FileBatch(
        header, {name: table[stored_name] for name, stored_name in stored_names.items()}, table.num_rows
    )


def _read_plain_file(file: SourceFile, request: ReadRequest) -> FileBatch:
    name = PurePosixPath(file.info.base_name.lower())
    is_task_output = _TASK_OUTPUT_PATTERN.match(name.name)
    if is_task_output and not file.info.size:
        return FileBatch([], {}, 0)
    with file.filesystem.open_input_file(file.info.path) as stream:
        # Warehouses often export Parquet files with no suffix.
        if name.suffix in PARQUET_SUFFIXES or (stream.size() >= 4 and stream.read_at(4, 0) == b"PAR1"):
            return _read_parquet(stream, request, file.row_groups)
        stream.seek(0)
        if compression := COMPRESSION_BY_SUFFIX.get(name.suffix):
            data, name = pa.CompressedInputStream(stream, compression).read(), name.with_suffix("")
        else:
            data = stream.read()
    if is_task_output and (not data or data.isspace()):
        return FileBatch([], {}, 0)
    if name.suffix == ".zip":
        data, name = _extract_zip_member(data)
    if name.suffix in PARQUET_SUFFIXES:
        return _read_parquet(pa.BufferReader(data), request)
    if name.suffix in JSON_SUFFIXES:
        return read_json_lines(_transcode_to_utf8(data, request.source.encoding), request)
    if name.suffix in WORKBOOK_SUFFIXES:
        return _drop_footer(read_workbook(data, request), request)
    return _drop_footer(
        read_delimited(_transcode_to_utf8(data, request.source.encoding), name.suffix, request), request
    )


def _read_parquet(stream: pa.NativeFile, request: ReadRequest, row_groups: range | None = None) -> FileBatch:
    # In nanoseconds, Spark's timestamps would wrap around after the year 2262.
    file = pq.ParquetFile(stream, page_checksum_verification=True, coerce_int96_timestamp_unit="us")
    stored_names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    header = build_column_names(stored_names, request.referenced_columns)
    selected_names = request.select_columns(header)
    read_columns = file.read if row_groups is None else partial(file.read_row_groups, list(row_groups))
    if request.only_named:
        names = [stored_names[header.index(name)] for name in selected_names]
        table = read_columns(names)  # "a.b" also selects field b of a struct a
        columns = [table[name] for name in names]
    else:
        table = read_columns()
        columns = [table[index] for index, name in enumerate(table.column_names) if name in stored_names]
    # Spark, Hive and Impala write INT96 in UTC, and Arrow returns it without a timezone.
    int96_names = {column.path for column in file.schema if column.physical_type == "INT96"}
    columns = [
        column.cast(pa.timestamp("us", "UTC")) if stored_names[header.index(name)] in int96_names else column
        for name, column in zip(selected_names, columns, strict=True)
    ]
    return FileBatch(header, dict(zip(selected_names, columns, strict=True)), table.num_rows)


def _extract_zip_member(data: bytes) -> tuple[bytes, PurePosixPath]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and name[0] not in "._"]
        if len(members) != 1:
            raise UnreadableSourceError(
                f"contains {len(members)} files, expected 1. Extract it, and set `path` to the table's file."
            )
        try:
            return archive.read(members[0]), PurePosixPath(members[0].lower())
        except RuntimeError:
            raise UnreadableSourceError(
                "is encrypted or uses an unsupported compression method. Extract it first."
            ) from None


def _transcode_to_utf8(data: bytes, encoding: str) -> bytes:
    try:
        # ASCII is valid UTF-8, so most files skip the two copies of transcoding.
        data = data if encoding == "utf-8" and data.isascii() else data.decode(encoding).encode()
    except UnicodeError as error:
        if encoding == "utf-8" and b"\0" in data:
            raise UnreadableSourceError(_BINARY_CONTENT_MESSAGE) from None
        line_number = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UnreadableSourceError(
            f"line {line_number} is not {encoding} text. Save the file as UTF-8, or set the table's "
            "`encoding` (Excel writes cp1252, or utf-16 for Unicode text)."
        ) from None
    if b"\0" in data:
        raise UnreadableSourceError(_BINARY_CONTENT_MESSAGE)
    return data.removeprefix(codecs.BOM_UTF8)


def _drop_footer(batch: FileBatch, request: ReadRequest) -> FileBatch:
    """Drop the last `footer_rows` rows. Raise for an undeclared totals row, which would be counted twice."""
    row_count = max(batch.row_count - request.source.footer_rows, 0)
    columns = {name: column[:row_count] for name, column in batch.columns.items()}
    last_row = [str(column[-1].as_py() or "").strip() for column in columns.values()] if row_count > 1 else []
    label = next(filter(None, last_row), "")
    if label.lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
        column = list(columns.values())[last_row.index(label)]
        is_summary_row = "" in last_row or is_all_true(looks_like_number(column[:-1]))
        if is_summary_row and pc.index(column, column[-1]).as_py() == row_count - 1:
            raise UnreadableSourceError(
                f'{batch.locate_row(row_count - 1)} is a row of totals ("{label}"). Delete it, or set '
                f"`footer_rows: {request.source.footer_rows + 1}` on the table."
            )
    return replace(batch, columns=columns, row_count=row_count)
