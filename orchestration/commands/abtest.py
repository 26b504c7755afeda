"""`featureproof abtest`: the gate's analysis on any experiment log."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featureproof.orchestration.commands.arguments import JsonOption
from featureproof.transforms.core.errors import FeatureproofError

if TYPE_CHECKING:
    from featureproof.stats.result import ExperimentResult

DECISION_STYLES = {"win": "bold green", "loss": "bold red", "invalid": "bold red"}


def analyze_abtest(
    file: Annotated[Path, typer.Argument(help="The log, with one row per outcome.")],
    unit: Annotated[list[str], typer.Option(help="The column of what was randomised. Repeat for several.")],
    arm: Annotated[str, typer.Option(help="The column that holds the two arms.")],
    control: Annotated[str, typer.Option(help="The arm that is the control.")],
    metric: Annotated[str, typer.Option(help="The column of outcomes.")],
    time: Annotated[
        str | None, typer.Option(help="A column of dates, times or day numbers, for one look per day.")
    ] = None,
    max_duration: Annotated[str, typer.Option(help="The test's planned length.")] = "28d",
    min_duration: Annotated[str | None, typer.Option(help="No win comes sooner.", show_default="7d")] = None,
    alpha: Annotated[float, typer.Option(help="The chance of a false win, over all looks.")] = 0.05,
    share: Annotated[float, typer.Option(help="The share of units meant to be in treatment.")] = 0.5,
    better: Annotated[str, typer.Option(help="higher or lower.")] = "higher",
    denominator: Annotated[str | None, typer.Option(help="A column that makes the metric a ratio.")] = None,
    before: Annotated[
        str | None, typer.Option(help="A column of each unit's pre-test value (CUPED).")
    ] = None,
    cap: Annotated[str | None, typer.Option(help="A limit on the metric: a number, or such as p99.")] = None,
    guardrail: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN:BETTER:TOLERATE",
            help="A column that must not get worse, such as complaints:lower:0.01. Repeat for several.",
        ),
    ] = None,
    timezone: Annotated[str, typer.Option(help="Where days begin and end.")] = "UTC",
    as_json: JsonOption = False,
) -> None:
    """Analyze any A/B test's log with the gate's statistics."""
    from featureproof.experiments.abtest import abtest

    result = abtest(
        file,
        unit=unit,
        arm=arm,
        control=control,
        metric=metric,
        time=time,
        max_duration=max_duration,
        min_duration=min_duration,
        alpha=alpha,
        share=share,
        better=better,
        denominator=denominator,
        before=before,
        cap=cap,
        guardrails=_parse_guardrails(guardrail or []),
        timezone=timezone,
    )
    if as_json:
        print(json.dumps(asdict(result), indent=2))
    else:
        _print_result(result, metric if denominator is None else f"{metric} / {denominator}")


def _parse_guardrails(arguments: list[str]) -> dict[str, dict[str, str]]:
    guardrails: dict[str, dict[str, str]] = {}
    for text in arguments:
        name, *options = text.rsplit(":", 2)
        if len(options) != 2:
            raise FeatureproofError(
                f'--guardrail is "{text}". Write COLUMN:BETTER:TOLERATE, such as complaints:lower:0.01.'
            )
        if name in guardrails:
            raise FeatureproofError(f'--guardrail names "{name}" twice. Keep one.')
        guardrails[name] = {"better": options[0], "tolerate": options[1]}
    return guardrails


def _print_result(result: ExperimentResult, metric: str) -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from featureproof.orchestration import terminal

    console = terminal.get_console()
    verdict = Text.assemble(
        (result.decision, DECISION_STYLES.get(result.decision, "bold")), ": ", result.reason
    )
    console.print(verdict, soft_wrap=True)
    if result.decision == "invalid" or result.lift is None:
        return
    number_columns = (
        Column(title, justify="right", overflow="fold") for title in ("Control", "Lift", "Interval")
    )
    table = Table(Column("Metric", overflow="fold"), *number_columns, box=box.SIMPLE_HEAD)
    if result.guardrails:
        table.add_column("Guardrail")
    table.add_row(Text(metric), *_format_estimate(result.control_mean, result.lift, result.interval))
    for guardrail in result.guardrails:
        table.add_row(
            Text(guardrail.name),
            *_format_estimate(guardrail.control_mean, guardrail.lift, guardrail.interval),
            guardrail.state,
        )
    console.print(table)
    if result.level is not None:
        console.print(
            f"One-sided p = {result.p_value:.2g}; a win at this look needs under {result.level:.2g}."
        )


def _format_estimate(
    control: float | None, lift: float | None, interval: tuple[float, float] | None
) -> list[str]:
    if control is None or lift is None:
        return ["", "", ""]
    relative = f" ({lift / abs(control):+.1%})" if control else ""
    bounds = f"{interval[0]:+.4g} to {interval[1]:+.4g}" if interval else ""
    return [f"{control:.4g}", f"{lift:+.4g}{relative}", bounds]
