"""The contents of one MLflow run, as plain data."""

import html
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from featureproof.io.write import write_file

DESCRIPTION_TAG = "mlflow.note.content"

Writer = Callable[[Path], object]


@dataclass(frozen=True)
class MlflowRunSpec:
    key: str
    name: str
    start: int
    """In milliseconds, like `end`."""
    tags: dict[str, str]
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[int, dict[str, float | None]] = field(default_factory=dict)
    """By step."""
    files: dict[str, Writer] = field(default_factory=dict)
    status: Literal["RUNNING", "FINISHED", "FAILED"] = "FINISHED"
    end: int | None = None


def build_description_tag(*paragraphs: str) -> dict[str, str]:
    """Return the tag that the UI shows as a run's description."""
    return {DESCRIPTION_TAG: "\n\n".join(map(escape_markdown, paragraphs))}


def escape_markdown(text: str) -> str:
    """Return Markdown that renders as the literal `text`, without links, images or tags."""
    return re.sub(r"([\\`*_\[\]#])", r"\\\1", html.escape(text, quote=False))


def create_json_writer(data: Any) -> Writer:
    return create_text_writer(json.dumps(data, indent=2, ensure_ascii=False))


def create_text_writer(text: str) -> Writer:
    return lambda path: path.write_text(text, encoding="utf-8")


def create_csv_writers(**tables: Sequence[Mapping[str, Any]]) -> dict[str, Writer]:
    """Return a writer of `<name>.csv` for each of `tables` that has any rows."""
    return {f"{name}.csv": _create_csv_writer(rows) for name, rows in tables.items() if rows}


def _create_csv_writer(rows: Sequence[Mapping[str, Any]]) -> Writer:
    return lambda path: write_file(pd.DataFrame(rows), path)
