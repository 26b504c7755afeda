"""Reading the source tables of `init`, and detecting the read options that they need."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from featureproof.config.source import SourceOptions
from featureproof.discovery.profiling.columns import ColumnProfile, find_unusable_columns, profile_columns
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.io.number_parsing import is_all_true, sample_values
from featureproof.io.read import read_table
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.time_parsing.layouts import looks_like_time

_TIME_NAME_PATTERN = re.compile(r"(^|_)(at|on|ts|dt|day|date|time|datetime|timestamp|epoch)$|^(date|time)_")


@dataclass(frozen=True, eq=False)
class SourceTable:
    name: str
    options: dict[str, Any]
    """The table's `path` and read options."""
    frame: pd.DataFrame
    """The usable columns."""
    unusable_columns: dict[str, str] = field(default_factory=dict)
    """The read error of each other column."""
    entity: Sequence[str] = ()
    original_names: dict[str, str] = field(default_factory=dict)
    """The name in the file of each entity column that was renamed."""

    @cached_property
    def columns(self) -> dict[str, ColumnProfile]:
        return profile_columns(self.frame, self.entity)

    def align_entity_columns(self, entity: list[str]) -> SourceTable:
        """Return the table with `entity` as identifiers, renaming `Account ID` to `account_id` to match."""
        name_by_snake_case = {to_snake_case(name): name for name in self.frame}
        missing_columns = [name for name in entity if name not in self.frame]
        original_names = {
            name: name_by_snake_case[to_snake_case(name)]
            for name in missing_columns
            if to_snake_case(name) in name_by_snake_case
        }
        frame = self.frame.rename(
            columns={original_name: aligned_name for aligned_name, original_name in original_names.items()}
        )
        return replace(self, frame=frame, entity=entity, original_names=original_names)


@dataclass(frozen=True)
class _SourceReader:
    table: str
    directory: Path
    options: dict[str, Any]

    def with_options(self, options: dict[str, Any]) -> _SourceReader:
        return replace(self, options=self.options | options)

    def read_columns(self, names: Sequence[str] = (), times: Sequence[str] = ()) -> pd.DataFrame:
        """Read `names` and `times` as strictly as a project that references them; by default, all columns."""
        try:
            source = SourceOptions.model_validate(self.options)
        except ValidationError as error:
            first_error = error.errors()[0]
            config_path = ".".join([self.table, *map(str, first_error["loc"])])
            raise FeatureproofError(
                f"{config_path}: {first_error['msg'].removeprefix('Value error, ')}"
            ) from None
        only_named = bool(names or times)
        return read_table(
            source, self.directory, table=self.table, names=names, times=times, only_named=only_named
        )


def read_source_table(name: str, path: str, directory: Path, user_options: Mapping[str, Any]) -> SourceTable:
    """Read the table at `path` with `user_options`, plus any detected `null_marks` and `types`."""
    reader = _SourceReader(
        name, directory, {"path": path} | {key: value for key, value in user_options.items() if key != "path"}
    )
    frame = reader.read_columns()
    if frame.empty:
        raise FeatureproofError(f"{name}: {path} has no rows. Export it again.")
    detected_options: dict[str, Any] = {}
    if "null_marks" not in user_options and _uses_na_as_null(frame, reader):
        detected_options["null_marks"] = ["NA"]
    if times := [column for column in frame if _is_parseable_as_time(frame[column], reader)]:
        detected_options["types"] = dict.fromkeys(times, "time") | dict(user_options.get("types", {}))
    if detected_options:
        reader = reader.with_options(detected_options)
        frame = reader.read_columns()
    unusable_columns = find_unusable_columns(frame, lambda names: reader.read_columns(names=names))
    return SourceTable(name, reader.options, frame.drop(columns=list(unusable_columns)), unusable_columns)


def _uses_na_as_null(frame: pd.DataFrame, reader: _SourceReader) -> bool:
    """Return whether "NA" in text means null, as in R exports: numeric columns then contain it too."""
    if not any(values.dtype == "str" and values.eq("NA").any() for _, values in frame.items()):
        return False
    nullable_numeric_columns = [
        name for name, values in frame.items() if values.dtype.kind in "if" and values.hasnans
    ]
    raw_text = (
        reader.with_options({"types": dict.fromkeys(nullable_numeric_columns, "text")}).read_columns(
            nullable_numeric_columns
        )
        if nullable_numeric_columns
        else pd.DataFrame()
    )
    return any(raw_text[name].eq("NA").any() for name in nullable_numeric_columns)


def _is_parseable_as_time(values: pd.Series, reader: _SourceReader) -> bool:
    """Return whether time-like JSON strings, or numbers such as 20250301 with a time-like name, parse."""
    if not values.count():
        return False
    is_time_text = values.dtype == "str" and is_all_true(looks_like_time(sample_values(pa.array(values))))
    is_time_number = values.dtype.kind in "if" and _TIME_NAME_PATTERN.search(to_snake_case(str(values.name)))
    if not (is_time_text or is_time_number):
        return False
    try:
        reader.read_columns(times=[str(values.name)])
    except FeatureproofError:
        return False
    return True
