"""A nightly pipeline that lets a feature into your model only after it wins offline and live."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from featureproof.transforms.core.errors import FeatureproofError

if TYPE_CHECKING:
    from featureproof.experiments.abtest import abtest
    from featureproof.project import Project, load
    from featureproof.transforms.engine.kind import Kind
    from featureproof.transforms.engine.scope import Scope

__all__ = ["FeatureproofError", "Kind", "Project", "Scope", "abtest", "load"]

# These libraries report usage unless told not to, and some decide at import.
for _variable, _value in {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}.items():
    os.environ.setdefault(_variable, _value)

# LightGBM's threads spin while they wait. Where cores are shared, long spins starve the working thread.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

# The Hub client passes this value to a socket poll, whose timeout overflows above 2**31 milliseconds.
if (_seconds := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_seconds), 86_400))

# Imported on first use, so that commands which need no pandas start at once.
_EXPORT_MODULES = {
    "Kind": "featureproof.transforms.engine.kind",
    "Project": "featureproof.project",
    "Scope": "featureproof.transforms.engine.scope",
    "abtest": "featureproof.experiments.abtest",
    "load": "featureproof.project",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'featureproof' has no attribute '{name}'")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
