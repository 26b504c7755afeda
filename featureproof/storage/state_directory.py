"""The state directory (`--home`). No file in it contains its path, so it can be moved."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from featureproof.storage.ledger import Ledger
from featureproof.transforms.core.digests import slugify
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError

Mode = Literal["live", "replay"]


class StateLockedError(RunFailedError):
    """Another process holds the writer lock of a state directory."""


@dataclass(frozen=True)
class StateDirectory:
    path: Path

    @classmethod
    def resolve(cls, project_file: Path, requested_path: str | Path | None = None) -> StateDirectory:
        """Use `requested_path`, else `FEATUREPROOF_HOME`, else `.featureproof` beside `project_file`."""
        path = requested_path or os.environ.get("FEATUREPROOF_HOME") or project_file.parent / ".featureproof"
        return cls(Path(path).absolute())

    def open_ledger(self, revision: int | None = None) -> Ledger:
        """Return the ledger as of `revision`, by default the latest."""
        return Ledger(self.path / "ledger.db", revision)

    @property
    def mode(self) -> Mode | None:
        """Whether the runs are live or replayed. None before the first run."""
        return self.open_ledger().get_setting("mode")

    @property
    def prediction_log_path(self) -> Path:
        return self.path / "served.db"

    @property
    def models_directory(self) -> Path:
        return self.path / "models"

    @property
    def artifacts_directory(self) -> Path:
        return self.path / "artifacts"

    @property
    def dagster_directory(self) -> Path:
        return self.path / "dagster"

    @property
    def mlflow_directory(self) -> Path:
        return self.path / "mlflow"

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    def get_history_path(self, table: str) -> Path:
        return self.path / "history" / f"{slugify(table)}.parquet"

    def get_scores_path(self, run_date: str) -> Path:
        return self.path / "scores" / f"{run_date}.parquet"

    def get_baseline_path(self, fingerprint: str) -> Path:
        """Return the file of per-unit held-out losses for a champion's `fingerprint` or a test's salt."""
        return self.path / "baselines" / f"{fingerprint}.parquet"

    def require_mode(self, mode: Mode) -> None:
        """Raise if the directory is in another mode than `mode`."""
        if self.mode not in (None, mode):
            raise FeatureproofError(
                f"{self.path} is a {self.mode} home, and a replay's wins must never promote a live model. "
                f"Keep the two apart: add `--home {self.path.name}-{mode}`, or set FEATUREPROOF_HOME."
            )

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the exclusive writer lock until the block exits or the process ends. Readers need no lock."""
        from filelock import FileLock, Timeout

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not (gitignore := self.path / ".gitignore").exists():
                gitignore.write_text("*\n")
            lock = FileLock(self.path / "lock", is_singleton=True).acquire(timeout=0)
        except Timeout:
            raise StateLockedError(
                f"Another run is using {self.path}. Wait for it to end, and try again."
            ) from None
        except OSError as error:
            raise RunFailedError(
                f"Cannot write to {self.path} ({error.strerror}). Choose another --home."
            ) from None
        with lock:
            yield
