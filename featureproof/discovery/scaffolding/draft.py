"""Writing the generated project file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from featureproof.config.document import resolve_project_path
from featureproof.config.yaml_formatting import format_mapping_entry
from featureproof.discovery.scaffolding.answers import collect_answers
from featureproof.discovery.scaffolding.features import render_feature_blocks
from featureproof.discovery.scaffolding.paths import resolve_table_paths
from featureproof.discovery.scaffolding.prediction_task import TaskScaffold
from featureproof.discovery.scaffolding.prompts import (
    InitOptions,
    Prompter,
    PromptFunction,
    parse_flag,
    parse_table_flags,
)
from featureproof.discovery.scaffolding.source_tables import read_source_table
from featureproof.discovery.scaffolding.table_structure import TableStructure, infer_structure
from featureproof.discovery.scaffolding.tables import render_tables_block
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.temporal.declaration import validate_timezone

MAX_ROWS = 300_000


@dataclass(frozen=True)
class ScaffoldResult:
    path: Path
    entity: list[str]
    unanswered: list[str]
    """The flags for the questions that the file marks `TO ANSWER`."""
    warnings: list[str]
    replay_dates: tuple[date, date] | None
    """The first and last run date of a weekly replay that is long enough for a verdict."""


def scaffold_project(
    files: Sequence[str], output_path: Path, init_options: InitOptions, prompt: PromptFunction | None = None
) -> ScaffoldResult:
    """Write a project file for the tables in `files` to `output_path`, which must not exist.

    A question that neither `init_options` nor `prompt` answers is marked `TO ANSWER` in the file.
    """
    path = resolve_project_path(output_path)
    if path.exists() or path.is_symlink():
        raise _build_file_exists_error(path)
    if not path.parent.is_dir():
        raise FeatureproofError(f"There is no directory {path.parent}. Create it, or choose another --out.")
    parse_flag("--timezone", init_options.timezone, validate_timezone)
    prompter = Prompter(prompt)
    task = TaskScaffold(
        collect_answers(_infer_structures(files, path.parent, init_options), init_options, prompter),
        init_options,
    )
    text = "\n".join(_render_project_file(task, init_options.name or to_snake_case(path.parent.name))) + "\n"
    replay_dates = task.choose_replay_dates()
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _build_file_exists_error(path) from None
    except OSError as error:
        raise FeatureproofError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
    answers = task.answers
    warnings = [warning for table in answers.structures if (warning := answers.get_mutability_warning(table))]
    return ScaffoldResult(path, answers.entity, prompter.unanswered, warnings, replay_dates)


def _build_file_exists_error(path: Path) -> FeatureproofError:
    return FeatureproofError(f"{path} already exists and was not changed. Move it, or choose another --out.")


def _infer_structures(
    files: Sequence[str], directory: Path, init_options: InitOptions
) -> dict[str, TableStructure]:
    paths = resolve_table_paths(files, directory)
    options = {
        name: parse_flag("--read", text, _parse_read_options)
        for name, text in parse_table_flags("--read", init_options.read, paths).items()
    }
    structures = {}
    for name, path in paths.items():
        try:
            structures[name] = infer_structure(
                read_source_table(name, path, directory, options.get(name, {}))
            )
        except FeatureproofError as error:
            if "`" not in str(error):  # the message suggests no option
                raise
            hint = f"\nGive init a table's options with --read '{name}={{OPTION: VALUE}}'."
            raise FeatureproofError(f"{error}{hint}") from None
    return structures


def _parse_read_options(text: str) -> dict[str, Any]:
    try:
        options = YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        options = None
    if not isinstance(options, dict):
        raise ValueError(f'"{text}" is not a YAML mapping. Write it like {{encoding: cp1252}}')
    return options


def _render_project_file(task: TaskScaffold, name: str) -> Iterator[str]:
    yield "# Drafted by `featureproof init`. Keys, times, joins and checks are inferred: review them."
    yield "version: 1"
    yield format_mapping_entry("name", name[:100])
    yield format_mapping_entry(
        "timezone",
        task.init_options.timezone,
        note="of calendar days, and of times written without an offset",
    )
    yield format_mapping_entry("schedule", "0 2 * * *", note="cron schedule of the nightly run")
    for block in (render_tables_block(task.answers), task.render_block(), render_feature_blocks(task)):
        yield from ["", *block]
    yield from [
        "",
        "model:",
        format_mapping_entry("max_rows", MAX_ROWS, 1, "larger training sets are sampled"),
    ]
    yield from ["", "experiment:"]
    yield format_mapping_entry(
        "design", "auto", 1, "`shadow`, or a `split` A/B test if you add a business metric or a guardrail"
    )
    if task.randomization_unit:
        yield format_mapping_entry("unit", task.randomization_unit, 1, "the randomization unit")
