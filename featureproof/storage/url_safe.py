"""Paths for libraries that put a path in a URL without escaping it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import RunFailedError

_URL_SYNTAX = re.compile(r"%[0-9A-Fa-f]{2}|\?")


def make_url_safe(directory: Path) -> Path:
    """Return `directory` or, if its path contains `?` or an escape such as `%20`, a symlink to it.

    Dagster's SQLite storage and MLflow's `load_model` both decode such a path. The symlink is in the user's
    cache directory, so that it outlives this process.
    """
    if not (match := _URL_SYNTAX.search(str(directory))):
        return directory
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    link = cache_directory / "featureproof" / "links" / compute_digest(str(directory))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(directory, target_is_directory=True)
    except OSError as error:
        raise RunFailedError(
            f'The path {directory} contains "{match[0]}", which Dagster and MLflow read as URL syntax, and '
            f"the symlink {link} cannot be created ({error.strerror}). Set XDG_CACHE_HOME to a writable "
            "directory, or choose another --home."
        ) from None
    return link
