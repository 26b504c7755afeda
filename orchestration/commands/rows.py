"""`featureproof features` and `featureproof score`: a file of rows in, a file out."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    OutputOption,
    ProjectFileArgument,
)

if TYPE_CHECKING:
    import pandas as pd

    from featureproof.project import Project

_ROWS = "A file with the entity columns and as_of."


def write_features(
    out: OutputOption,
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    rows: Annotated[Path | None, typer.Option(help=_ROWS, show_default="the training table")] = None,
    home: HomeOption = None,
) -> None:
    """Write features as they were knowable at each row's as_of."""
    frame = _compute_and_write("Features", file, home, out, lambda project: project.features(rows))
    print(f"Wrote {len(frame):,} rows and {frame.shape[1]:,} columns to {out}")


def write_scores(
    rows: Annotated[Path, typer.Option(help=_ROWS)],
    out: OutputOption,
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    home: HomeOption = None,
) -> None:
    """Score rows with the serving models, and log what was served."""
    frame = _compute_and_write("Scores", file, home, out, lambda project: project.score(rows))
    print(f"Wrote {len(frame):,} scores to {out}")


def _compute_and_write(
    title: str, file: Path, home: Path | None, out: Path, compute: Callable[[Project], pd.DataFrame]
) -> pd.DataFrame:
    from featureproof.orchestration.terminal import show_progress

    with show_progress(title):
        from featureproof.io.write import check_destination, write_file
        from featureproof.project import load

        check_destination(out)
        frame = compute(load(file, home))
        write_file(frame, out)
    return frame
