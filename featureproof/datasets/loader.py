"""The table loader, which runs, `check`, scoring and feature discovery all read their tables through."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from featureproof.config.compute import ComputeOptions
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.table_ingestion import TableIngestion
from featureproof.execution.catalog import TableCatalog
from featureproof.execution.cluster import create_workers
from featureproof.execution.partitions import Partitions
from featureproof.execution.resolution import ResolvedTable
from featureproof.execution.snapshots import SnapshotPartitions, raise_on_key_conflicts, read_snapshots
from featureproof.execution.stored_snapshots import (
    discard_source_rows,
    list_current_columns,
    read_stored_snapshots,
)
from featureproof.expectations.report import RuleResult, ValidationReport
from featureproof.ingestion.table_reader import TableReader
from featureproof.storage.parquet import write_batches
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import RunFailedError

_logger = logging.getLogger("featureproof")

type FailurePolicy = Literal["raise", "report", "use_last_valid", "ignore"]
"""What happens to a table that fails its checks.

- `raise`, for a run: reading the table raises `RunFailedError`.
- `report`, for `check`: the same, but a stale table passes, since it may be reloaded before the next run.
- `use_last_valid`, for scoring: the table is read as a run last stored it, with a warning. A stale table
  passes, since older rows would not help, and a frame that replaces a table is not checked.
- `ignore`, for exploration: the checks do not run. Conflicting versions of a key still raise.
"""

TableCache = dict[str, tuple[str, TableIngestion]]
"""Tables that several loads share, such as the runs of a replay: by name, a digest and the table."""


@dataclass(frozen=True)
class LoadConfig:
    """Which tables to load, and as of when. Timestamps are in microseconds."""

    reader: TableReader
    state_directory: StateDirectory | None
    """The location of the tables' histories, or `None` to read only the sources."""
    observed_at: int
    """The timestamp of the snapshot."""
    compute: ComputeOptions | None = None
    """`None` loads every table into memory, at any size."""
    run_timestamp: int | None = None
    """The timestamp that `stale_after` and labels are evaluated at. The default is `observed_at`."""

    @property
    def timestamp(self) -> int:
        return self.observed_at if self.run_timestamp is None else self.run_timestamp


