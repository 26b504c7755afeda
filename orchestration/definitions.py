"""The code location that `workspace.yaml` and `featureproof ui` load."""

import os
from pathlib import Path

import dagster as dg

from featureproof import examples
from featureproof.config.document import PROJECT_FILE
from featureproof.orchestration.jobs import build_definitions
from featureproof.storage.state_directory import StateDirectory

PROJECT_VARIABLE = "FEATUREPROOF_PROJECT"


@dg.definitions
def definitions() -> dg.Definitions:
    """Load the first that exists of `FEATUREPROOF_PROJECT`, `./`, `./demo` and the retail example."""
    local_path = Path(PROJECT_FILE).absolute()
    existing_paths = (
        path for path in (local_path, local_path.parent / "demo" / PROJECT_FILE) if path.exists()
    )
    if path := os.environ.get(PROJECT_VARIABLE) or next(existing_paths, None):
        project = build_definitions(path)
    else:
        example_path = Path(examples.__file__).parent / "retail"
        project = build_definitions(example_path, home=StateDirectory.resolve(local_path).path)
    # This location holds nothing else, so the Materialize button can use one process too.
    return dg.Definitions.merge(project, dg.Definitions(executor=dg.in_process_executor))
