"""Writing a DataFrame atomically as Parquet, CSV or JSON Lines."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pydantic_core import to_json

from featureproof.io.atomic_write import write_atomically
from featureproof.io.dtypes import to_canonical_arrow
from featureproof.io.file_batch import TEXT, Column
from featureproof.io.read import normalize_frame
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.nested import serialize_nested
from featureproof.transforms.core.progress import report_progress

# The characters that start a formula: https://owasp.org/www-community/attacks/CSV_Injection
_FORMULA_PATTERN = r"^(?:\s*[-+=@]|[\t\r])"
_NEGATIVE_NUMBER_PATTERN = r"^-\d*\.?\d+(?:[eE][-+]?\d+)?$"


def check_destination(path: str | Path, suffixes: Collection[str] | None = None) -> None:
    """Raise unless `path` is a file path in an existing directory and ends in one of `suffixes`.

    `suffixes` defaults to those that `write_file` supports.
    """
    path, suffixes = Path(path), suffixes or _WRITER_BY_SUFFIX
    if path.suffix.lower() not in suffixes:
        raise FeatureproofError(
            f"{path}: unsupported suffix. Use a name that ends in {' or '.join(suffixes)}."
        )
    if not path.parent.is_dir():
        raise FeatureproofError(f'{path}: there is no directory "{path.parent}". Create it first.')
    if path.is_dir():
        raise FeatureproofError(f"{path}: this is a directory. Give a file path.")


@report_progress("writing")
def write_file(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` without its index, in the format of the suffix of `path`.

    A failure leaves an existing file unchanged. In CSV, text that a spreadsheet would evaluate as a formula
    is prefixed with an apostrophe.
    """
    check_destination(path)
    try:
        with write_atomically(Path(path).resolve()) as temporary_path, temporary_path.open("xb") as file:
            _WRITER_BY_SUFFIX[Path(path).suffix.lower()](frame, file)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise FeatureproofError(
            f"{path}: cannot be written ({cause}). Choose another path or format."
        ) from None


def _to_arrow_table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(normalize_frame(frame, table="output"), preserve_index=False)


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    pq.write_table(_to_arrow_table(frame), file, write_page_checksum=True)


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    table = _to_arrow_table(frame)
    columns = [_escape_formulas(serialize_nested(_to_serializable(column))) for column in table.columns]
    header = _escape_formulas(pa.array(table.column_names, TEXT)).to_pylist()
    pyarrow.csv.write_csv(pa.table(columns, names=header), file)


def _write_json_lines(frame: pd.DataFrame, file: BinaryIO) -> None:
    # pandas rounds floats to 15 digits; pydantic's writer is exact, and makes NaN and infinity null.
    table = _to_arrow_table(frame)
    for batch in pa.table(list(map(_to_serializable, table.columns)), names=table.column_names).to_batches(
        10_000
    ):
        file.writelines(to_json(row, inf_nan_mode="null") + b"\n" for row in batch.to_pylist())


def _to_serializable(column: Column) -> Column:
    """Decode dictionary columns, and format timestamps as ISO 8601 text without a zero fraction."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        text = column.cast(TEXT)
        return pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1")
    return to_canonical_arrow(column)


def _escape_formulas(column: Column) -> Column:
    if column.type != TEXT:
        return column
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA_PATTERN),
        pc.match_substring_regex(column, _NEGATIVE_NUMBER_PATTERN),
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


_WRITER_BY_SUFFIX: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
