"""`featureproof report`: the review page."""

from pathlib import Path
from typing import Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
    check_page_destination,
)


def write_report_page(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    out: Annotated[
        Path | None, typer.Option(help="The HTML file to write.", show_default="report.html in the home")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write the HTML report: the last night, pending decisions and their evidence."""
    from featureproof.reporting.page import write_report

    if out:
        check_page_destination(out)
    print(f"Wrote {write_report(file, home, out)}")
