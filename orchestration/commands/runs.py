"""`featureproof run`, `replay` and `demo`: the nightly job, through Dagster."""

import shlex
import sys
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
)
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError

if TYPE_CHECKING:
    from featureproof.pipeline.result import RunResult

Override = Annotated[
    str | None,
    typer.Option(
        metavar="REASON", help="Let the file replace the champion untested. The reason is recorded."
    ),
]


def run_night(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE, home: HomeOption = None, override: Override = None
) -> None:
    """Run the latest night that is due: validate, score, analyze, ablate, train and promote."""
    from featureproof.orchestration import runner, terminal

    with terminal.show_spinner() as on_step:
        result = runner.execute_live_run(file, home, override, on_step)
    print(_format_result(result), end="\n\n")
    _print_status(file, home)


def replay_nights(
    first_date: Annotated[datetime, typer.Option("--from", formats=["%Y-%m-%d"], help="The first night.")],
    last_date: Annotated[datetime, typer.Option("--to", formats=["%Y-%m-%d"], help="The last night.")],
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    every: Annotated[str, typer.Option(help="The step between nights, in days or weeks.")] = "1d",
    home: HomeOption = None,
    override: Override = None,
) -> None:
    """Run past nights in order, with the clock set to each. Completed nights are skipped."""
    _replay_and_print(file, home, first_date.date(), last_date.date(), _parse_step_days(every), override)


def run_demo(
    directory: Annotated[Path, typer.Argument(help="Where to write the example.")] = Path("demo"),
    example: Annotated[str, typer.Option(help="retail or flights.")] = "retail",
    home: HomeOption = None,
) -> None:
    """Write an example project on real data, replay its nights, and print the verdicts."""
    from featureproof.examples import EXAMPLES, write_example

    file = write_example(example, directory)
    print(f"Wrote {file}. Replaying its nights through the nightly job.")
    settings = EXAMPLES[example]
    _replay_and_print(
        file, home, settings.first_run_date, settings.last_run_date, int(settings.every.days), None
    )
    ui_arguments = shlex.join([str(directory), *(["--home", str(home)] if home else [])])
    program = sys.argv[0] if sys.argv[0].startswith(".") else "featureproof"
    print(f"\nTo open the graph in Dagster and the ablations in MLflow:  {program} ui {ui_arguments}")


def _replay_and_print(
    file: Path, home: Path | None, first_date: date, last_date: date, step_days: int, override: str | None
) -> None:
    from featureproof.orchestration import runner, terminal

    with terminal.show_spinner() as on_step:
        for result in runner.execute_replay(file, home, first_date, last_date, step_days, override, on_step):
            print(_format_result(result), flush=True)
    print()
    _print_status(file, home)


def _parse_step_days(every: str) -> int:
    try:
        days = Duration(every).days
    except ValueError as error:
        raise FeatureproofError(f"--every: {error}.") from None
    if days < 1 or not days.is_integer():
        raise FeatureproofError(f"--every is {every}, and nights are whole days apart. Write 1d, 7d or 2w.")
    return int(days)


def _format_result(result: RunResult) -> str:
    from featureproof.storage.records import CandidateDecision

    decisions = [
        f"{record.candidate} {record.state}"
        for record in result.records
        if isinstance(record, CandidateDecision)
    ]
    parts = [f"scored {len(result.scores):,} rows", f"champion v{result.champion.record.version}", *decisions]
    return f"{result.context.run_date}  {'; '.join(parts) if result.records else 'already done'}"


def _print_status(file: Path, home: Path | None) -> None:
    from featureproof.orchestration.terminal import show_status
    from featureproof.reporting.status import get_status

    show_status(get_status(file, home))
