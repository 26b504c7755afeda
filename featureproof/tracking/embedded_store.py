"""The MLflow store in a state directory. MLflow is imported only when the store is opened."""

import logging
import sqlite3

from featureproof.storage.files import write_state_file
from featureproof.storage.state_directory import StateDirectory
from featureproof.storage.url_safe import make_url_safe
from featureproof.transforms.core.errors import RunFailedError


def get_artifact_root(state_directory: StateDirectory) -> str:
    return (make_url_safe(state_directory.mlflow_directory.resolve()) / "artifacts").as_uri()


def prepare_embedded_store(state_directory: StateDirectory) -> str:
    """Create, migrate or relocate the store as needed, and return its tracking URI."""
    from filelock import FileLock
    from mlflow.exceptions import MlflowException
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy.exc import SQLAlchemyError

    from featureproof.tracking.migration import format_sqlite_uri, has_current_schema, migrate_schema
    from featureproof.tracking.relocation import relocate_artifacts

    path, root = (
        (state_directory.mlflow_directory / "mlflow.db").resolve(),
        get_artifact_root(state_directory),
    )
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
    try:
        if not (path.exists() and has_current_schema(path)):
            with FileLock(path.with_name("lock")):
                if not path.exists():
                    # MLflow creates its tables in many steps, and cannot open a file that has only some.
                    with write_state_file(path) as temporary_path:
                        SqlAlchemyStore(format_sqlite_uri(temporary_path), root).engine.dispose()
                migrate_schema(path)
        store = SqlAlchemyStore(format_sqlite_uri(path), root)
        store.engine.dispose()  # MLflow's pooled connections may be to a file that has been replaced
        relocate_artifacts(store, root)
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise RunFailedError(
            f"MLflow at {state_directory.mlflow_directory} cannot be used ({getattr(error, 'orig', error)})."
        ) from None
    return format_sqlite_uri(path)
