"""Detection of changes to the project file, the ledger and the sources, for the Python API and the server."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from featureproof.config.document import resolve_project_path
from featureproof.config.project_file import read_project_file
from featureproof.datasets.dataset import Dataset
from featureproof.io.clock import Clock
from featureproof.io.read import fingerprint_source
from featureproof.registry.project_state import ProjectState
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.durations import SECOND
from featureproof.transforms.core.errors import FeatureproofError

LABEL_TTL = 60 * SECOND
"""Labels settle as time passes, so they become stale even if no table has changed."""


@dataclass(frozen=True)
class StateSnapshot:
    """The project state and source file versions at `timestamp`. Taking one reads no table data."""

    state: ProjectState
    fingerprints: dict[str, tuple[str | None, int | None]]
    """For each table, the fingerprint of its files (None for a query) and the mtime of its history."""
    timestamp: int

    def matches(self, other: StateSnapshot, tables: Collection[str]) -> bool:
        """Return whether the project file, the ledger and the files of `tables` are the same in `other`."""
        same_files = all(self.fingerprints.get(name) == other.fingerprints.get(name) for name in tables)
        return self.state is other.state and same_files

    def is_dataset_current(
        self, dataset: Dataset, current: StateSnapshot, query_ttl: int = 0, label_ttl: int = LABEL_TTL
    ) -> bool:
        """Return whether `dataset`, loaded at this snapshot, is still valid at the snapshot `current`.

        Changes to queries and labels cannot be detected, so each expires after its TTL, in microseconds.
        """
        age = current.timestamp - self.timestamp
        has_queries = any(
            self.fingerprints.get(name, [None])[0] is None for name in dataset.loaded_table_names
        )
        if has_queries and not 0 <= age < query_ttl:
            return False
        if dataset.has_labels and not 0 <= age < label_ttl:
            return False
        return self.matches(current, self.fingerprints)


class ChangeDetector:
    def __init__(self, path: str | Path, home: str | Path | None, clock: Clock) -> None:
        self.path, self.clock = resolve_project_path(path), clock
        # Read before parsing, so that an edit in between is detected.
        self._file_content = self._read_file_content()
        self._file = read_project_file(path)
        self.home = StateDirectory.resolve(self._file.document.path, home)
        self._state: ProjectState | None = None

    def take_snapshot(self) -> StateSnapshot:
        """Return the current snapshot. Raises if the project file has been edited and is invalid."""
        file_content, state = self._read_file_content(), self._state
        is_edited = file_content != self._file_content
        if state is None or is_edited or self.home.open_ledger().revision != state.ledger.revision:
            file = self._file if state is None and not is_edited else read_project_file(self.path)
            state = ProjectState.load(file, self.home)
            self._state, self._file_content = state, file_content
        fingerprints = {
            name: self._fingerprint_table(state, name) for name in state.plan.merged_definition.tables
        }
        return StateSnapshot(state, fingerprints, self.clock())

    def _read_file_content(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except OSError:  # `read_project_file` reports it
            return None

    def _fingerprint_table(self, state: ProjectState, name: str) -> tuple[str | None, int | None]:
        history_path = self.home.get_history_path(name)
        try:
            source_fingerprint = fingerprint_source(
                state.plan.merged_definition.tables[name], state.file.directory
            )
        except FeatureproofError as error:  # it is raised again if the table is read
            source_fingerprint = str(error)
        return source_fingerprint, history_path.stat().st_mtime_ns if history_path.exists() else None
