"""`featureproof explain`: why one row got its score."""

import json
from typing import Annotated, Any

import typer

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    JsonOption,
    ProjectFileArgument,
)
from featureproof.transforms.core.errors import FeatureproofError

MAX_COLUMNS_SHOWN = 12
HEADINGS = {
    "used": ("used", "green"),
    "not_yet_known": ("left out, not yet known", "red"),
    "superseded": ("left out, replaced or withdrawn by then", "yellow"),
    "skipped": ("left out, null, filtered or too old", "yellow"),
}


def explain_row(
    entity: Annotated[
        list[str], typer.Option(metavar="COLUMN=VALUE", help="A column of the row. Repeat it for each.")
    ],
    file: ProjectFileArgument = DEFAULT_PROJECT_FILE,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIMESTAMP", help="Such as 2025-01-31T09:30.", show_default="now")
    ] = None,
    most_rows: Annotated[int, typer.Option(min=0, help="How many source rows to list, per category.")] = 5,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Show one row's features, their source rows, and their contributions to the score."""
    row: dict[str, str] = {}
    for pair in entity:
        name, equals, value = pair.partition("=")
        if not (name and equals) or name in row:
            raise FeatureproofError(f'--entity is "{pair}". Give each column once, as in customer_id=42.')
        row[name] = value

    from featureproof.project import load

    explanation = load(file, home).explain(row, as_of, most_rows=most_rows)
    if as_json:
        print(json.dumps(explanation, indent=2))
    else:
        _print_explanation(explanation)


def _print_explanation(explanation: dict[str, Any]) -> None:
    from rich.text import Text

    from featureproof.orchestration.terminal import get_console

    console = get_console()
    row = ", ".join(f"{name}={_format_value(value)}" for name, value in explanation["row"].items())
    console.print(Text(f"{row} as of {explanation['as_of']}", "bold"))
    if explanation["score"] is None:
        console.print("There is no champion yet, so there is no score.")
    else:
        score, version, arm, base_value, scale = (
            explanation[key] for key in ("score", "model_version", "arm", "base_value", "scale")
        )
        console.print(f"Score {score:.4g}, from version {version} ({arm}).")
        console.print(f"Contributions add to a base value of {base_value:.4g}, on the {scale} scale.")
    for feature in explanation["features"]:
        console.print()
        console.print(
            Text.assemble((feature["name"], "bold"), f"  {feature['kind']}  ", _format_contribution(feature))
        )
        columns = feature["columns"]
        if len(columns) > MAX_COLUMNS_SHOWN:
            columns = sorted(columns, key=lambda column: -abs(column["contribution"] or 0))[
                :MAX_COLUMNS_SHOWN
            ]
            console.print(f"  The top {MAX_COLUMNS_SHOWN} of its {len(feature['columns']):,} columns:")
        console.print(
            _build_table(
                [
                    [column["name"], _format_value(column["value"]), _format_contribution(column)]
                    for column in columns
                ],
                2,
            )
        )
        labels = ["the labels that had settled"] if feature["reads_labels"] else []
        if reads := [*feature["reads"], *labels]:
            console.print(f"  Reads {', '.join(reads)}.")
        for source in feature["sources"]:
            for category, (heading, style) in HEADINGS.items():
                count, rows = source[category]["count"], source[category]["rows"]
                if count or category == "used":
                    truncation_note = f", the nearest {len(rows)} shown" if 0 < len(rows) < count else ""
                    counted = f"{count:,} row{'' if count == 1 else 's'}"
                    console.print(Text(f"  {source['table']}: {counted} {heading}{truncation_note}", style))
                if rows:
                    console.print(
                        _build_table([[*map(_format_value, row.values())] for row in rows], 4, [*rows[0]])
                    )


def _build_table(rows: list[list[str]], indent: int, headers: list[str] | None = None) -> Any:
    from rich.padding import Padding
    from rich.table import Column, Table

    columns = [Column(header, overflow="fold") for header in headers or ["", "", ""]]
    table = Table(*columns, box=None, pad_edge=False, show_header=bool(headers), header_style="dim")
    for row in rows:
        table.add_row(*row)
    return Padding.indent(table, indent)


def _format_contribution(part: dict[str, Any]) -> str:
    return "" if part["contribution"] is None else f"{part['contribution']:+.3g}"


def _format_value(value: Any) -> str:
    text = "null" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
