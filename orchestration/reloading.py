"""Reloading a code location when its project's graph changes, such as after a promotion."""

import json
from urllib.request import Request, urlopen

import dagster as dg

from featureproof.assets.namespace import Namespace
from featureproof.pipeline.graph import build_steps
from featureproof.registry.project_state import ProjectState
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError

RELOAD_TIMEOUT_SECONDS = 50
_CODE_LOCATION_TAG = "dagster/code_location"
_RELOAD_MUTATION = (
    "mutation($name: String!) { reloadRepositoryLocation(repositoryLocationName: $name) { __typename } }"
)


def build_reload_request(location_name: str) -> str:
    """Return the GraphQL request body that reloads the code location `location_name`."""
    return json.dumps({"query": _RELOAD_MUTATION, "variables": {"name": location_name}})


def build_reload_sensor(state: ProjectState, namespace: Namespace, webserver_url: str) -> dg.SensorDefinition:
    """Return a sensor that asks the webserver for a reload when the graph differs from that of `state`."""
    loaded_digest = _digest_graph(state)

    @dg.sensor(
        name=namespace.prefix_name("reload_graph"),
        description="Reloads this code location after a promotion, a rollback or an edit of the project.",
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def reload_graph(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        try:
            digest = _digest_graph(ProjectState.read(state.file.document.path, state.home.path))
        except FeatureproofError as error:  # a reload would fail, and drop the host's definitions too
            return dg.SkipReason(str(error))
        if digest == loaded_digest:
            return dg.SkipReason("The graph is current.")
        records = context.instance.get_run_records(dg.RunsFilter(job_name=namespace.job_name), limit=1)
        if not records or not (location_name := records[0].dagster_run.tags.get(_CODE_LOCATION_TAG)):
            return dg.SkipReason(f"The code location is unknown until {namespace.job_name} is launched.")
        body, headers = build_reload_request(location_name).encode(), {"Content-Type": "application/json"}
        request = Request(f"{webserver_url.rstrip('/')}/graphql", body, headers)
        with urlopen(request, timeout=RELOAD_TIMEOUT_SECONDS) as response:
            return dg.SkipReason(f"Requested a reload of {location_name}: {response.read(500).decode()}")

    return reload_graph


def _digest_graph(state: ProjectState) -> str:
    edges = {name: step.upstream for name, step in build_steps(state).items()}
    return compute_digest(state.file.document.data, edges, list(state.plan.baseline_definition.modelled))
