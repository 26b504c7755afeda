"""Recognising the rows of erased entities, in stored files and in each new snapshot of a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from featureproof.config.definition import ModelDefinition
from featureproof.config.experiment import ExperimentOptions
from featureproof.config.table import TableConfig
from featureproof.ingestion.erasure_columns import Columns, find_table_columns
from featureproof.ingestion.snapshot import TableSnapshot
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.dtypes import to_canonical_arrow, to_frame
from featureproof.storage.tombstones import Tombstones, match_hashes
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.temporal.versioning import add_derived_columns


@dataclass(frozen=True)
class RowFilter:
    salt: str
    targets: list[tuple[Columns, list[int]]]
    """Columns, and the hashes that mark a row as erased."""
    table: TableConfig | None = None
    """The declaration that derives any of those columns."""
    timezone: str = "UTC"

    @classmethod
    def for_predictions(cls, tombstones: Tombstones) -> RowFilter:
        """Return the filter for files that have the prediction rows' column names."""
        groups = tombstones.group_hashes()
        return cls(tombstones.salt, [(columns, hashes) for (columns, _), hashes in groups.items()])

    @classmethod
    def for_table(
        cls, tombstones: Tombstones, definition: ModelDefinition, experiment: ExperimentOptions, name: str
    ) -> RowFilter:
        targets = [
            (columns, hashes)
            for (names, is_row_key), hashes in tombstones.group_hashes().items()
            for columns in find_table_columns(definition, experiment, name, names, joined_only=is_row_key)
        ]
        return cls(tombstones.salt, targets, definition.tables[name], definition.timezone)

    def match_rows(self, rows: pd.DataFrame | pa.Table) -> Mask:
        """Return whether each row belongs to an erased entity."""
        erased = np.zeros(len(rows), bool)
        for columns, hashes in self.targets:
            if (ids := self.read_ids(rows, columns)) is not None:
                erased |= match_hashes(ids, columns, self.salt, hashes)
        return erased

    def read_ids(self, rows: pd.DataFrame | pa.Table, columns: Sequence[str]) -> pd.DataFrame | None:
        """Return `columns` of `rows`, derived if necessary, or None if `rows` cannot provide them."""
        header = rows.column_names if isinstance(rows, pa.Table) else list(rows)
        stored = {name.casefold(): name for name in header}
        needed = self.table.get_upstream_columns(columns) if self.table else set(columns)
        derived = {
            name: sql
            for name, sql in (self.table.columns if self.table else {}).items()
            if name.casefold() in map(str.casefold, needed)
        }
        sources = [name for name in needed if name.casefold() not in map(str.casefold, derived)]
        if any(name.casefold() not in stored for name in sources):
            return None
        selected = {name: rows[stored[name.casefold()]] for name in sources}
        if isinstance(rows, pa.Table):
            if any(pa.types.is_nested(values.type) for values in selected.values()):
                return None
            ids = to_frame(pa.table({name: to_canonical_arrow(values) for name, values in selected.items()}))
        else:
            ids = pd.DataFrame(selected).reset_index(drop=True)
        if self.table and derived:
            declaration = self.table.model_copy(update={"columns": derived})
            ids = add_derived_columns("erase", ids, declaration, self.timezone)
        spellings = {name.casefold(): name for name in ids}
        return pd.DataFrame({name: ids[spellings[name.casefold()]] for name in columns})

    def filter_snapshot(self, snapshot: TableSnapshot) -> TableSnapshot:
        """Return `snapshot` without erased rows, also in the past commits of a lake table."""
        commits = [
            (timestamp, partial(self._load_commit, load_rows)) for timestamp, load_rows in snapshot.commits
        ]
        return replace(snapshot, raw=self._filter_rows(snapshot.raw), commits=commits)

    def _load_commit(self, load_rows: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        return self._filter_rows(load_rows())

    def _filter_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` without erased rows, and without the categories that only they used."""
        rows = rows[~self.match_rows(rows)].reset_index(drop=True)
        for name in rows.select_dtypes("category"):
            rows[name] = rows[name].cat.remove_unused_categories()
        return rows


def read_row_filter(reader: TableReader, name: str, history_path: Path | None) -> RowFilter | None:
    """Return the filter for the table `name`, whose history is `history_path`. None if nothing is erased."""
    if history_path is None or not (tombstones := Tombstones.read(history_path.parent)).entries:
        return None
    experiment = reader.file.config.experiment if reader.file else ExperimentOptions()
    return RowFilter.for_table(tombstones, reader.definition, experiment, name)
