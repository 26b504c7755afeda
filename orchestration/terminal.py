"""Terminal output. Users' names and text are never interpreted as markup."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from featureproof.stats.effect import Effect, format_effect
from featureproof.transforms.core.progress import track_progress

STATE_STYLES = {
    "promoted": "bold green",
    "testing": "bold cyan",
    "suspected_leak": "bold red",
    "invalid": "bold red",
    "rejected_offline": "yellow",
    "rejected_online": "yellow",
    "inconclusive": "yellow",
    "underpowered": "yellow",
    "redundant": "dim",
}


def get_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


@contextmanager
def show_spinner() -> Iterator[Callable[[str, str], None]]:
    """Yield a callback that shows the current run date and asset on a terminal."""
    with get_console().status("Starting") as spinner:
        yield lambda run_date, asset: spinner.update(Text(f"{run_date}  {asset}"))


@contextmanager
def show_progress(title: str) -> Iterator[None]:
    """Show the elapsed seconds and the current step on a terminal, and clear them afterwards."""
    start, dots = time.monotonic(), Spinner("dots", style="status.spinner")

    def render_line() -> Spinner:
        dots.update(text=Text("  ".join([f"{title}  {time.monotonic() - start:.0f}s", *steps[-1:]])))
        return dots

    with track_progress() as steps, Live(get_renderable=render_line, console=get_console(), transient=True):
        yield


def show_status(status: dict[str, Any]) -> None:
    console, champion = get_console(), status["champion"]
    if status["night"]:
        title = f"{status['name']}: {status['mode']}, as of the night of {status['night']}"
        console.print(Text(title, "bold"))
        metrics = ", ".join(
            f"{name} {value:.4g}" for name, value in champion["metrics"].items() if value is not None
        )
        console.print(
            f"Champion: version {champion['version']}, trained on {champion['trained']} (held out: {metrics})"
        )
        console.print(f"Features: {', '.join(champion['features']) or 'none'}")
    else:
        console.print(
            f"{status['name']}: no night has finished yet. Start with `featureproof run` or `replay`."
        )
    if status["candidates"]:
        console.print(_build_candidate_table(status["candidates"]))
    if status["tests"]:
        console.print(_build_test_table(status["tests"]))
    edited = ["The project file has been edited since that night."] if status["edited"] else []
    for warning in [*status["warnings"], *edited]:
        console.print(Text.assemble(("Warning: ", "yellow"), warning), soft_wrap=True)
    if failure := status["failure"]:
        console.print(
            Text.assemble((f"The night of {failure['night']} failed: ", "bold red"), failure["message"]),
            soft_wrap=True,
        )


def _build_candidate_table(candidates: dict[str, dict[str, Any]]) -> Table:
    names, states = Column("Candidate", overflow="fold"), Column("State", no_wrap=True)
    table = Table(names, states, Column("Why", overflow="fold"), box=box.HORIZONTALS, show_lines=True)
    for name, candidate in candidates.items():
        attempt = f"\nattempt {candidate['attempt']}" if candidate["attempt"] > 1 else ""
        state = Text.assemble((candidate["state"], STATE_STYLES.get(candidate["state"], "")), attempt)
        reason = Text(candidate["reason"])
        if "model" in candidate:
            reason.append(f"\nIt changes the model: {json.dumps(candidate['model'])}")
        if realized := candidate["effects"].get("realized"):
            style = "bold red" if candidate["realized_gain"]["is_reversed"] else ""
            reason.append(f"\nGain since promotion: {format_effect(Effect(**realized))}.", style)
        table.add_row(Text(name), state, reason)
    return table


def _build_test_table(tests: list[dict[str, Any]]) -> Table:
    table = Table(
        Column("Running test", overflow="fold"),
        *(Column(title, no_wrap=True) for title in ("Design", "Day", "Expected end")),
        Column("Gain so far", overflow="fold"),
        box=box.SIMPLE_HEAD,
    )
    for test in tests:
        gains = [
            ("uncapped " if stage == "live_uncapped" else "") + format_effect(Effect(**effect))
            for stage, effect in test["effects"].items()
        ]
        table.add_row(
            Text(test["candidate"]),
            test["design"],
            " of ".join(str(days) for days in (test["days"], test["max_days"]) if days is not None),
            test["expected_end_date"],
            "\n".join(gains) or "no estimate yet",
        )
    return table
