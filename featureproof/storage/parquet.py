"""Parquet files with JSON metadata in their schema."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from featureproof.storage.files import FORMAT_VERSION, require_known_format, write_state_file
from featureproof.storage.serialization import to_standard_json
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.core.sparse import is_sparse, to_dense

Metadata = dict[str, Any]

_METADATA_KEY = b"featureproof"
_MAX_BATCH_CELL_COUNT = 16_000_000
_MEMORY_EXPANSION_FACTOR = 4
"""The ratio of a batch's memory use during processing to its encoded size."""


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    dense_columns = {name: to_dense(values) for name, values in frame.items() if is_sparse(values)}
    return pa.Table.from_pandas(frame.assign(**dense_columns), preserve_index=False)


def iter_arrow_batches(frame: pd.DataFrame) -> Iterator[pa.Table]:
    """Yield `frame` as Arrow tables of bounded size. An empty frame gives one empty table."""
    step = max(1, _MAX_BATCH_CELL_COUNT // max(frame.shape[1], 1))
    return (to_arrow(frame.iloc[start : start + step]) for start in range(0, max(len(frame), 1), step))


def write_parquet(path: Path, frame: pd.DataFrame, metadata: Metadata, *, durable: bool = True) -> None:
    write_batches(path, iter_arrow_batches(frame), metadata, durable=durable)


def write_batches(
    path: Path, batches: Iterator[pa.Table], metadata: Metadata, *, durable: bool = True
) -> None:
    """Write `batches`, which share one schema, to one file without loading them all into memory."""
    first_batch = next(batches)
    schema = first_batch.schema
    schema = schema.with_metadata(
        (schema.metadata or {}) | {_METADATA_KEY: to_standard_json({"format": FORMAT_VERSION, **metadata})}
    )
    dictionary_columns = [field.name for field in schema if not (pa.types.is_primitive(field.type))]
    options = {"use_dictionary": dictionary_columns, "write_statistics": False, "compression": "lz4"}
    with (
        write_state_file(path, durable=durable) as temporary_path,
        pq.ParquetWriter(temporary_path, schema, **options) as writer,
    ):
        for batch in chain([first_batch], batches):
            writer.write_table(batch)


def read_metadata(path: Path) -> Metadata:
    try:
        metadata = json.loads(pq.read_schema(path).metadata[_METADATA_KEY])
    except (OSError, pa.ArrowException) as error:
        raise _build_read_error(path, error) from None
    require_known_format(metadata["format"], path)
    return metadata


def read_columns(path: Path) -> list[str]:
    read_metadata(path)  # raises a clear error for a corrupt file
    return pq.read_schema(path).names


def read_parquet(path: Path) -> pd.DataFrame:
    return read_arrow(path).to_pandas(split_blocks=True)


def read_arrow(path: Path) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read()
    except (OSError, pa.ArrowException) as error:
        raise _build_read_error(path, error) from None


def read_batches(path: Path, max_bytes: float) -> Iterator[pa.Table]:
    """Yield at least one batch of whole row groups, each within `max_bytes` of memory if possible."""
    try:
        with pq.ParquetFile(path) as file:
            groups = range(file.num_row_groups)
            max_group_bytes = max(
                (file.metadata.row_group(group).total_byte_size for group in groups), default=0
            )
            step = max(1, int(max_bytes / (1 + _MEMORY_EXPANSION_FACTOR * max_group_bytes)))
            for start in range(0, max(len(groups), 1), step):
                yield file.read_row_groups(groups[start : start + step])
    except (OSError, pa.ArrowException) as error:
        raise _build_read_error(path, error) from None


def _build_read_error(path: Path, error: Exception) -> RunFailedError:
    return RunFailedError(f"{path} cannot be read ({error}). Restore it from a copy.")
