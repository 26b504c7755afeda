"""A project's Dagster definitions: its assets, the nightly job and the schedule."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import dagster as dg

from featureproof.assets.graph import build_project_assets
from featureproof.assets.namespace import Namespace
from featureproof.assets.resource import build_session_resource
from featureproof.orchestration.reloading import build_reload_sensor
from featureproof.pipeline.alerts import alert_on_error
from featureproof.pipeline.step_names import get_table_step
from featureproof.registry.project_state import ProjectState
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction

type UpstreamAsset = str | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition
type TableAssets = Mapping[str, UpstreamAsset | Sequence[UpstreamAsset]]

_project_paths: dict[Path, Path] = {}
"""By state directory, the project file of each prefixed project that this process has loaded."""


def build_definitions(
    path: str | Path,
    *,
    key_prefix: str | None = None,
    table_assets: TableAssets | None = None,
    home: str | Path | None = None,
    executor: dg.ExecutorDefinition | None = None,
    webserver_url: str | None = None,
) -> dg.Definitions:
    """Return the assets, job and schedule of the project file at `path`, for `Definitions.merge`.

    `key_prefix` prefixes every asset key and name. `table_assets` maps a table's name to the asset, or list
    of assets, that writes its source; a string is a key like "dbt/orders". `home` is the state directory.
    `executor` applies only to this project's job, which otherwise runs in one process. With `webserver_url`,
    a sensor reloads the code location when the graph changes.
    """
    namespace = Namespace(key_prefix)
    with alert_on_error(path, home):
        state = ProjectState.read(path, home)
    if key_prefix:
        _require_separate_home(state)
    resource = build_session_resource(state.file.document.path, state.home)
    upstream_assets = _resolve_table_assets(state, table_assets or {})
    return dg.Definitions.merge(
        assemble_definitions(state, namespace, resource, upstream_assets, executor),
        dg.Definitions(
            sensors=[build_reload_sensor(state, namespace, webserver_url)] if webserver_url else []
        ),
    )


def assemble_definitions(
    state: ProjectState,
    namespace: Namespace,
    session_resource: dg.ResourceDefinition,
    upstream_assets: Mapping[str, Sequence[dg.AssetKey]] | None = None,
    executor: dg.ExecutorDefinition | None = None,
) -> dg.Definitions:
    """Return the definitions of `state`. `upstream_assets` has the host's assets by downstream step name."""
    config, state_directory = state.file.config, state.home
    assets = build_project_assets(state, namespace, upstream_assets or {})
    job = dg.define_asset_job(
        namespace.job_name,
        dg.AssetSelection.assets(*assets),
        description="Validates the tables, scores, analyzes the live tests, ablates, trains and promotes.",
        # A process per step would cost seconds each, and the kernels use every core already.
        executor_def=executor or dg.in_process_executor,
    )

    @dg.schedule(
        name=namespace.prefix_name("every_night"),
        job=job,
        cron_schedule=config.schedule,
        execution_timezone=config.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def request_run() -> dg.RunRequest | dg.SkipReason:
        if state_directory.mode == "replay":
            return dg.SkipReason("This home is a replay. Continue it with `featureproof replay`.")
        return dg.RunRequest()

    resources = {namespace.resource_key: session_resource}
    return dg.Definitions(assets=assets, jobs=[job], schedules=[request_run], resources=resources)


def _require_separate_home(state: ProjectState) -> None:
    path = state.file.document.path.resolve()
    if (other_path := _project_paths.setdefault(state.home.path.resolve(), path)) != path:
        raise FeatureproofError(
            f"{path} and {other_path} both use the home {state.home.path}. Pass each project its own `home`."
        )


def _resolve_table_assets(state: ProjectState, table_assets: TableAssets) -> dict[str, list[dg.AssetKey]]:
    tables, keys = state.plan.merged_definition.tables, {}
    for name, value in table_assets.items():
        if name not in tables:
            raise FeatureproofError(
                f'table_assets: {state.file.document.path.name} has no table "{name}". '
                f"{suggest_correction(name, tables)}"
            )
        assets = value if isinstance(value, list) else [value]
        keys[get_table_step(name)] = [key for asset in assets for key in _list_asset_keys(asset)]
    return keys


def _list_asset_keys(asset: object) -> list[dg.AssetKey]:
    match asset:
        case str():
            return [dg.AssetKey(asset.split("/"))]
        case dg.AssetKey():
            return [asset]
        case dg.AssetSpec():
            return [asset.key]
        case dg.AssetsDefinition():
            return list(asset.keys)
    raise FeatureproofError(f'table_assets: {asset!r} is not an asset. Use a key like "dbt/orders".')
