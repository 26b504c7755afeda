"""Stored step outputs: one JSON file per step, with the fingerprints of the inputs that produced it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from featureproof.expectations.report import RuleResult, ValidationReport
from featureproof.pipeline.context import RunContext
from featureproof.storage.files import write_state_file
from featureproof.storage.serialization import from_stored_dict, to_stored_dict
from featureproof.transforms.core.digests import compute_digest, slugify
from featureproof.transforms.core.errors import RunFailedError


class UpstreamOutputError(RunFailedError):
    """A step cannot start, because the stored output of `step_name` is missing or stale."""

    def __init__(self, step_name: str, problem: str) -> None:
        super().__init__(step_name, problem)
        self.step_name, self.problem = step_name, problem

    def __str__(self) -> str:
        return self.format_message(self.step_name)

    def format_message(self, asset_name: str) -> str:
        return (
            f'The output of "{asset_name}" is {self.problem}. '
            "Materialize the selection together with its upstream assets, or run the whole job."
        )


class StepOutput:
    """Base class of the dataclasses that steps return."""

    @property
    def failure(self) -> str | None:
        """The message of a failed blocking check. No downstream step accepts such an output."""
        return None


@dataclass(frozen=True)
class CheckedOutput(StepOutput):
    """The output of a step that runs a suite of expectations."""

    results: list[RuleResult]

    @property
    def report(self) -> ValidationReport:
        return ValidationReport(tuple(self.results))

    @property
    def failure(self) -> str | None:
        return None if self.report.passed else self.report.message


@dataclass(frozen=True)
class _Manifest:
    """The content of an output file."""

    context_fingerprint: str
    upstream_fingerprints: dict[str, str]
    fingerprint: str
    """A digest of the other fingerprints and `output`."""
    failure: str | None
    output: dict[str, Any]


def get_output_path(context: RunContext, step_name: str) -> Path:
    return context.state_directory.artifacts_directory / "steps" / f"{slugify(step_name)}.json"


def write_output(
    context: RunContext, step_name: str, output: StepOutput, upstream_fingerprints: Mapping[str, str]
) -> str:
    """Store `output` atomically, and return its fingerprint."""
    data = json.loads(to_json(to_stored_dict(output), fallback=lambda value: value.tolist()))
    upstream = dict(upstream_fingerprints)
    fingerprint = compute_digest(context.fingerprint, upstream, data)
    manifest = _Manifest(context.fingerprint, upstream, fingerprint, output.failure, data)
    with write_state_file(get_output_path(context, step_name), durable=False) as temporary_path:
        temporary_path.write_bytes(to_json(manifest))
    return fingerprint


def read_output[O: StepOutput](context: RunContext, step_name: str, output_type: type[O]) -> O:
    """Return the output of `step_name`. Raises if it is missing, stale, or failed a blocking check."""
    manifest = _read_manifest(context, step_name)
    if manifest.failure:
        raise RunFailedError(manifest.failure)
    return from_stored_dict(output_type, manifest.output)


def find_output[O: StepOutput](context: RunContext, step_name: str, output_type: type[O]) -> O | None:
    """Return the output of `step_name`, or None if this run has not stored one."""
    try:
        return read_output(context, step_name, output_type)
    except UpstreamOutputError:
        return None


def read_fingerprint(context: RunContext, step_name: str) -> str:
    """Return the fingerprint of the stored output of `step_name`, even if it failed a check."""
    return _read_manifest(context, step_name).fingerprint


def verify_outputs(context: RunContext, step_names: Iterable[str]) -> dict[str, str]:
    """Return the output fingerprints of `step_names` and of all steps upstream of them, by step name.

    Raises unless each output belongs to this run, passed its blocking checks, and was computed from the
    upstream outputs that are stored now.
    """
    fingerprints: dict[str, str] = {}

    def verify_output(step_name: str) -> str:
        if step_name not in fingerprints:
            manifest = _read_manifest(context, step_name)
            for upstream_name, expected in manifest.upstream_fingerprints.items():
                if verify_output(upstream_name) != expected:
                    raise UpstreamOutputError(step_name, f'stale: "{upstream_name}" has changed since')
            if manifest.failure:
                raise RunFailedError(manifest.failure)
            fingerprints[step_name] = manifest.fingerprint
        return fingerprints[step_name]

    for step_name in step_names:
        verify_output(step_name)
    return fingerprints


def _read_manifest(context: RunContext, step_name: str) -> _Manifest:
    try:
        manifest = _Manifest(**json.loads(get_output_path(context, step_name).read_bytes()))
    except OSError, ValueError, TypeError:  # the write is not durable, so a power failure can truncate it
        raise UpstreamOutputError(step_name, "missing") from None
    if manifest.context_fingerprint != context.fingerprint:
        raise UpstreamOutputError(step_name, "stale: it belongs to another run")
    return manifest
