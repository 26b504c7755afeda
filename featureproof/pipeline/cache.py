"""The per-process cache of what a run's steps have loaded. It saves I/O, and never changes a result."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from featureproof.datasets.loader import TableCache
from featureproof.execution.resolution import ResolvedTable
from featureproof.storage.artifacts import Artifact
from featureproof.transforms.core.caching import get_or_compute


@dataclass(frozen=True)
class SnapshotCache:
    """The source tables read at one `observed_at`. All runs of one replay share an instance."""

    tables: TableCache = field(default_factory=dict)
    artifacts: dict[str, tuple[ResolvedTable, Artifact]] = field(default_factory=dict)
    """By table name, the table that was last written and its versions file."""


@dataclass
class RunCache:
    """Values derived from one run's context and stored outputs."""

    snapshots: SnapshotCache = field(default_factory=SnapshotCache)
    _values: dict[Hashable, Any] = field(default_factory=dict)
    _fingerprints: dict[str, str] = field(default_factory=dict)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        return get_or_compute(self._values, key, compute)

    def set_value(self, key: Hashable, value: object) -> None:
        self._values[key] = value

    def track_fingerprints(self, fingerprints: Mapping[str, str]) -> None:
        """Record output fingerprints by step name, and evict every value if one of them has changed."""
        if any(self._fingerprints.get(step, current) != current for step, current in fingerprints.items()):
            self.snapshots = SnapshotCache()
            self._values.clear()
            self._fingerprints.clear()
        self._fingerprints.update(fingerprints)


_caches: dict[str, RunCache] = {}


def get_cache(run_id: str) -> RunCache:
    """Return this process's cache for `run_id`, which starts empty."""
    if run_id not in _caches:
        _caches[run_id] = RunCache()
    return _caches[run_id]


def release_cache(run_id: str) -> None:
    _caches.pop(run_id, None)
