"""`featureproof leakage`: a page that shows how naive target encoding leaks."""

import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from featureproof.orchestration.commands.arguments import check_page_destination
from featureproof.transforms.core.errors import FeatureproofError


def write_leakage_demo(
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("leakage.html"),
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in a browser.")
    ] = True,
) -> None:
    """Show how naive target encoding leaks, and what stops it."""
    from featureproof.reporting.leakage_demo.page import render_page

    check_page_destination(out)
    try:
        out.write_text(render_page(), "utf-8")
    except OSError as error:
        raise FeatureproofError(f"{out}: cannot be written ({error.strerror}). Pass another --out.") from None
    print(f"Wrote {out}")
    if open_browser and not webbrowser.open(out.resolve().as_uri()):
        print("No browser was found. Open the file in one.")
