"""A parsed project file, which maps validation issues to their lines."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from featureproof.config.document import ConfigPath, ValidationIssue, YamlDocument, read_document
from featureproof.config.parsing import parse_config
from featureproof.config.project_config import ProjectConfig
from featureproof.config.validation import find_reference_issues
from featureproof.transforms.core.errors import ConfigError
from featureproof.transforms.engine.scope import FeatureError


@dataclass(frozen=True, eq=False)
class ProjectFile:
    document: YamlDocument
    config: ProjectConfig

    @property
    def directory(self) -> Path:
        return self.document.path.parent

    def format_issues(self, issues: Iterable[ValidationIssue]) -> list[str]:
        """Return a message with a line number per issue. `features.NAME` finds a feature in any block."""
        return self.document.format_issues(
            ValidationIssue(self._resolve_feature_path(issue.config_path), issue.message) for issue in issues
        )

    def raise_if_invalid(self, issues: Iterable[ValidationIssue]) -> None:
        if lines := self.format_issues(issues):
            raise ConfigError(lines)

    @contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Convert a `FeatureError` into a `ConfigError` with the feature's file, line and config path."""
        try:
            yield
        except FeatureError as error:
            raise ConfigError(
                self.format_issues([ValidationIssue(("features", error.feature), error.problem)])
            ) from None

    def _resolve_feature_path(self, config_path: ConfigPath) -> ConfigPath:
        if (
            config_path[:1] == ("features",)
            and len(config_path) > 1
            and config_path[1] in self._feature_paths
        ):
            return (*self._feature_paths[str(config_path[1])], *config_path[2:])
        return config_path

    @cached_property
    def _feature_paths(self) -> dict[str, ConfigPath]:
        return {name: config_path for config_path, name, _ in reversed(self.config.list_feature_entries())}


def parse_project_file(path: str | Path) -> tuple[ProjectFile | None, list[str]]:
    """Return the valid part of the file (`None` if there is none) and a message for each error."""
    document = read_document(path)
    parsed = parse_config(document)
    if parsed.config is None:
        return None, document.format_issues(parsed.issues)
    issues = [*parsed.issues, *find_reference_issues(parsed.config, parsed.invalid_names)]
    return ProjectFile(document, parsed.config), document.format_issues(issues)


def read_project_file(path: str | Path) -> ProjectFile:
    """Return the validated project file, or raise a `ConfigError` that lists every error."""
    file, errors = parse_project_file(path)
    if file is None or errors:
        raise ConfigError(errors)
    return file
