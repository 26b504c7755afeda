"""The MLflow model registry: one version per `ModelVersion`, and aliases for the deployed ones."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import LoggedModel, Run
from mlflow.exceptions import MlflowException

from featureproof.storage.records import ModelVersion
from featureproof.storage.state_directory import StateDirectory
from featureproof.tracking.connection import MlflowConnection
from featureproof.tracking.run_spec import escape_markdown
from featureproof.training.model import Model

VERSION_TAG, FILE_TAG = "featureproof.version", "featureproof.file"
MANIFEST_TAG = "mlflow.featureproof.manifest"
"""The model version's tag that holds the size of each uploaded file, as JSON."""


class ModelRegistry:
    def __init__(self, connection: MlflowConnection, state_directory: StateDirectory) -> None:
        self._connection, self._state_directory = connection, state_directory
        self._client, self._name = connection.client, connection.name
        try:
            registered_model = self._client.get_registered_model(self._name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            description = "Kept by featureproof, which moves the aliases champion and challenger."
            registered_model = self._client.create_registered_model(self._name, description=description)
        self._aliases = {alias: str(number) for alias, number in registered_model.aliases.items()}

    def find_version(self, version: ModelVersion) -> str | None:
        """Return MLflow's version number for `version`, or None if it is not registered."""
        condition = f"tags.`{VERSION_TAG}` = '{version.version}' and tags.`{FILE_TAG}` = '{version.file}'"
        matches = self._client.search_model_versions(f"name = '{self._name}' and {condition}", 1)
        return str(matches[0].version) if matches else None

    def register_version(self, version: ModelVersion, model: Model | None, run: Run) -> str:
        """Register `version`, and return MLflow's number for it.

        `model` is None if its file was pruned. It is still registered, so that the numbers stay equal.
        """
        features = ", ".join(version.features) or "no features"
        description = f"Trained on the night of {version.run_date}, with {features}."
        tags = {VERSION_TAG: str(version.version), FILE_TAG: version.file}
        logged_model = self._get_or_create_logged_model(version, run, tags)
        if model:
            tags[MANIFEST_TAG] = self._upload_model(version, model, logged_model.artifact_location)
        else:
            description += " It cannot be loaded: its file was pruned before MLflow received it."
        self._client.finalize_logged_model(logged_model.model_id, "READY" if model else "FAILED")
        registered = self._client.create_model_version(
            self._name,
            logged_model.artifact_location,
            run.info.run_id,
            tags,
            description=escape_markdown(description)[:4000],
            model_id=logged_model.model_id,
        )
        return str(registered.version)

    def has_intact_files(self, number: str) -> bool:
        """Return whether version `number` has a manifest (those of 0.2.0 have none) and every file in it."""
        registered = self._client.get_model_version(self._name, number)
        if MANIFEST_TAG not in registered.tags:
            return False
        sizes = self._connection.get_artifact_directory(registered.source).list_file_sizes()
        return json.loads(registered.tags[MANIFEST_TAG]).items() <= sizes.items()

    def restore_files(self, number: str, version: ModelVersion, model: Model) -> None:
        """Upload `model` again to the source of MLflow's version `number`."""
        manifest = self._upload_model(
            version, model, self._client.get_model_version(self._name, number).source
        )
        self._client.set_model_version_tag(self._name, number, MANIFEST_TAG, manifest)

    def _get_or_create_logged_model(
        self, version: ModelVersion, run: Run, tags: dict[str, str]
    ) -> LoggedModel:
        """`mlflow gc` spares a logged model that is registered, whereas it deletes a deleted run's files."""
        experiment_id, name = self._connection.experiment_id, f"version_{version.version}"
        condition = f"name = '{name}' AND tags.`{FILE_TAG}` = '{version.file}'"
        if matches := self._client.search_logged_models([experiment_id], condition, max_results=1):
            return matches[0]
        return self._client.create_logged_model(experiment_id, name, run.info.run_id, tags)

    def _upload_model(self, version: ModelVersion, model: Model, uri: str) -> str:
        """Upload the pyfunc of `model` to `uri`, and return its manifest."""
        from featureproof.tracking.pyfunc import save_pyfunc

        with TemporaryDirectory(prefix="featureproof") as parent:
            directory = Path(parent, "model")
            save_pyfunc(model, self._state_directory.models_directory / version.file, directory)
            self._connection.get_artifact_directory(uri).upload(directory)
            paths = sorted(path for path in directory.rglob("*") if path.is_file())
            return json.dumps({path.relative_to(directory).as_posix(): path.stat().st_size for path in paths})

    def set_alias(self, alias: str, number: str | None) -> None:
        if number == self._aliases.get(alias):
            return
        if number:
            self._client.set_registered_model_alias(self._name, alias, number)
        else:
            self._client.delete_registered_model_alias(self._name, alias)
