"""The declaration of a step's asset, which is independent of the deployment that loads it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from featureproof.assets.checks import Check, OutputSummary
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.graph import Step


@dataclass(frozen=True)
class StepAsset:
    step: Step
    summarize_output: Callable[[RunContext, Any], OutputSummary]
    group: str
    description: str
    kinds: set[str]
    checks: Sequence[Check]
    metadata: Mapping[str, Any]
    """Definition metadata, which Dagster shows before the first run."""


def build_step_asset(
    step: Step,
    summarize_output: Callable[[RunContext, Any], OutputSummary],
    *,
    group: str,
    description: str,
    options: Mapping[str, Any] | None = None,
    kinds: Iterable[str] = ("parquet",),
    checks: Sequence[Check] = (),
    metadata: Mapping[str, Any] | None = None,
) -> StepAsset:
    """Return the asset that executes `step`. `options` is its entry in the project file, shown as JSON."""
    options_text = f"\n\n```json\n{json.dumps(options, ensure_ascii=False)}\n```" if options else ""
    return StepAsset(
        step, summarize_output, group, description + options_text, set(kinds), checks, metadata or {}
    )
