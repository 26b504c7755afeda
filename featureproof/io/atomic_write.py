"""Atomic file replacement: a reader sees the old content or the new content, never a partial write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def write_atomically(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` on success and deleted on failure.

    Missing parent directories are created. `durable=False` skips `fsync`, for files that can be rebuilt.
    """
    temporary_path = path.with_name(f".{uuid4().hex}.draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary_path
        if durable:
            _sync_to_disk(temporary_path)
        temporary_path.replace(path)
        if durable and os.name == "posix":
            _sync_to_disk(path.parent)
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def _sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
