"""Recording a code location on the runs that the command line executes, so that the UI can re-execute them.

Dagster's webserver needs a run's origin for that, and no documented API sets one on an in-process run.
"""

import json
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef  # marked as public, but exported nowhere else

LOCATION_NAME = "featureproof"
"""The code location in `workspace.yaml` and in `featureproof ui`."""


class OriginRecordingInstance(dg.DagsterInstance):
    config_defaults = staticmethod(InstanceRef.config_defaults)

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        """Return the extra keys of `dagster.yaml`. Dagster requires this of a custom instance class."""
        return {}

    def create_run_for_job(self, job_def: dg.JobDefinition, *arguments: Any, **options: Any) -> dg.DagsterRun:
        options["remote_job_origin"] = _build_origin(job_def.name)
        return super().create_run_for_job(job_def, *arguments, **options)


def _build_origin(job_name: str) -> Any:
    """Build the origin from its stored form, which Dagster keeps readable across releases."""
    location = {"__class__": "RegisteredRepositoryLocationOrigin", "location_name": LOCATION_NAME}
    repository = {
        "__class__": "ExternalRepositoryOrigin",
        "repository_location_origin": location,
        "repository_name": "__repository__",
    }
    origin = {
        "__class__": "ExternalPipelineOrigin",
        "external_repository_origin": repository,
        "pipeline_name": job_name,
    }
    return dg.deserialize_value(json.dumps(origin))
