"""The command line, and the Dagster definitions, job and schedule."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featureproof.orchestration.component import FeatureproofComponent
    from featureproof.orchestration.jobs import build_definitions

__all__ = ["FeatureproofComponent", "build_definitions"]

# Imported on first use, so that the command line starts without Dagster.
_EXPORT_MODULES = {"FeatureproofComponent": "component", "build_definitions": "jobs"}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
