"""The `featureproof` command. The exit code is 2 for invalid input and 1 for a failed run."""

import gc
import io
import sys
from collections.abc import Callable

import typer

import featureproof
from featureproof.orchestration.commands import (
    ablate,
    abtest,
    check,
    erase,
    explain,
    gate,
    init,
    leakage,
    report,
    rows,
    schema,
    serve,
    suggest,
    ui,
)
from featureproof.orchestration.commands import runs as nights
from featureproof.transforms.core.errors import RunFailedError

PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Start": {
        "demo": nights.run_demo,
        "init": init.init_project,
        "check": check.check_project_file,
        "suggest": suggest.suggest_candidates,
        "ablate": ablate.print_ablation,
        "schema": schema.print_schema,
    },
    "Run": {"run": nights.run_night, "replay": nights.replay_nights, "ui": ui.start_ui},
    "Use the model": {
        "features": rows.write_features,
        "score": rows.write_scores,
        "serve": serve.serve_model,
    },
    "Review": {
        "status": gate.print_status,
        "report": report.write_report_page,
        "explain": explain.explain_row,
        "abtest": abtest.analyze_abtest,
        "leakage": leakage.write_leakage_demo,
    },
    "Manual actions": {
        "rollback": gate.roll_back_champion,
        "retry": gate.reopen_candidate,
        "forget": gate.forget_history,
        "erase": erase.erase_entity_data,
    },
}

app = typer.Typer(
    help=featureproof.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for panel, commands in PANELS.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's encoding may lack the letters of a user's names
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except featureproof.FeatureproofError as error:
        print(error, file=sys.stderr)
        sys.exit(1 if isinstance(error, RunFailedError) else 2)
    finally:
        gc.freeze()  # or Python would take seconds at exit to collect the imported libraries' objects
