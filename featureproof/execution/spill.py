"""Spill files: each writer has its own Arrow file, with one record batch per partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.dtypes import to_frame, to_pandas
from featureproof.io.file_batch import TEXT, Column
from featureproof.io.read import find_common_type
from featureproof.storage.files import write_state_file
from featureproof.storage.parquet import to_arrow
from featureproof.transforms.core.columns import Indices
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.partitioning import group_by_partition


@dataclass(frozen=True)
class SpillFile:
    path: Path
    types: dict[str, pa.DataType]
    non_null_columns: set[str]
    """The columns with a non-null value. The type of any other column is arbitrary."""


def write_spill(path: Path, table: pa.Table, partitions: Indices, count: int) -> SpillFile:
    """Write `table` atomically, row `i` in batch `partitions[i]`, so that a lost task can be retried."""
    order, bounds = group_by_partition(partitions, count)
    rows = pa.record_batch([column.combine_chunks() for column in table.columns], table.column_names)
    if not path.parent.is_dir():  # a task that outlives its run must not recreate it with wider permissions
        raise RunFailedError(
            f"The scratch directory {path.parent} is gone, or not shared with a worker. Run again."
        )
    with (
        write_state_file(path, durable=False) as temporary_path,
        pa.ipc.new_file(str(temporary_path), rows.schema) as writer,
    ):
        for index in range(count):
            writer.write_batch(rows.take(order[bounds[index] : bounds[index + 1]]))
    non_null_columns = {name for name in table.column_names if table[name].null_count < len(table)}
    return SpillFile(path, dict(zip(rows.schema.names, rows.schema.types, strict=True)), non_null_columns)


def write_partition(path: Path, rows: pd.DataFrame) -> SpillFile:
    """Write one file of a spill that has `one_file_per_partition`."""
    return write_spill(path, to_arrow(rows), np.zeros(len(rows), np.uint16), 1)


@dataclass(frozen=True)
class Spill:
    """The files that together hold a set of partitions."""

    paths: list[Path]
    types: dict[str, pa.DataType]
    """One type for each column, whatever each file holds."""
    one_file_per_partition: bool = False
    """Whether each file is one whole partition, as opposed to a slice of every partition."""

    @classmethod
    def from_files(cls, files: Sequence[SpillFile], *, one_file_per_partition: bool = False) -> Spill:
        types = {name: _choose_common_type(collect_column_types(files, name)) for name in files[0].types}
        return cls([file.path for file in files], types, one_file_per_partition)

    def read(self, partitions: Sequence[int]) -> pd.DataFrame:
        """Return the rows of `partitions`, in the order in which they were written."""
        return to_frame(self._read_arrow(partitions))

    def iter_partitions(self) -> Iterator[pa.Table]:
        """Yield each partition of a spill that has `one_file_per_partition`."""
        return (self._read_arrow([index]) for index in range(len(self.paths)))

    def delete(self) -> None:
        for path in self.paths:
            path.unlink(missing_ok=True)

    def _read_arrow(self, partitions: Sequence[int]) -> pa.Table:
        batches: list[pa.RecordBatch] = []
        for path in (
            [self.paths[index] for index in partitions] if self.one_file_per_partition else self.paths
        ):
            try:
                with pa.OSFile(str(path)) as file:
                    batches += map(
                        pa.ipc.open_file(file).get_batch, [0] if self.one_file_per_partition else partitions
                    )
            except OSError as error:
                raise RunFailedError(f"A partition in {path.parent} is lost ({error}). Run again.") from None
        columns = {
            name: pa.chunked_array(
                [_cast_to_common_type(batch[name], data_type) for batch in batches], data_type
            )
            for name, data_type in self.types.items()
        }
        return pa.table(columns)


def collect_column_types(files: Sequence[SpillFile], name: str) -> set[pa.DataType]:
    return {file.types[name] for file in files if name in file.non_null_columns} or {files[0].types[name]}


def cast_column(column: Column, data_type: pa.DataType) -> Column:
    if column.type == data_type:
        return column
    return pc.cast(column, data_type) if column.null_count < len(column) else pa.nulls(len(column), data_type)


def _choose_common_type(types: set[pa.DataType]) -> pa.DataType:
    """Return the common type. After a type change, only partitions with older rows have the wider one."""
    numbers = types - {pa.bool_()}
    return find_common_type(
        numbers if numbers and numbers <= {pa.int64(), pa.float32(), pa.float64()} else types
    )[0]


def _cast_to_common_type(column: pa.Array, data_type: pa.DataType) -> Column:
    """Cast `column`. Values that become text are formatted as in a history, or they would look edited."""
    if data_type != TEXT or column.type == TEXT or pa.types.is_dictionary(column.type):
        return cast_column(column, data_type)
    return pa.chunked_array(pa.array(to_key_text(pd.Series(to_pandas(column))))).combine_chunks()
