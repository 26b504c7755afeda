"""`featureproof serve`: scoring over HTTP."""

import os
from typing import Annotated

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
)
from featureproof.transforms.core.errors import FeatureproofError


def serve_model(
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    host: Annotated[str, typer.Option(help="Any but loopback needs $FEATUREPROOF_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    refresh: Annotated[
        str, typer.Option(help="How often SQL tables and settled labels are read again.")
    ] = "60s",
    home: HomeOption = None,
) -> None:
    """Score rows over HTTP, log the predictions, and reload new data and champions."""
    from featureproof.serving.http.authorization import get_required_token
    from featureproof.transforms.core.durations import Duration

    token = get_required_token(host, os.environ)
    try:
        refresh_interval = Duration(refresh).microseconds
    except ValueError as error:
        raise FeatureproofError(f"--refresh: {error}.") from None

    from featureproof.io.clock import get_current_timestamp
    from featureproof.serving.change_detection import ChangeDetector
    from featureproof.serving.http.server import run_server

    detector = ChangeDetector(file, home, get_current_timestamp)
    replay_note = " (a replay home: nothing is logged)" if detector.home.mode == "replay" else ""
    run_server(
        detector,
        host,
        port,
        token,
        refresh_interval,
        lambda url: print(f"Scoring at {url}/score{replay_note}", flush=True),
    )
