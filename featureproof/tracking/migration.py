"""Schema migration of the embedded MLflow store after an MLflow upgrade."""

import sqlite3
from contextlib import closing
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.db
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, NullPool, create_engine

from featureproof.transforms.core.errors import RunFailedError


def format_sqlite_uri(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def has_current_schema(path: Path) -> bool:
    return _read_revision(path) == _list_revisions()[0]


def migrate_schema(path: Path) -> None:
    """Run `mlflow db upgrade` on the database at `path`, unless its schema is current.

    MLflow's migrations are not transactional, so they run on a copy that is written back in one transaction.
    """
    revision, known_revisions = _read_revision(path), _list_revisions()
    if revision == known_revisions[0]:
        return
    if revision and revision not in known_revisions:
        raise RunFailedError(
            f"{path} has schema revision {revision}, which is newer than MLflow {mlflow.__version__}. "
            "Upgrade MLflow; nothing was changed."
        )
    with TemporaryDirectory(prefix=".migration", dir=path.parent) as directory:
        copy_path = Path(directory, path.name)
        _copy_database(path, copy_path)
        try:
            mlflow.db.commands.main(["upgrade", format_sqlite_uri(copy_path)], standalone_mode=False)
        except Exception as error:
            raise RunFailedError(
                f"MLflow {mlflow.__version__} cannot migrate {path} from schema revision {revision} "
                f"({getattr(error, 'orig', error)}); nothing was changed. Install the previous MLflow, or "
                f"move {path.parent} away to have it rebuilt from the ledger."
            ) from None
        _copy_database(copy_path, path)


def _read_revision(path: Path) -> str | None:
    with create_engine(format_sqlite_uri(path), poolclass=NullPool).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@cache
def _list_revisions() -> list[str]:
    """Return the installed MLflow's schema revisions, newest first."""
    scripts = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    return [script.revision for script in scripts.walk_revisions()]


def _copy_database(source_path: Path, target_path: Path) -> None:
    with closing(sqlite3.connect(source_path)) as source, closing(sqlite3.connect(target_path)) as target:
        source.backup(target)
