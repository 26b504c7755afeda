"""Validation of a `YamlDocument` into a `ProjectConfig`, collecting as many issues as possible at once."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from featureproof.config.document import ConfigPath, ValidationIssue, YamlDocument
from featureproof.config.project_config import ProjectConfig

MAX_TABLES = 1_000

_BLOCKS_WITH_ENTRIES = {"tables", "inputs", "features", "candidates", "checks", "question"}
_PLACEHOLDERS = {"version": 1, "name": "unnamed"}
_EXPECTED_BY_ERROR_TYPE = {
    "dict_type": "a block of keys",
    "model_type": "a block of keys",
    "model_attributes_type": "a block of keys",
    "list_type": "a list",
    "string_type": "text; put it in quotes",
}


@dataclass(frozen=True)
class ParseResult:
    config: ProjectConfig | None
    """The config without its invalid entries, so that the rest can still be checked."""
    issues: list[ValidationIssue]
    invalid_names: set[str]
    """The names of the entries that were removed."""


def parse_config(document: YamlDocument) -> ParseResult:
    """Validate `document`, removing invalid entries and retrying until the remainder is valid."""
    # `candidates:` with every entry commented out is null, and means no entries.
    data = {key: value for key, value in deepcopy(document.data).items() if value is not None}
    issues = list(document.issues)
    if isinstance(data.get("tables"), dict) and len(data["tables"]) > MAX_TABLES:
        return ParseResult(
            None, [ValidationIssue(("tables",), f"has over {MAX_TABLES:,} tables. Keep fewer")], set()
        )
    invalid_names: set[str] = set()
    reported: list[ConfigPath] = []
    while True:
        try:
            return ParseResult(
                ProjectConfig.model_validate(data, context={"directory": document.path.parent}),
                issues,
                invalid_names,
            )
        except ValidationError as error:
            details_by_path: dict[ConfigPath, ErrorDetails] = {}
            for details in error.errors():
                details_by_path.setdefault(_get_config_path(data, details), details)
        # Removing an entry causes "missing" errors of its own, which must not be reported.
        issues += [
            ValidationIssue(path, _format_message(details))
            for path, details in details_by_path.items()
            if path not in reported
        ]
        previous_data = deepcopy(data)
        for config_path, details in sorted(
            details_by_path.items(), key=lambda item: str(item[0]), reverse=True
        ):
            is_unknown_key = details["type"] == "extra_forbidden"
            removed_path = (
                config_path
                if is_unknown_key
                else config_path[: 2 if config_path and config_path[0] in _BLOCKS_WITH_ENTRIES else 1]
            )
            reported += [removed_path, removed_path[:-1]] if is_unknown_key else [removed_path]
            _remove_entry(data, removed_path)
            invalid_names |= set() if is_unknown_key else _get_removed_names(previous_data, removed_path)
        data = _PLACEHOLDERS | data
        if data == previous_data:
            return ParseResult(None, issues, invalid_names)


def _get_config_path(data: Any, error: ErrorDetails) -> ConfigPath:
    """Return the error's config path, without the names that pydantic gives to union members."""
    config_path: list[str | int] = []
    for i, part in enumerate(error["loc"]):
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            data = data[part]  # type: ignore[index]
            config_path.append(part)
        elif error["type"] == "missing" and i == len(error["loc"]) - 1:
            config_path.append(part)
    return tuple(config_path)


def _format_message(error: ErrorDetails) -> str:
    error_type, text, value = error["type"], error["msg"], error["input"]
    quoted_value = "nothing" if value is None else f'"{str(value)[:60]}"'
    if error_type == "missing":
        return "is missing. Add it"
    if error_type in _EXPECTED_BY_ERROR_TYPE:
        return f"is {quoted_value}, and should be {_EXPECTED_BY_ERROR_TYPE[error_type]}"
    if error_type == "union_tag_not_found":
        return "needs a `kind`"
    if error_type == "union_tag_invalid":
        return f'there is no kind "{value["kind"]}". Choose from: {text.rpartition(": ")[2]}'.replace("'", "")
    if error_type == "string_pattern_mismatch" or text.startswith(("Input should", "String should")):
        if str(error["loc"][-1]).endswith("_env"):  # the value may hold a password
            return "should be the name of an environment variable. Put the address in that variable"
        return f"is {quoted_value}, and {text.partition(' ')[2]}"
    return text.removeprefix("Value error, ")


def _remove_entry(data: Any, config_path: ConfigPath) -> None:
    for part in config_path[:-1]:
        if isinstance(data, list):
            data = data[int(part)]
        else:
            data = data.get(part) if isinstance(data, dict) else None
    if isinstance(data, dict) and config_path:
        data.pop(config_path[-1], None)


def _get_removed_names(data: dict[str, Any], config_path: ConfigPath) -> set[str]:
    """Return the names that are lost by removing the entry or block at `config_path`."""
    if (
        not config_path
        or config_path[0] not in _BLOCKS_WITH_ENTRIES
        or not isinstance(block := data.get(str(config_path[0])), dict)
    ):
        return set()
    entries = {name: entry for name, entry in block.items() if config_path[1:] in ((), (name,))}
    groups = [entry.get("group") for entry in entries.values() if isinstance(entry, dict)]
    return {*entries, *(name for group in groups if isinstance(group, dict) for name in group)}
