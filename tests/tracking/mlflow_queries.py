"""Publishing a shop to MLflow, and querying the result."""

import re

from mlflow import MlflowClient

from featureproof.config.document import read_document
from featureproof.storage.state_directory import StateDirectory
from featureproof.tracking.embedded_store import prepare_embedded_store
from featureproof.tracking.publish import publish_ledger
from featureproof.tracking.target import TrackingTarget
from featureproof.transforms.core.digests import slugify


def get_target(shop):
    return TrackingTarget(read_document(shop.path), StateDirectory.resolve(shop.path))


def publish_shop(shop):
    publish_ledger(get_target(shop))


def create_client(shop, uri=None):
    uri = uri or prepare_embedded_store(get_target(shop).home)
    return MlflowClient(uri, uri)


def list_runs(shop, kind=None, uri=None):
    """Return the runs of the shop's experiment, oldest first."""
    mlflow = create_client(shop, uri)
    experiment = mlflow.get_experiment_by_name(get_target(shop).name).experiment_id
    return mlflow.search_runs([experiment], f"tags.kind = '{kind}'" if kind else "")[::-1]


def get_aliases(shop, uri=None):
    numbers = create_client(shop, uri).get_registered_model(get_target(shop).name).aliases
    return {alias: int(number) for alias, number in numbers.items()}


def get_deployed_versions(shop):
    status = shop.get_status()
    challenger = {"challenger": status["test"]["challenger"]} if status["test"] else {}
    challenger |= {f"challenger_{slugify(test['candidate'])}": test["challenger"] for test in status["tests"]}
    return {"champion": status["champion"]["version"], **challenger}


def read_store_contents(shop, uri=None):
    """Return the runs, versions and aliases, without the ids that differ between publications."""
    mlflow, name = create_client(shop, uri), get_target(shop).name
    run_contents = []
    for run in list_runs(shop, uri=uri):
        history = {
            metric: sorted(
                (point.step, point.value) for point in mlflow.get_metric_history(run.info.run_id, metric)
            )
            for metric in run.data.metrics
        }
        tags = {
            tag: re.sub(r"runs/\w+", "runs/ID", value)
            for tag, value in run.data.tags.items()
            if tag != "mlflow.parentRunId"
        }
        run_contents.append(
            (tags["mlflow.featureproof.key"], run.info.status, tags, run.data.params, history)
        )
    versions = [
        (int(version.version), version.tags) for version in mlflow.search_model_versions(f"name = '{name}'")
    ]
    return (
        sorted(run_contents, key=lambda run: run[0]),
        sorted(versions, key=lambda version: version[0]),
        get_aliases(shop, uri),
    )
