"""Links from assets to MLflow. If MLflow is unavailable, the link is omitted and the asset succeeds."""

from collections.abc import Callable

import dagster as dg

from featureproof.pipeline import step_names
from featureproof.pipeline.context import RunContext, load_state
from featureproof.tracking.publish import get_cached_experiment_id, get_experiment_id
from featureproof.tracking.target import TrackingTarget
from featureproof.transforms.core.errors import FeatureproofError

_VIEWS = {
    step_names.LIVE_ANALYSIS: "live_tests",
    step_names.ABLATIONS: "ablations",
    step_names.COMMIT: "nights",
}


def get_definition_links(target: TrackingTarget) -> dict[str, dict[str, dg.MetadataValue]]:
    """Return the definition metadata of each step that links to MLflow. MLflow is not contacted.

    Unlike a materialization's link, which is stored, this one follows a later `--mlflow-port`.
    """
    try:
        experiment_id = get_cached_experiment_id(target)
        urls = {step: target.get_runs_url(experiment_id, view) for step, view in _VIEWS.items()}
        urls[step_names.MODEL] = target.get_model_url()
    except FeatureproofError:
        return {}
    return {step: {"open_in_mlflow": dg.MetadataValue.url(url)} for step, url in urls.items()}


def get_tracking_target(context: RunContext) -> TrackingTarget:
    return TrackingTarget(load_state(context).file.document, context.state_directory)


def get_runs_link(
    context: RunContext, *, view: str = "nights", run_date: str | None = None
) -> dict[str, dg.MetadataValue]:
    """Return the metadata entry that links to the MLflow runs of a `view` or of a `run_date`."""
    return _build_link(context, lambda target: target.get_runs_url(get_experiment_id(target), view, run_date))


def get_model_link(context: RunContext) -> dict[str, dg.MetadataValue]:
    return _build_link(context, TrackingTarget.get_model_url)


def _build_link(context: RunContext, get_url: Callable[[TrackingTarget], str]) -> dict[str, dg.MetadataValue]:
    target = get_tracking_target(context)
    try:
        return {"mlflow": dg.MetadataValue.url(get_url(target))} if target.has_known_url else {}
    except FeatureproofError:
        return {}
