"""The scratch directory for a run's spill files."""

import shutil
import socket
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError


def create_scratch_directory(parent: Path | None, owner: object) -> Path:
    """Create a private directory that is deleted with `owner`, and delete those that killed runs left."""
    # Another machine's locks may not show on a shared disk, so each machine clears only its own.
    prefix = f"featureproof-{compute_digest(socket.gethostname())[:6]}-"
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        lock = FileLock(directory / "lock", thread_local=False)
        lock.acquire()
    except OSError as error:
        raise FeatureproofError(
            f"compute.scratch: cannot write to {parent or 'a temporary directory'} ({error.strerror}). "
            "Set it to a writable directory."
        ) from None
    weakref.finalize(owner, _delete_directory, directory, lock)
    for other in directory.parent.glob(f"{prefix}*"):
        with suppress(OSError):  # it is in use, or someone else's
            # A directory without partitions may be so new that it is not yet locked.
            if not other.is_symlink() and any(other.glob("*.arrow")):
                with FileLock(other / "lock", timeout=0):
                    shutil.rmtree(other)
    return directory


def _delete_directory(directory: Path, lock: FileLock) -> None:
    lock.release()
    shutil.rmtree(directory, ignore_errors=True)
