"""Updating the absolute artifact locations in the embedded MLflow store after its directory has moved.

MLflow's client cannot change a location. A plugin that resolved them on reading would leave them stale
for every other client, and `mlflow gc` on a copied home would then delete the original's files. They are
therefore updated through MLflow's ORM models, and only after a move.
"""

from mlflow.entities import ViewType
from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlLoggedModel, SqlRun
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import func, update

from featureproof.tracking.views import build_view_tags

_LOCATION_COLUMNS = [
    SqlExperiment.artifact_location,
    SqlRun.artifact_uri,
    SqlLoggedModel.artifact_location,
    SqlModelVersion.source,
    SqlModelVersion.storage_location,
]


def relocate_artifacts(store: SqlAlchemyStore, artifact_root: str) -> None:
    """Move every location under one of the home's previous artifact roots to `artifact_root`."""
    for previous_root in _find_artifact_roots(store) - {artifact_root}:
        prefix = f"{previous_root}/"
        with store.engine.begin() as connection:
            for column in _LOCATION_COLUMNS:
                location = f"{artifact_root}/" + func.substr(column, len(prefix) + 1, type_=column.type)
                is_stale = func.substr(column, 1, len(prefix)) == prefix
                connection.execute(update(column.class_).where(is_stale).values({column: location}))


def _find_artifact_roots(store: SqlAlchemyStore) -> set[str]:
    """Return the parent locations of featureproof's experiments and of the Default one, if it exists."""
    return {
        experiment.artifact_location.rpartition("/")[0]
        for experiment in store.search_experiments(ViewType.ALL, max_results=50_000)
        if experiment.tags.keys() & build_view_tags().keys()
        or experiment.artifact_location.endswith("/artifacts/0")
    }
