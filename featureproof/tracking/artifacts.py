"""Uploading and listing files in an MLflow artifact store."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from featureproof.tracking.run_spec import Writer


class ArtifactStoreError(Exception):
    """A failed request to an artifact store. The message is its URI, without any password."""


@dataclass(frozen=True)
class ArtifactDirectory:
    """The directory at `uri`. `MlflowClient` caches a run's location, which is stale after a home moves."""

    uri: str
    tracking_uri: str

    def write_files(self, writers: Mapping[str, Writer]) -> None:
        """Upload what each of `writers` writes, under its key as the relative path."""
        with TemporaryDirectory(prefix="featureproof") as directory:
            for name, write in writers.items():
                Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
                write(Path(directory, name))
            self.upload(Path(directory))

    def upload(self, directory: Path) -> None:
        with self._open_repository() as repository:
            repository.log_artifacts(str(directory))

    def list_file_sizes(self, subdirectory: str | None = None) -> dict[str, int]:
        """Return the size in bytes of each file, recursively, by relative path."""
        with self._open_repository() as repository:
            entries = repository.list_artifacts(subdirectory)
        sizes: dict[str, int] = {}
        for entry in entries:
            sizes |= self.list_file_sizes(entry.path) if entry.is_dir else {entry.path: entry.file_size}
        return sizes

    @contextmanager
    def _open_repository(self) -> Iterator[ArtifactRepository]:
        try:
            yield get_artifact_repository(self.uri, self.tracking_uri)
        except Exception as error:  # S3, GCS and Azure clients share no base class, and may not be installed
            raise ArtifactStoreError(re.sub(r"//[^/]*:[^/]*@", "//", self.uri)) from error
