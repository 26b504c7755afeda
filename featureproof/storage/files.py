"""Crash-safe access to the files and SQLite databases of the state directory."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from featureproof.io.atomic_write import write_atomically
from featureproof.transforms.core.errors import RunFailedError

type Migration = Callable[[sqlite3.Connection], None]

FORMAT_VERSION = 2
"""The version of the storage format. Files in every earlier format remain readable."""


def require_known_format(stored_format: int, path: object) -> None:
    """Raise if `path` was written in a format newer than `FORMAT`."""
    if stored_format > FORMAT_VERSION:
        raise RunFailedError(
            f"{path} is in format {stored_format}, and this featureproof reads up to "
            f"format {FORMAT_VERSION}. "
            "Upgrade featureproof; nothing was changed."
        )


@contextmanager
def write_state_file(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Like `write_atomically`, but raise `RunFailedError` in place of `OSError`."""
    try:
        with write_atomically(path, durable=durable) as temporary_path:
            yield temporary_path
    except OSError as error:
        raise _build_storage_error(path, error.strerror or error) from None


def delete_all_except(directory: Path, names: set[str]) -> None:
    """Delete each file and subdirectory of `directory` whose name is not in `names`."""
    for path in directory.glob("*"):
        if path.name not in names:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


@contextmanager
def open_transaction(
    path: Path, schema: str, migrations: Sequence[Migration] = ()
) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the SQLite file `path`, and commit on exit.

    A new file gets `schema`. A file in an older format first gets `migrations`, in a separate transaction.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            stored_format = get_database_format(connection)
            require_known_format(stored_format, path)
            if not stored_format:
                connection.executescript(
                    f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
                )
            elif migrations and stored_format < FORMAT_VERSION:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    apply_migrations(connection, migrations)
            with connection:
                yield connection
    except (sqlite3.DatabaseError, OSError) as error:
        raise _build_storage_error(path, error) from None


def apply_migrations(connection: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Upgrade the database to `FORMAT` in the caller's write transaction.

    `migrations[i]` upgrades format `i + 1`, and must not commit.
    """
    if (stored_format := get_database_format(connection)) < FORMAT_VERSION:
        for migrate in migrations[stored_format - 1 :]:
            migrate(connection)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def get_database_format(connection: sqlite3.Connection) -> int:
    """Return the database's format number, which is 0 for a new file."""
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _build_storage_error(path: Path, cause: object) -> RunFailedError:
    return RunFailedError(
        f"{path} cannot be used ({cause}). Free some disk space, check its permissions or restore it from a "
        "copy, and run the same command again."
    )
