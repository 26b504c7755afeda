"""YAML parsing of the project file, with a line number for every value."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from featureproof.config.invisible_characters import (
    describe_character,
    describe_invisible_characters,
    find_misplaced_character,
)
from featureproof.transforms.core.errors import ConfigError, FeatureproofError

PROJECT_FILE = "featureproof.yaml"
MAX_BYTES = 500_000
MAX_VALUES = 200_000
MAX_DEPTH = 20
MAX_CHARACTERS = 4 * MAX_BYTES
MAX_ISSUES = 100

_TAG_PREFIX = "tag:yaml.org,2002:"

ConfigPath = tuple[str | int, ...]
"""The keys and list indices that lead to a value."""


@dataclass(frozen=True)
class ValidationIssue:
    """An error in the project file, and the path of the value that causes it."""

    config_path: ConfigPath
    message: str


@dataclass
class YamlDocument:
    """A parsed YAML file: its data, the line number of each config path, and its syntax issues."""

    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[ConfigPath, int] = field(default_factory=dict)
    issues: list[ValidationIssue] = field(default_factory=list)
    invisible_characters: dict[int, str] = field(default_factory=dict)
    """By line number, a description of an invisible character that may cause an issue on that line."""

    def format_issues(self, issues: Iterable[ValidationIssue]) -> list[str]:
        """Return up to `MAX_ISSUES` messages with file, line and config path, in line order."""
        line_by_message = {}
        for issue in issues:
            line = self._get_line_number(issue.config_path)
            dotted_path = "".join(
                f"[{part}]" if isinstance(part, int) else f".{part}" for part in issue.config_path
            )
            location = " ".join(filter(None, [f"{self.path.name}:{line}", dotted_path[1:]]))
            ending = "" if issue.message.endswith((".", "?")) else "."
            if line in self.invisible_characters and issue not in self.issues:
                ending += f" {self.invisible_characters[line]}"
            line_by_message[f"{location}: {issue.message}{ending}"] = line
        messages = sorted(line_by_message, key=line_by_message.__getitem__)
        overflow = (
            [f"{self.path.name}: there are more. Correct these first."] if messages[MAX_ISSUES:] else []
        )
        return messages[:MAX_ISSUES] + overflow

    def raise_if_invalid(self, issues: Iterable[ValidationIssue]) -> None:
        if lines := self.format_issues(issues):
            raise ConfigError(lines)

    def _get_line_number(self, config_path: ConfigPath) -> int:
        return next(
            (
                self.lines[config_path[:n]]
                for n in range(len(config_path), 0, -1)
                if config_path[:n] in self.lines
            ),
            1,
        )


def resolve_project_path(path: str | Path) -> Path:
    """Return the absolute path of the project file. A directory means its `featureproof.yaml`."""
    path = Path(path).absolute()
    return path / PROJECT_FILE if path.is_dir() else path


def read_document(path: str | Path) -> YamlDocument:
    """Parse the project file as YAML 1.2. Dates stay text; duplicate keys are recorded in `issues`."""
    document = YamlDocument(resolve_project_path(path))
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    name = document.path.name
    content = _read_content(document.path)
    document.invisible_characters = invisible_by_line = describe_invisible_characters(content)
    try:
        root = yaml.compose(content)
        data = None if root is None else _NodeReader(yaml, document).read_value(root, ())
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if "depth" in problem:
            problem = f"it nests more than {MAX_DEPTH} levels deep"
        line = mark.line + 1 if mark else min(invisible_by_line, default=1)
        hints = [
            "Check the indentation and brackets, quote text that holds `: ` or starts with a symbol, and "
            "save as UTF-8."
        ]
        if invisible_by_line:
            hints.insert(0, invisible_by_line[min(invisible_by_line, key=lambda number: abs(number - line))])
        raise FeatureproofError(
            f"{name}:{line}: this is not valid YAML: {problem}. {' '.join(hints)}"
        ) from None
    except (ValueError, AssertionError, OverflowError) as error:  # ruamel, on odd directives and escapes
        raise FeatureproofError(f"{name}: this is not valid YAML 1.2: {error}. Correct it.") from None
    if not isinstance(data, dict):
        if invisible_by_line:
            document.raise_if_invalid(document.issues)
        raise FeatureproofError(
            f"{name}:1: expected keys such as `tables:`. `featureproof init` drafts them."
        )
    document.data = data
    return document


def _read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FeatureproofError(
            f"{path}: {error.strerror}. Name a project file, or draft one with `featureproof init`."
        ) from None
    if len(content) > MAX_BYTES:
        raise FeatureproofError(f"{path.name} is over {MAX_BYTES:,} bytes. Is it really the project file?")
    return content


class _NodeReader:
    def __init__(self, yaml: YAML, document: YamlDocument) -> None:
        self._yaml = yaml
        self._document = document
        self._value_count = self._character_count = 0

    def read_value(self, node: Node, config_path: ConfigPath) -> Any:
        self._check_size_limits(node, config_path)
        self._document.lines.setdefault(config_path, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self._read_mapping(node, config_path)
        if isinstance(node, SequenceNode):
            return [self.read_value(item, (*config_path, i)) for i, item in enumerate(node.value)]
        self._check_whitespace(node, config_path)
        tag = str(node.tag).removeprefix(_TAG_PREFIX)
        if tag in ("int", "float", "bool", "null"):
            try:
                return self._yaml.constructor.construct_object(node)
            except ValueError, KeyError, IndexError:
                return node.value
        if tag not in ("str", "timestamp", "value", "merge"):
            self._document.issues.append(
                ValidationIssue(config_path, f"the tag {node.tag} is not supported. Quote the text")
            )
        return node.value

    def _check_whitespace(self, node: Any, config_path: ConfigPath) -> None:
        """Record an invisible character that YAML took for part of an unquoted key or value."""
        if not node.style and (character := find_misplaced_character(node.value)):
            message = (
                f"{node.value[:60]!r} on line {node.start_mark.line + 1} has the invisible character "
                f"{describe_character(character)}. Delete it, or replace it with an ordinary space. "
                "To keep it, quote the text"
            )
            self._document.issues.append(ValidationIssue(config_path, message))

    def _check_size_limits(self, node: Node, config_path: ConfigPath) -> None:
        self._value_count += 1
        self._character_count += len(node.value) if isinstance(node.value, str) else 0
        if (
            self._value_count > MAX_VALUES
            or self._character_count > MAX_CHARACTERS
            or len(config_path) > MAX_DEPTH
        ):
            limits = f"{MAX_VALUES:,} values, {MAX_CHARACTERS:,} characters or {MAX_DEPTH} levels"
            message = f"with its aliases written out, the file has over {limits}. Make it smaller"
            self._document.raise_if_invalid([ValidationIssue(config_path[:2], message)])

    def _read_mapping(self, node: MappingNode, config_path: ConfigPath) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            self._check_size_limits(key, config_path)
            if not isinstance(key.value, str):
                self._document.issues.append(
                    ValidationIssue(config_path, "a key must be a name, not a list or block")
                )
                continue
            key_path = (*config_path, key.value)
            self._check_whitespace(key, key_path)
            if str(key.tag) == f"{_TAG_PREFIX}merge":
                others = self.read_value(value, key_path)
                for other in others if isinstance(others, list) else [others]:
                    merged = (other if isinstance(other, dict) else {"<<": other}) | merged
            elif key.value in entries:
                first, self._document.lines[key_path] = (
                    self._document.lines[key_path],
                    key.start_mark.line + 1,
                )
                self._document.issues.append(
                    ValidationIssue(key_path, f"repeats the key on line {first}. Keep one")
                )
            else:
                self._document.lines[key_path] = key.start_mark.line + 1
                entries[key.value] = self.read_value(value, key_path)
        return merged | entries
