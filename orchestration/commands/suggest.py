"""`featureproof suggest`: a search for features, printed as a block to paste."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
)


def suggest_candidates(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    most: Annotated[int, typer.Option(min=1, help="The most candidates to suggest.")] = 6,
    without: Annotated[
        list[str] | None,
        typer.Option(help="A table, table.column or row.column not to read. Repeat it, or use commas."),
    ] = None,
    vouched: Annotated[
        list[str] | None,
        typer.Option("--with", help="A row.column that is known at as_of, though its table says later."),
    ] = None,
    night: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            help="Search as on this night. Give a replay's first night before you replay.",
            show_default="now, or a replay's last night",
        ),
    ] = None,
    max_rows: Annotated[int, typer.Option(min=1000, help="Search on a sample of this many rows.")] = 100_000,
    home: HomeOption = None,
) -> None:
    """Search the tables for features, and print a candidates: block to paste."""
    from featureproof.config.schedule import get_run_timestamp
    from featureproof.discovery.search.rendering import render_candidates_block
    from featureproof.discovery.search.suggestions import suggest_features
    from featureproof.io.clock import get_current_timestamp
    from featureproof.registry.project_state import ProjectState
    from featureproof.storage.records import RunCompleted

    def log(text: str) -> None:
        print(text, file=sys.stderr)

    state = ProjectState.read(file, home)
    config = state.file.config
    if not night and state.home.mode == "replay" and (last := state.ledger.get_latest(RunCompleted)):
        night = datetime.fromisoformat(last.run_date)
    timestamp = (
        get_run_timestamp(night.date(), config.schedule, config.timezone)
        if night
        else get_current_timestamp()
    )
    result = suggest_features(
        state,
        timestamp,
        max_suggestions=most,
        max_rows=max_rows,
        excluded=_split_names(without),
        known_at_as_of=_split_names(vouched),
        log=log,
    )
    print(render_candidates_block(result))
    if result.suggestions and "candidates" in state.file.document.data:
        log("The project file has a `candidates:` line already. Paste the entries below that one.")


def _split_names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or [] for name in option.split(",")]