class LoadedTables:
    """The result of `load_tables`. Each table is read and checked on first use."""

    def __init__(
        self,
        config: LoadConfig,
        on_failure: FailurePolicy,
        warn: Callable[[str], None],
        cache: TableCache,
        stored: Mapping[str, Path],
    ) -> None:
        self._config, self._on_failure, self._warn = config, on_failure, warn
        self._cache, self._stored = cache, stored
        self._is_for_run = on_failure in ("raise", "report")
        compute = config.compute or ComputeOptions()
        if on_failure == "use_last_valid":  # scoring never waits for a cluster
            compute = compute.model_copy(update={"dask": None})
        self.reader = config.reader
        self.workers = create_workers(compute, self.reader.directory)
        self.ingestions = LazyMapping(self.reader.definition.tables, self._get_ingestion)
        self._snapshots = LazyMapping(self.ingestions, self._apply_failure_policy)
        versions = LazyMapping(self.ingestions, self._get_versions)
        self.catalog = TableCatalog(self.reader, versions, self.workers, self._snapshots)

    def create_dataset(self) -> Dataset:
        return Dataset(self.catalog, self._config.timestamp)

    def validate_table(self, name: str) -> ValidationReport:
        """Return the result of every check of the table `name`. A stored table has none."""
        if name in self._stored:
            return ValidationReport(())
        return self.ingestions[name].validate_table(self._config.timestamp)

    def list_failures(self, name: str) -> list[RuleResult]:
        """Return the failed checks that reject the table `name` under the failure policy."""
        if self._on_failure == "ignore" or name in self._stored:
            return []
        if self._on_failure == "use_last_valid":
            if name in self.reader.frames:
                return []
            report = self.ingestions[name].validate_changes(self._config.timestamp)
        else:
            report = self.validate_table(name)
        return [rule for rule in report.failures if self._on_failure == "raise" or rule.rule != "stale_after"]

    def get_snapshots(self, name: str) -> SnapshotPartitions:
        """Return the table `name` with its history, or raise `RunFailedError` if it is rejected."""
        return self._snapshots[name]

    def resolve_table(self, name: str) -> ResolvedTable:
        """Return the versions and findings of the table `name`, or raise `RunFailedError` if it fails."""
        if self.list_failures(name):
            raise RunFailedError(self.validate_table(name).message)
        return self.ingestions[name].resolved

    def write_history(self, name: str, path: Path) -> None:
        """Atomically write the history of the table `name`, including this snapshot, to the file `path`."""
        table = self.resolve_table(name)
        read_columns = {*(table.log.read_columns or ()), *self.reader.get_column_roles(name)["names"]}
        log = replace(table.log, read_columns=sorted(read_columns))
        write_batches(path, table.iter_history_batches(), log.to_dict())

    def build_declared_catalog(self) -> TableCatalog:
        """Return the tables by their declared times alone, ignoring where the history contradicts them."""

        def get_declared_versions(name: str) -> Partitions:
            if not self.resolve_table(name).findings:
                return self.catalog.tables[name]
            return self.ingestions[name].snapshots.map_snapshots(partial(replace, previous_history=None))

        return TableCatalog(self.reader, LazyMapping(self.ingestions, get_declared_versions), self.workers)

    def _get_versions(self, name: str) -> Partitions:
        """A run joins each table many times, so it resolves the partitions once."""
        return self.resolve_table(name).versions if self._is_for_run else self._snapshots[name]

    def _apply_failure_policy(self, name: str) -> SnapshotPartitions:
        ingestion = self.ingestions[name]
        if self._is_for_run:
            self.resolve_table(name)
        elif self._on_failure == "ignore":
            raise_on_key_conflicts(self.reader, name, ingestion.snapshots, self.workers)
        elif failures := self.list_failures(name):
            return self._use_last_valid(name, ValidationReport(tuple(failures)).message)
        return ingestion.assessed

    def _use_last_valid(self, name: str, failure_message: str) -> SnapshotPartitions:
        uses = self.reader.get_required_columns(name)
        columns = {str(use.edge.column) for use in uses if use.config_path[2:3] != ("checks",)}
        path = self._get_history_path(name)
        if not (path and path.exists() and columns <= list_current_columns(path)):
            raise RunFailedError(failure_message)
        self._warn(f"The latest rows of {name} are not used. {failure_message}")
        return discard_source_rows(self.ingestions[name].snapshots, columns)

    def _get_ingestion(self, name: str) -> TableIngestion:
        definition, uses = self.reader.definition, self.reader.get_required_columns(name)
        digest = compute_digest(
            definition.tables[name].to_dict(),
            sorted({(str(use.edge), use.role, use.edge.is_join_key) for use in uses}),
            definition.question.to_dict(),
            definition.timezone,
        )
        if name not in self._cache or self._cache[name][0] != digest:
            self._cache[name] = digest, self._read_table(name)
        return self._cache[name][1]

    def _read_table(self, name: str) -> TableIngestion:
        reader, observed_at = self.reader, self._config.observed_at
        workers = self.workers if self._config.compute else None
        if name in self._stored:
            snapshots = read_stored_snapshots(reader, name, observed_at, self._stored[name], workers)
            return TableIngestion(reader, name, snapshots, self.workers, is_stored=True)
        # A run stores every column of an `overwritten` table: nothing else has the past of one added later.
        all_columns = self._is_for_run and reader.definition.tables[name].overwritten
        history_path = self._get_history_path(name)
        snapshots = read_snapshots(reader, name, observed_at, history_path, workers, all_columns=all_columns)
        return TableIngestion(reader, name, snapshots, self.workers)

    def _get_history_path(self, name: str) -> Path | None:
        directory = self._config.state_directory
        return directory.get_history_path(name) if directory and name not in self.reader.frames else None


def load_tables(
    config: LoadConfig,
    *,
    on_failure: FailurePolicy,
    warn: Callable[[str], None] = _logger.warning,
    cache: TableCache | None = None,
    stored: Mapping[str, Path] | None = None,
) -> LoadedTables:
    """Return the tables of `config.reader`, each merged with its history. Nothing is written.

    `warn` receives the warnings of `on_failure="use_last_valid"`. `stored` maps table names to files from
    `LoadedTables.write_history`: those tables are reopened from the files, and are not checked again.
    """
    return LoadedTables(
        config, on_failure, warn, {} if cache is None else cache, {} if stored is None else stored
    )
