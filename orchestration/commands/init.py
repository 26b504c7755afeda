"""`featureproof init`: a first project file, from the user's tables."""

import os
import shlex
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from featureproof.orchestration.commands.arguments import DEFAULT_PROJECT_FILE

if TYPE_CHECKING:
    from featureproof.discovery.scaffolding.draft import ScaffoldResult


def _declare_answer_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Answers", show_default=False)


def _declare_override_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Override a proposal")


_LABEL = (
    "'event in TABLE', 'no event in TABLE', 'count of TABLE', 'sum of TABLE.COLUMN' (each with an optional "
    "'where CONDITION'), TABLE.COLUMN, or a condition such as 'TABLE.COLUMN > 15'."
)
_KNOWN = "When its rows become known: a column, a delay such as 12h, static or overwritten. One per table."
_SETTLES = "When a label is final: a wait such as 2d or, for a label column, the column that says so."
_READ = "How to read a file, such as 'log={header: [id, day, paid]}'."


def init_project(
    files: Annotated[list[str], typer.Argument(help="A file, directory or quoted glob for each table.")],
    out: Annotated[Path, typer.Option(help="The file to write. It must not exist.")] = DEFAULT_PROJECT_FILE,
    name: Annotated[
        str | None, typer.Option(help="The project's name.", show_default="the directory's")
    ] = None,
    timezone: Annotated[str, typer.Option(help="The zone of times written without one.")] = "UTC",
    entity: Annotated[
        str | None, _declare_answer_option("COLUMN,...", "Who or what a prediction is about.")
    ] = None,
    label: Annotated[str | None, _declare_answer_option("WHAT", _LABEL)] = None,
    within: Annotated[
        str | None, _declare_answer_option("SPAN", "How far ahead the label looks, such as 30d.")
    ] = None,
    known: Annotated[list[str] | None, _declare_answer_option("TABLE=WHEN", _KNOWN)] = None,
    settles: Annotated[str | None, _declare_answer_option("WHEN", _SETTLES)] = None,
    every: Annotated[
        str | None, _declare_override_option("SPAN", "Ask about each entity this often.")
    ] = None,
    after_each: Annotated[
        str | None, _declare_override_option("SPAN", "Ask after each period with an event.")
    ] = None,
    key: Annotated[
        list[str] | None, _declare_override_option("TABLE=COLUMN,...", "What identifies a row.")
    ] = None,
    time: Annotated[
        list[str] | None, _declare_override_option("TABLE=COLUMN", "When a row happened.")
    ] = None,
    read: Annotated[list[str] | None, _declare_override_option("TABLE=OPTIONS", _READ)] = None,
) -> None:
    """Draft a project file from your tables. On a terminal it asks what the flags leave open."""
    from featureproof.discovery.scaffolding.draft import scaffold_project
    from featureproof.discovery.scaffolding.prompts import InitOptions

    flags = InitOptions(
        name=name,
        timezone=timezone,
        entity=entity,
        label=label,
        within=within,
        settles=settles,
        every=every,
        after_each=after_each,
        known=known or [],
        key=key or [],
        time=time or [],
        read=read or [],
    )
    _print_next_steps(
        scaffold_project(files, out, flags, _prompt_user if sys.stdin and sys.stdin.isatty() else None)
    )


def _prompt_user(question: str, default: str | None) -> str:
    print(f"\n{textwrap.fill(question, 100)}")
    return str(typer.prompt("", default=default or "", show_default=bool(default), prompt_suffix="> "))


def _print_next_steps(result: ScaffoldResult) -> None:
    relative_path = os.path.relpath(result.path)
    file = "" if relative_path == str(DEFAULT_PROJECT_FILE) else f" {shlex.quote(relative_path)}"
    print(f"Wrote {relative_path}, with {' and '.join(result.entity)} as the entity.")
    for warning in result.warnings:
        print(f"\n{textwrap.fill(warning, 100)}")
    if result.unanswered:
        print("\nIt will not pass `featureproof check` until you settle each TO ANSWER in it.")
        print("Edit it, or delete it and run init again with:")
        print("\n".join(f"  {flag}" for flag in result.unanswered))
        print("`featureproof init --help` says what each takes.")
        return
    print(f"\nRead it over, and then:\n  featureproof check{file}")
    if result.replay_dates:
        first, last = result.replay_dates
        print(f"  featureproof suggest{file} --night {first}")
        print(f"  featureproof replay{file} --from {first} --to {last} --every 7d")
