"""The connection to MLflow. Each run is identified by a key tag, which makes writes idempotent."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from featureproof.tracking.artifacts import ArtifactDirectory, ArtifactStoreError
from featureproof.tracking.authentication import PROVIDER_NAME, use_credentials
from featureproof.tracking.embedded_store import get_artifact_root
from featureproof.tracking.run_spec import MlflowRunSpec
from featureproof.tracking.target import TrackingTarget
from featureproof.tracking.views import build_view_tags
from featureproof.transforms.core.digests import slugify
from featureproof.transforms.core.errors import RunFailedError

KEY_TAG = "mlflow.featureproof.key"
"""The UI hides tags that start with `mlflow.`."""
MAX_VALUE_LENGTH = 6000


class MlflowConnection:
    def __init__(self, target: TrackingTarget) -> None:
        self.name = target.name
        self._uri = target.prepare_tracking_uri()
        self.client = client = MlflowClient(self._uri, self._uri)
        tags = {"mlflow.experimentKind": "custom_model_development"} | build_view_tags()
        if experiment := client.get_experiment_by_name(self.name):
            self.experiment_id: str = experiment.experiment_id
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(self.experiment_id)
            for name, value in tags.items() - experiment.tags.items():
                client.set_experiment_tag(self.experiment_id, name, value)
        else:
            location = None if target.server else f"{get_artifact_root(target.home)}/{slugify(self.name)}"
            self.experiment_id = client.create_experiment(self.name, location, tags)

    def find_run(self, key: str) -> Run | None:
        """Return the run with `key`, even if it has been deleted."""
        runs = self.client.search_runs([self.experiment_id], f"tags.`{KEY_TAG}` = '{key}'", ViewType.ALL, 1)
        return runs[0] if runs else None

    def find_tagged_runs(self, tag: str) -> dict[str, Run]:
        """Return the runs that have `tag` and are not deleted, by key."""
        runs: dict[str, Run] = {}
        page_token = None
        while True:
            page = self.client.search_runs([self.experiment_id], f"tags.`{tag}` != ''", page_token=page_token)
            runs |= {run.data.tags[KEY_TAG]: run for run in page if KEY_TAG in run.data.tags}
            if not (page_token := page.token):
                return runs

    def update_tags(self, run: Run, tags: Mapping[str, str]) -> None:
        """Set those of `tags` that differ from the ones that `run` was read with."""
        if changed := _truncate_values(tags).items() - run.data.tags.items():
            self.client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in changed], synchronous=True)

    def write_run(self, run_spec: MlflowRunSpec, parent: Run | None = None) -> Run:
        """Create or update the run of `run_spec`. A deleted run is not modified."""
        tags = _truncate_values(run_spec.tags)
        if not (run := self.find_run(run_spec.key)):
            identity_tags = {
                KEY_TAG: run_spec.key,
                "mlflow.user": "featureproof",
                "mlflow.source.name": "featureproof",
            }
            parent_tags = {"mlflow.parentRunId": parent.info.run_id} if parent else {}
            run = self.client.create_run(
                self.experiment_id, run_spec.start, identity_tags | parent_tags, run_spec.name
            )
        if run.info.lifecycle_stage == "deleted":
            return run
        metrics = [
            Metric(name, value, run_spec.start, step)
            for step, values in run_spec.metrics.items()
            for name, value in values.items()
            if value is not None
        ]
        params = [Param(name, str(value)[:MAX_VALUE_LENGTH]) for name, value in run_spec.params.items()]
        self.client.log_batch(run.info.run_id, metrics, params, [RunTag(*tag) for tag in tags.items()], True)
        if run_spec.files:
            self.upload_artifacts(run, run_spec.files)
        if run_spec.status != "RUNNING":
            self.client.set_terminated(run.info.run_id, run_spec.status, run_spec.end or run_spec.start)
        return run

    def upload_artifacts(self, run: Run, files: Mapping[str, Callable[[Path], object]]) -> None:
        """Upload to `run` what each function of `files` writes, under its key as the relative path."""
        self.get_artifact_directory(run.info.artifact_uri).write_files(files)

    def get_artifact_directory(self, uri: str) -> ArtifactDirectory:
        return ArtifactDirectory(uri, self._uri)


@contextmanager
def open_connection(target: TrackingTarget) -> Iterator[MlflowConnection]:
    """Yield a connection with a short timeout and no retries. Every failure raises `RunFailedError`."""
    server = target.server
    settings = {
        "MLFLOW_HTTP_REQUEST_TIMEOUT": os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT", "15"),
        # A retried request could create a duplicate run. The next publication retries instead.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    }
    user, password = (server.user, server.password) if server else (None, None)
    if user:
        settings["MLFLOW_TRACKING_AUTH"] = os.environ.get("MLFLOW_TRACKING_AUTH") or PROVIDER_NAME
    try:
        with _configure_mlflow(settings), use_credentials(user, password):
            yield MlflowConnection(target)
    except ArtifactStoreError as error:
        raise RunFailedError(
            f"MLflow's artifact store cannot be used at {error} ({_format_root_cause(error)}). "
            "Check this machine's credentials, write permission and client library for that store."
        ) from None
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        location = server.url if server else target.home.mlflow_directory
        raise RunFailedError(f"MLflow at {location} cannot be used ({_format_root_cause(error)}).") from None


@contextmanager
def _configure_mlflow(settings: dict[str, str]) -> Iterator[None]:
    """Silence MLflow's warnings, and set `settings`, which it reads only from the environment."""
    logger, previous_values = logging.getLogger("mlflow"), {name: os.environ.get(name) for name in settings}
    level = logger.level
    logger.setLevel(logging.ERROR)
    os.environ.update(settings)
    try:
        yield
    finally:
        logger.setLevel(level)
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _truncate_values(tags: Mapping[str, str]) -> dict[str, str]:
    return {name: value[:MAX_VALUE_LENGTH] for name, value in tags.items()}


def _format_root_cause(error: BaseException) -> str:
    """Return the innermost error's message, such as "Connection refused". The outer ones are verbose."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return " ".join(str(getattr(error, "strerror", None) or error).split())[:300]
