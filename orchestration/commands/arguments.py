"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_PROJECT_FILE = Path("featureproof.yaml")

ProjectFileArgument = Annotated[Path, typer.Argument(help="The project file, or its directory.")]
HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home", help="The state directory.", show_default="$FEATUREPROOF_HOME, or .featureproof beside it"
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OutputOption = Annotated[Path, typer.Option(help="The file to write: .parquet, .csv or .jsonl.")]


def check_page_destination(output_path: Path) -> None:
    from featureproof.io.write import check_destination

    check_destination(output_path, [".html", ".htm"])
