"""`featureproof ablate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    JsonOption,
    ProjectFileArgument,
)
from featureproof.transforms.core.errors import FeatureproofError

if TYPE_CHECKING:
    from featureproof.pipeline.ablate import AblationReport


def print_ablation(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    home: HomeOption = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--candidate", metavar="NAME", help="Evaluate only this one. It can be repeated."),
    ] = None,
    night: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="Use the data as of this night.", show_default="the latest"),
    ] = None,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: JsonOption = False,
    fail_if_rejected: Annotated[
        bool, typer.Option("--fail-if-rejected", help="Exit with 1 if a candidate is rejected.")
    ] = False,
) -> None:
    """Give the candidates the offline verdict that a night would. Nothing is stored."""
    from contextlib import nullcontext

    from featureproof.io.clock import get_current_timestamp
    from featureproof.orchestration.terminal import show_progress
    from featureproof.pipeline.ablate import ablate_candidates
    from featureproof.pipeline.ablation_table import format_markdown, is_rejected, to_json_data
    from featureproof.storage.serialization import to_standard_json

    if as_markdown and as_json:
        raise FeatureproofError("--markdown and --json both write to standard output. Choose one.")
    with nullcontext() if as_markdown or as_json else show_progress("Ablating"):
        report = ablate_candidates(file, home, get_current_timestamp(), names or None, night)
    if as_json:
        print(to_standard_json(to_json_data(report)))
    elif as_markdown:
        print(format_markdown(report))
    else:
        _print_report(report)
    if fail_if_rejected and any(map(is_rejected, report.decisions.values())):
        raise typer.Exit(1)


def _print_report(report: AblationReport) -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from featureproof.orchestration.terminal import STATE_STYLES, get_console
    from featureproof.pipeline.ablation_table import format_cells, format_title, has_passed

    names, reasons = Column("Candidate", overflow="fold"), Column("Why", overflow="fold")
    table = Table(
        names, Column("Verdict", no_wrap=True), "Gain", reasons, box=box.HORIZONTALS, show_lines=True
    )
    for decision in report.decisions.values():
        name, verdict, _, relative_gain, _, reason = format_cells(decision)
        style = "bold green" if has_passed(decision) else STATE_STYLES.get(decision.state, "")
        table.add_row(Text(name), Text(verdict, style), relative_gain, Text(reason))
    console = get_console()
    console.print(Text(format_title(report), "bold"), soft_wrap=True)
    console.print(table if report.decisions else "There are none. Add one under `candidates:`.")
    for warning in report.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), warning), soft_wrap=True)
