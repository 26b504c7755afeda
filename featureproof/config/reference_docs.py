"""Generation of the option reference and the JSON Schema in `docs/`. Run this module to write them."""

import inspect
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from featureproof.config.json_schema import Schema, render_json_schema
from featureproof.config.yaml_formatting import format_flow_value
from featureproof.transforms.core.durations import DURATION_PATTERN
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.kinds.registry import load_all_kinds
from featureproof.transforms.selection import STEPS

PAGE = Path("docs/kinds.md")
PROJECT_PAGE = Path("docs/project-file.md")
SCHEMA = Path("docs/featureproof.schema.json")
SHARED_OPTIONS = [name for name in Kind.model_fields if name not in ("kind", "of")]
TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "`true` or `false`"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}

INTRODUCTION = """\
<!-- Generated from the classes' docstrings by `python -m featureproof.config.reference_docs`. -->

# Kinds

Each entry under `inputs:`, `features:` or `candidates:` has a `kind`, which says what it computes, and an
`of`, which says what it reads: `table.column` as known at the row's `as_of`, `row.column`, another
feature's output, or `as_of`. A feature with one column gives that column its own name. A list of one
item can be written as the item.

[Encodings](encodings.md) says which category kind to choose, and [Custom kinds](own-kinds.md) how to
add one."""


def render_options_table(options: type[BaseModel], without: Collection[str] = ()) -> str:
    """Return a Markdown table of each option's values, default and docstring, except `without`."""
    schema = options.model_json_schema()
    definitions = schema.get("$defs", {})
    properties = _resolve_reference(schema, definitions).get("properties", {})
    rows = [
        [
            f"`{key}`",
            _describe_values(properties[key], definitions),
            _format_default(field),
            field.description or "",
        ]
        for name, field in options.model_fields.items()
        if (key := field.alias or name) not in without and key in properties
    ]
    return _render_table(["Option", "Values", "Default", "Meaning"], rows) if rows else "It has no options."


def render_kinds_page() -> str:
    """Return the text of `docs/kinds.md`."""
    kinds = dict(sorted(load_all_kinds().items()))
    parts = [INTRODUCTION, _render_index("Kind", kinds), "Every kind also takes these options:"]
    parts += [render_options_table(Kind, without=["kind", "of"]), "## Features"]
    for name, kind in kinds.items():
        example = f"features:\n  my_{name}: {format_flow_value({'kind': name} | kind.example)}"
        parts += _render_section(name, kind, example)
    parts += ["## Selection steps", "The entries of `selection:`, which [Selection](selection.md) explains."]
    parts.append(_render_index("Step", STEPS))
    for name, step in STEPS.items():
        parts += _render_section(name, step, f"selection:\n  - {format_flow_value({'kind': name})}")
    return "\n\n".join(parts) + "\n"


def update_option_tables(text: str) -> str:
    """Regenerate the table between each `<!-- options: module:Class -->` and `<!-- end -->`."""

    def render_match(match: re.Match[str]) -> str:
        return f"{match[1]}\n\n{render_options_table(resolve_name(match[2]))}\n\n<!-- end -->"

    return re.sub(r"(<!-- options: (\S+) -->).*?<!-- end -->", render_match, text, flags=re.DOTALL)


def _render_section(name: str, options: type[BaseModel], example: str) -> list[str]:
    table = render_options_table(options, without=["kind", *SHARED_OPTIONS])
    return [f"### {name}", inspect.getdoc(options) or "", f"```yaml\n{example}\n```", table]


def _render_index(heading: str, classes: Mapping[str, type[BaseModel]]) -> str:
    rows = [
        [f"[`{name}`](#{name})", re.split(r"(?<=\.)\s", inspect.getdoc(options) or "")[0]]
        for name, options in classes.items()
    ]
    return _render_table([heading, "In short"], rows)


def _render_table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _resolve_reference(schema: Schema, definitions: Schema) -> Schema:
    return definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _describe_values(schema: Schema, definitions: Schema) -> str:
    """Describe in words the values that a JSON Schema accepts."""
    schema = _resolve_reference(schema, definitions)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        descriptions = (
            _describe_values(choice, definitions) for choice in choices if choice.get("type") != "null"
        )
        return " or ".join(dict.fromkeys(descriptions))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{format_flow_value(value)}`" for value in schema.get("enum") or [schema["const"]])
    if schema.get("pattern") == f"^{DURATION_PATTERN}$":
        return "span"
    if schema.get("type") == "array":
        items = _describe_values(schema.get("items", {}), definitions)
        return f"list of ({items})" if " or " in items else f"list of {items}"
    if schema.get("type") == "object":
        return "mapping"
    bounds = [f"{sign} {schema[key]:,}".removesuffix(".0") for key, sign in BOUNDS.items() if key in schema]
    return f"{TYPES.get(schema.get('type', ''), 'any')} {' and '.join(bounds)}".strip()


def _format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = to_jsonable_python(field.get_default(call_default_factory=True, validated_data={}))
    is_block = isinstance(field.default, BaseModel)
    return "" if is_block or value in (None, [], {}) else f"`{format_flow_value(value)}`"


def main() -> None:
    project_page = update_option_tables(PROJECT_PAGE.read_text("utf-8"))
    for path, text in {
        PAGE: render_kinds_page(),
        PROJECT_PAGE: project_page,
        SCHEMA: render_json_schema(),
    }.items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
