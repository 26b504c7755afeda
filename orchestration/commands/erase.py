"""`featureproof erase`."""

from typing import Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
)
from featureproof.transforms.core.errors import FeatureproofError

NOT_ERASED_NOTICE = """\
Not erased:
- Source files and databases, backups, and files written with --out.
- Fitted state in models/, such as a target encoding of this id. Models trained from now on omit the entity.
- MLflow's copies of those models.
- Error messages that quote a value, in the ledger, the report, Dagster's logs and MLflow.
- Later requests for this entity, which are logged until this command is run again."""


def erase_entity_data(
    entity: Annotated[
        list[str], typer.Option(help="COLUMN=VALUE. Repeat it for an id that has several columns.")
    ],
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    readmit: Annotated[
        bool, typer.Option("--readmit", help="Delete nothing, and read an erased entity's rows again.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Delete an entity's data from the home, and leave its rows out of later nights."""
    from featureproof.orchestration.run_erasure import delete_previewing_runs
    from featureproof.pipeline.erasure.erase import erase_entity, remove_tombstone
    from featureproof.registry.project_state import ProjectState

    values, state = _parse_entity(entity), ProjectState.read(file, home)
    if state.home.mode is None:
        raise FeatureproofError(f"No night has run in {state.home.path}. Check --home.")
    state.file.raise_if_invalid(state.plan.find_missing_task_options())
    with state.home.acquire_lock():
        if readmit:
            remove_tombstone(state, values)
            print("The next night reads this entity's rows again.")
            return
        erasure = erase_entity(state, values)
        run_count = delete_previewing_runs(state.home, erasure.row_filter)
    for path, row_count in erasure.row_counts.items():
        print(f"{path}: deleted {row_count:,} row{'s' * (row_count != 1)}")
    print(f"dagster/: deleted {run_count:,} run{'s' * (run_count != 1)} that showed such a row")
    print("artifacts/: deleted; the next night rebuilds it")
    if not any(erasure.row_counts.values()):
        print("No stored row has this id. If it was not erased before, check its spelling.")
    print(f"Later nights leave this entity's rows out, until you pass --readmit.\n\n{NOT_ERASED_NOTICE}")


def _parse_entity(arguments: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if not (name and value):
            raise FeatureproofError(f'--entity: "{argument}" is not COLUMN=VALUE, such as customer_id=7.')
        if name in values:
            raise FeatureproofError(f"--entity: {name} is given twice. Erase one entity per command.")
        values[name] = value
    return values
