"""Reading the columns of a table that a project uses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from featureproof.config.definition import ColumnUse, ModelDefinition
from featureproof.config.document import ValidationIssue
from featureproof.config.project_file import ProjectFile
from featureproof.config.table import TableConfig
from featureproof.ingestion.label_masking import list_settle_columns
from featureproof.ingestion.schemas import Schemas, cast_table_frame, get_source_schema, restore_booleans
from featureproof.ingestion.validity_columns import find_validity_columns, is_tool_end_column
from featureproof.io.read import normalize_frame, read_table
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.core.schema import TableSchema
from featureproof.transforms.core.sql import get_referenced_columns
from featureproof.transforms.engine.graph import Edge


@dataclass(frozen=True, eq=False)
class TableReader:
    """Reads the source columns of a definition's tables that `uses` require."""

    definition: ModelDefinition
    uses: list[ColumnUse]
    directory: Path
    file: ProjectFile | None = None
    """The project file, to locate errors in. A stored model that runs on its own has none."""
    frames: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Frames that replace the sources of tables, by table name."""
    schemas: Schemas = field(default_factory=dict)
    """The column types that the serving models were trained on."""
    requires_valid_to: bool = False
    """Whether a well-known end column that is not declared as `valid_to` is an error."""

    def get_schema(self, name: str) -> TableSchema:
        """Return the stored and declared types of the source columns of the table `name`."""
        return get_source_schema(self.schemas, name, self.definition.tables[name])

    @cached_property
    def row_columns(self) -> list[str]:
        """The columns of the prediction row that are read, other than `as_of`."""
        names = _list_column_names(use for use in self.uses if use.edge.source == "row")
        return [name for name in names if name != "as_of"]

    def get_required_columns(self, name: str) -> list[ColumnUse]:
        """Return the uses of the source columns of the table `name`, with derived columns expanded."""
        table = self.definition.tables[name]
        derived: set[str] = set()
        required = []
        for column, sql in table.columns.items():
            config_path = ("tables", name, "columns", column)
            sources = [source for source in get_referenced_columns(sql) if source.casefold() not in derived]
            required += [ColumnUse(Edge("table", name, source), config_path) for source in sources]
            derived.add(column.casefold())
        used = [use for use in self.uses if use.edge.source == "table" and use.edge.name == name]
        for use in [*_iter_declared_uses(name, table), *used]:
            if use.edge.column and use.edge.column.casefold() not in derived:
                required.append(use)
        return required + self._get_label_masking_uses(name, required)

    def _get_label_masking_uses(self, name: str, required: list[ColumnUse]) -> list[ColumnUse]:
        """Return the extra columns that a second table over the label's source needs for settle times.

        A table without time columns is stored with all of its columns, including the label.
        """
        rows, hidden = self.definition.question.rows, self.definition.get_masked_columns(name)
        table = self.definition.tables[name]
        read = (
            hidden if table.static or table.overwritten else map(str.casefold, _list_column_names(required))
        )
        if not rows or name == rows.table or hidden.isdisjoint(read):
            return []
        settle_columns = list_settle_columns(self.definition)
        label_uses = (
            use for use in self.get_required_columns(rows.table) if use.edge.column in settle_columns
        )
        return [
            ColumnUse(Edge("table", name, use.edge.column), ("tables", name), use.role) for use in label_uses
        ]

    def read_table(self, name: str, *, all_columns: bool = False) -> pd.DataFrame:
        """Return the source rows of the table `name`, with the required columns or with all of them."""
        names = _list_column_names(self.get_required_columns(name))
        if name in self.frames:
            frame = normalize_frame(
                self.frames[name], table=name, names=names, keys=self.get_column_roles(name)["keys"]
            )
            header = list(frame.columns)
            frame = (
                frame
                if all_columns
                else frame.take([index for index, column in enumerate(header) if column in names], axis=1)
            )
            frame = cast_table_frame(
                frame, name, self.definition, self.get_schema(name), self.get_column_roles(name)
            )
        else:
            source = self.definition.tables[name]
            frame = read_table(
                source,
                self.directory,
                table=name,
                files=None,
                **self.get_column_roles(name),
                only_named=not all_columns,
            )
            header = frame.attrs.pop("header")
            frame = restore_booleans(name, self.get_schema(name), frame)
        self.require_columns(name, header)
        return frame

    def get_column_roles(self, name: str) -> dict[str, list[str]]:
        """Return the columns to read (`names`), and which are times, keys, booleans or text."""
        required = self.get_required_columns(name)
        return {
            "names": _list_column_names(required),
            "times": _list_column_names(use for use in required if use.role == "time"),
            "keys": _list_column_names(use for use in required if use.edge.is_join_key),
            "booleans": _list_column_names(use for use in required if use.role == "flag"),
            "texts": [column for column, entry in self.get_schema(name).items() if entry.type == "text"],
        }

    def require_columns(self, name: str, header: list[str]) -> None:
        """Raise unless `header` has every required column of the table `name`."""
        present = {column.casefold() for column in header}
        choices = [*header, *self.definition.tables[name].columns]
        issues = [
            ValidationIssue(
                use.config_path, f'{name} has no column "{column}". {suggest_correction(column, choices)}'
            )
            for use in self.get_required_columns(name)
            if (column := str(use.edge.column)).casefold() not in present
        ]
        if self.requires_valid_to:
            issues += _find_undeclared_end(name, self.definition.tables[name], header)
        if issues and self.file:
            self.file.raise_if_invalid(issues)
        if issues:
            raise FeatureproofError("\n".join(dict.fromkeys(issue.message for issue in issues)))


def _iter_declared_uses(name: str, table: TableConfig) -> Iterator[ColumnUse]:
    for column in table.key or []:
        yield ColumnUse(Edge("table", name, column, is_join_key=True), ("tables", name, "key"))
    for option in ("happened_at", "known_at", "valid_to"):
        yield ColumnUse(Edge("table", name, getattr(table, option)), ("tables", name, option), "time")
    yield ColumnUse(Edge("table", name, table.sequence), ("tables", name, "sequence"))
    yield ColumnUse(Edge("table", name, table.deleted), ("tables", name, "deleted"), "flag")
    for column in get_referenced_columns(table.where) if table.where else ():
        yield ColumnUse(Edge("table", name, column), ("tables", name, "where"))
    for column in table.checks:
        yield ColumnUse(Edge("table", name, column), ("tables", name, "checks", column))


def _find_undeclared_end(name: str, table: TableConfig, header: list[str]) -> Iterator[ValidationIssue]:
    """Yield an issue if `header` has a column that ends versions, and `valid_to` is not declared."""
    start, end = find_validity_columns(header)
    if table.valid_to or end is None:
        return
    declared = {column.casefold() for column in table.get_upstream_columns(table.declared_columns)}
    if table.overwritten and end.casefold() in declared:  # `where` selects the open versions
        return
    if is_tool_end_column(end) or (start and start.casefold() in declared):
        hint = f"`known_at: {start}` and " if start and not table.time_columns else ""
        yield ValidationIssue(
            ("tables", name),
            f'{name} has the column "{end}", which ends a version, but no `valid_to`, so a closed row would '
            f"be served for ever. Declare {hint}`valid_to: {end}`",
        )


def _list_column_names(uses: Iterable[ColumnUse]) -> list[str]:
    return list(dict.fromkeys(str(use.edge.column) for use in uses))
