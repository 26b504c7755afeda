"""Validation of the references between the project file's blocks. It reads no data."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from featureproof.config.definition import ColumnUse, ModelDefinition
from featureproof.config.document import MAX_ISSUES, ConfigPath, ValidationIssue
from featureproof.config.experiment import ExperimentOptions
from featureproof.config.project_config import ProjectConfig
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sql import get_referenced_columns
from featureproof.transforms.engine.graph import LABEL, Edge

MAX_FEATURES = 5_000
MAX_COLUMNS = 20_000


def iter_experiment_uses(config: ProjectConfig, definition: ModelDefinition) -> Iterator[ColumnUse]:
    """Yield every read by the `experiment:` block."""
    options, graph = config.experiment, definition.graph
    unit = options.unit or definition.question.entity
    yield from iter_assignment_uses(options, definition)
    for config_path, outcome in options.outcomes.items():
        for window in outcome.build_windows(unit):
            yield from definition.expand_edges(window.get_edges(graph), ("experiment", *config_path))


def iter_assignment_uses(options: ExperimentOptions, definition: ModelDefinition) -> Iterator[ColumnUse]:
    """Yield the reads that assign a row to an arm."""
    unit = options.unit or definition.question.entity
    columns = [Edge("row", column=name, is_join_key=True) for name in unit]
    yield from definition.expand_edges(columns, ("experiment", "unit"))
    if assignments := options.assignments:
        definition.graph.get_table(assignments.table)
        column_names = [
            *unit,
            assignments.arm,
            assignments.candidate,
            *(get_referenced_columns(assignments.where) if assignments.where else ()),
        ]
        for name in filter(None, column_names):
            yield ColumnUse(
                Edge("table", assignments.table, name, is_join_key=True), ("experiment", "assignments")
            )


def find_reference_issues(config: ProjectConfig, invalid_names: set[str]) -> list[ValidationIssue]:
    """Return every invalid reference, except those caused by removing the entries `invalid_names`."""
    if size_issue := _find_size_issue(config):
        return [size_issue]
    rows, label = config.question.rows, config.question.label
    collector = _IssueCollector(
        ModelDefinition.from_config(config), invalid_names, list(_iter_name_issues(config))
    )
    if rows:
        with collector.collect_at(("question", "rows", "table")):
            collector.definition.graph.get_table(rows.table)
    if not collector.is_resolved:
        collector.drop_rows_and_label()
    definition = collector.definition
    for config_path, name, _ in config.list_feature_entries():
        if len(collector.issues) > MAX_ISSUES:
            return collector.issues
        with collector.collect_at((*config_path, "of")) as edges:
            edges += definition.graph.get_edges(name)
    with collector.collect_at(("question", "label")) as edges:
        edges += [use.edge for use in definition.iter_task_uses()]
    with collector.collect_at(("experiment",)) as edges:
        edges += [use.edge for use in iter_experiment_uses(config, definition)]
    if label and label.column and not rows and "rows" not in invalid_names:
        hint = "such as {table: loans, as_of: applied_at}"
        message = f"a label `column` needs `rows` to name its table, {hint}"
        collector.issues.append(ValidationIssue(("question", "label"), message))
    if collector.is_resolved:
        collector.issues += [*_iter_cycle_issues(config, definition), *_iter_time_issues(config, definition)]
    for column in config.checks:
        if len(collector.issues) > MAX_ISSUES:
            break
        with collector.collect_at(("checks", column)) as edges:
            edges.append(definition.graph.resolve_reference(column))
    return collector.issues


@dataclass
class _IssueCollector:
    definition: ModelDefinition
    invalid_names: set[str]
    issues: list[ValidationIssue]
    is_resolved: bool = True
    """Whether every reference so far has been resolved."""

    @contextmanager
    def collect_at(self, config_path: ConfigPath) -> Iterator[list[Edge]]:
        """Record an issue at `config_path` for a failed reference, or an invalid edge added to the list."""
        edges: list[Edge] = []
        try:
            yield edges
        except FeatureproofError as error:
            self.is_resolved = False
            if not any(re.search(f'"{re.escape(name)}["_.]', str(error)) for name in self.invalid_names):
                self.issues.append(ValidationIssue(config_path, str(error)))
        for edge in edges:
            is_reported = edge == LABEL and not self.invalid_names.isdisjoint(["rows", "label"])
            if not is_reported and (message := _describe_invalid_read(self.definition, edge)):
                self.issues.append(ValidationIssue(config_path, message))

    def drop_rows_and_label(self) -> None:
        """Remove rows whose table is unknown, and their label, so that the error is reported once."""
        question = self.definition.question.model_copy(update={"rows": None, "label": None})
        self.definition = replace(self.definition, question=question)
        self.invalid_names = self.invalid_names | {"label"}


def _find_size_issue(config: ProjectConfig) -> ValidationIssue | None:
    column_count = 0
    for feature_count, (config_path, name, kind) in enumerate(config.list_feature_entries(), 1):
        column_count += len(kind.outputs(name) or [])
        if feature_count > MAX_FEATURES:
            return ValidationIssue(config_path, f"there are over {MAX_FEATURES:,} features. Keep fewer")
        if column_count > MAX_COLUMNS:
            return ValidationIssue(
                config_path, f"the features make over {MAX_COLUMNS:,} columns. Ask for fewer"
            )
    return None


def _iter_name_issues(config: ProjectConfig) -> Iterator[ValidationIssue]:
    for name in config.tables:
        if name in ("row", "as_of", "") or "." in name:
            yield ValidationIssue(
                ("tables", name), "a table cannot be called row or as_of, or have a dot. Rename it"
            )
    feature_by_column = dict.fromkeys([*config.question.entity, "as_of", "label"], "the rows")
    names: set[str] = set()
    for config_path, name, kind in config.list_feature_entries():
        if name in names or not name.strip():
            yield ValidationIssue(config_path, f'"{name}" is blank or names another feature too. Rename it')
            continue
        names.add(name)
        if kind.replaces and config_path[0] != "candidates":
            yield ValidationIssue(
                (*config_path, "replaces"), "only a candidate can replace a feature. Move it there"
            )
        for column in kind.outputs(name) or []:
            if column in feature_by_column:
                yield ValidationIssue(
                    config_path,
                    f'"{column}" is also a column of {feature_by_column[column]}. Rename or shorten it',
                )
                break
            feature_by_column[column] = name


def _describe_invalid_read(definition: ModelDefinition, edge: Edge) -> str | None:
    """Return why a feature may not read `edge`, or `None` if it may."""
    question = definition.question
    rows = question.rows
    if edge == LABEL and not (rows and question.label):
        return "reads the label, so `question` needs `rows` and `label`. Add them"
    if edge.source != "row" or not rows or edge.column in (None, "as_of", *question.entity):
        return None
    if not rows.as_of:
        return (
            f'these rows have only the entity and as_of, not "{edge.column}". '
            "Read it from a table, as `table.column`, and give a lookup or window `by` columns that exist"
        )
    if reveals_label(definition, rows.table, str(edge.column)):
        return (
            f"row.{edge.column} tells the label, and is not known when the question is asked. "
            f"Past labels can be read with a window over {rows.table}.{edge.column}"
        )
    table = definition.tables[rows.table]
    for name in sorted(table.get_upstream_columns([str(edge.column)]) & table.columns.keys()):
        if name.casefold() in map(str.casefold, get_referenced_columns(table.columns[name])):
            return (
                f'{rows.table} redefines "{name}", so a caller\'s row could hold either value. '
                "Give the derived column a new name"
            )
    return None


def reveals_label(definition: ModelDefinition, table: str, column: str) -> bool:
    """Return whether `column` of `table` is, or derives from, a column masked until the label settles."""
    sources = {name.casefold() for name in definition.tables[table].get_upstream_columns([column])}
    return bool(sources & definition.get_masked_columns(table))


def _iter_cycle_issues(config: ProjectConfig, definition: ModelDefinition) -> Iterator[ValidationIssue]:
    try:
        definition.graph.get_upstream_features(definition.features)
    except FeatureproofError as error:
        config_paths = (
            config_path
            for config_path, name, _ in config.list_feature_entries()
            if f" {name} ->" in str(error)
        )
        yield ValidationIssue(next(config_paths, ()), str(error))


def _iter_time_issues(config: ProjectConfig, definition: ModelDefinition) -> Iterator[ValidationIssue]:
    rows, label, tables = config.question.rows, config.question.label, config.tables
    if label and label.events and not label.settles_after:
        name = label.events.of.partition(".")[0]
        if tables[name].known_at or tables[name].overwritten:
            yield ValidationIssue(
                ("question", "label"),
                f"rows of {name} can arrive late. Say how long to wait, such as `settles_after: 2d`",
            )
    if not rows:
        return
    table = tables[rows.table]
    if table.static and not table.happened_at and not rows.as_of:
        if rows.after_each or rows.active_within:
            yield ValidationIssue(("question", "rows"), f"{rows.table} has no `happened_at`. Add one")
        elif not rows.since:
            yield ValidationIssue(
                ("question", "rows"), f"{rows.table} has no times to start the grid at. Add `since`"
            )
    option = "after_each" if rows.after_each else "active_within"
    if (
        (duration := getattr(rows, option))
        and table.delay
        and table.delay.microseconds >= duration.microseconds
    ):
        yield ValidationIssue(
            ("question", "rows", option),
            f"rows of {rows.table} take {table.delay} to arrive, so none is known within {duration}. "
            "Lengthen it",
        )
    for column in get_referenced_columns(rows.where) if rows.where and rows.as_of else ():
        if reveals_label(definition, rows.table, column):
            yield ValidationIssue(
                ("question", "rows", "where"),
                f'"{column}" tells the label, so it cannot choose rows. Remove it: null labels are skipped',
            )
