"""The Dagster assets of a project: one per step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import dagster as dg

from featureproof.assets.checks import build_check_specs
from featureproof.assets.data import build_data_assets
from featureproof.assets.execution import StepExecutor
from featureproof.assets.factory import StepAsset
from featureproof.assets.features import build_feature_assets
from featureproof.assets.gate import build_gate_assets
from featureproof.assets.links import get_definition_links
from featureproof.assets.metadata import map_lineage_keys
from featureproof.assets.namespace import Namespace
from featureproof.assets.report import build_report_asset
from featureproof.pipeline.graph import build_steps
from featureproof.pipeline.step_names import REPORT
from featureproof.registry.project_state import ProjectState
from featureproof.tracking.target import TrackingTarget
from featureproof.transforms.core.digests import compute_digest


def build_project_assets(
    state: ProjectState, namespace: Namespace, upstream_assets: Mapping[str, Sequence[dg.AssetKey]]
) -> list[dg.AssetsDefinition]:
    """Return the assets of `state`. `upstream_assets` has the host's assets by downstream step name."""
    plan, steps = state.plan, build_steps(state)
    assets = [
        *build_data_assets(plan, steps),
        *build_feature_assets(plan, steps),
        *build_gate_assets(plan, steps),
        build_report_asset(steps[REPORT]),
    ]
    links = get_definition_links(TrackingTarget(state.file.document, state.home))
    assets = [
        replace(asset, metadata={**asset.metadata, **links.get(asset.step.name, {})}) for asset in assets
    ]
    executor = StepExecutor(namespace, list(steps))
    # Any edit of the project file makes every stored output stale.
    code_version = compute_digest(state.file.document.data)
    return [
        _define_asset(asset, executor, code_version, upstream_assets.get(asset.step.name, ()))
        for asset in assets
    ]


def _define_asset(
    asset: StepAsset, executor: StepExecutor, code_version: str, host_keys: Sequence[dg.AssetKey]
) -> dg.AssetsDefinition:
    namespace, step = executor.namespace, asset.step
    key = namespace.get_ascii_key(step.name)

    @dg.asset(
        key=key,
        deps=list(dict.fromkeys([*map(namespace.get_ascii_key, step.upstream), *host_keys])),
        group_name=namespace.prefix_name(asset.group),
        description=asset.description,
        metadata=map_lineage_keys(asset.metadata, namespace.prefix_key),
        kinds=asset.kinds,
        code_version=code_version,
        required_resource_keys={namespace.resource_key},
        check_specs=build_check_specs(asset.checks, key),
        hooks={executor.failure_hook},
    )
    def materialize_step(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        yield from executor.materialize_asset(context, asset)

    # Op, input and output names must be ASCII, and Dagster derives them from the keys that it is given.
    replacements = {
        ascii_key: namespace.get_asset_key(name)
        for name in (step.name, *step.upstream)
        if (ascii_key := namespace.get_ascii_key(name)) != namespace.get_asset_key(name)
    }
    return (
        materialize_step.with_attributes(asset_key_replacements=replacements)
        if replacements
        else materialize_step
    )
