"""The search space: a prediction row's columns, and the tables that it can look up or aggregate."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from featureproof.discovery.profiling.columns import ColumnProfile, profile_columns
from featureproof.discovery.profiling.foreign_keys import find_foreign_keys
from featureproof.discovery.search.dataset import SearchDataset
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction

Join = dict[str, str]


@dataclass(frozen=True)
class Grouping:
    """The join by which a table's events are aggregated for a prediction row."""

    by: Join
    is_direct: bool
    """Whether the join needs no intermediate table."""


@dataclass(frozen=True, eq=False)
class SearchSpace:
    dataset: SearchDataset
    excluded: Collection[str]
    """The tables, `table.column` and `row.column` references given in `--without`."""
    known_at_as_of: Collection[str]
    """The `row.column` references given in `--with`, which the user declares to be known at `as_of`."""

    def __post_init__(self) -> None:
        row_references = [f"row.{name}" for name in self._row_profiles]
        columns = [f"{name}.{column}" for name, frame in self._frames.items() for column in frame]
        _require_known_names("--without", self.excluded, ["row", *row_references, *self._frames, *columns])
        _require_known_names("--with", self.known_at_as_of, ["row", *row_references])

    @property
    def entity(self) -> list[str]:
        return self.dataset.definition.question.entity

    @cached_property
    def row_columns(self) -> dict[str, ColumnProfile]:
        """The prediction row's columns that features may read."""
        return {
            name: column
            for name, column in self._row_profiles.items()
            if name in self.entity
            or (self._is_row_column_allowed(name) and f"row.{name}" not in self.late_columns)
        }

    @cached_property
    def late_columns(self) -> list[str]:
        """The row's numeric and time columns, if its table declares that rows are known after `as_of`.

        Two of them can jointly reveal the label, like an actual and a planned time, whereas the leakage
        screen tests one column at a time.
        """
        if not self.dataset.rows_arrive_late or "row" in self.known_at_as_of:
            return []
        as_of_column = self.dataset.definition.question.required_rows.as_of
        return [
            f"row.{name}"
            for name, column in self._row_profiles.items()
            if column.role != "category" and column.has_variation and name != as_of_column
            if self._is_row_column_allowed(name) and f"row.{name}" not in self.known_at_as_of
        ]

    @cached_property
    def tables(self) -> dict[str, dict[str, ColumnProfile]]:
        return {
            name: {
                column: profile
                for column, profile in profile_columns(frame, self._key_columns).items()
                if self._is_allowed(name, column)
            }
            for name, frame in self._frames.items()
            if name not in self.excluded
        }

    def get_frame(self, table: str) -> pd.DataFrame:
        return self._frames[table]

    def get_value_columns(self, table: str) -> list[ColumnProfile]:
        """Return the non-constant columns of `table`, except keys and versioning columns."""
        table_config = self.dataset.definition.tables[table]
        identifying_columns = {
            *(table_config.key or []),
            *self.entity,
            table_config.deleted,
            *table_config.tie_breakers,
        }
        return [
            profile
            for name, profile in self.tables[table].items()
            if name not in identifying_columns and profile.has_variation
        ]

    @cached_property
    def lookups(self) -> list[tuple[str, Join]]:
        """The tables in which a prediction row matches at most one row, each with the join."""
        rows, rows_config = (
            self.dataset.examples.scope.rows[list(self.row_columns)],
            self.dataset.definition.question.required_rows,
        )
        return [
            (name, join)
            for name in self.tables
            if (key := self._get_lookup_key(name)) and not (rows_config.as_of and name == rows_config.table)
            for join in find_foreign_keys(rows, name, self._frames[name], key)
        ]

    def is_implied(self, table: str, join: Join) -> bool:
        """Return whether `join` is the default join of a `table.column` reference."""
        return join == {name: name for name in self.dataset.definition.graph.get_join_key(table)}

    def list_groupings(self, table: str) -> Iterator[Grouping]:
        """Yield joins on the entity, its parts, other shared categories, and looked-up categories."""
        grouping_columns = self._list_grouping_columns(table)
        entity_join = {grouping_columns[name]: name for name in self.entity if name in grouping_columns}
        if entity_join:
            yield Grouping(entity_join, True)
        for name, column in self.row_columns.items():
            is_entity_part = name in self.entity and len(entity_join) > 1
            if name in grouping_columns and (
                is_entity_part or (name not in self.entity and column.is_recurring_category)
            ):
                yield Grouping({grouping_columns[name]: name}, grouping_columns[name] == name)
        for lookup_table, join in self.lookups:
            if lookup_table == table or not self.is_implied(lookup_table, join):
                continue
            remaining_join = {left: right for left, right in entity_join.items() if right not in join}
            for column in self.get_value_columns(lookup_table):
                reference = f"{lookup_table}.{column.name}"
                has_join_columns = set(join) <= set(self.tables[table])
                if column.role == "category" and (
                    left := reference if has_join_columns else grouping_columns.get(column.name)
                ):
                    if has_join_columns and not column.is_recurring_category:
                        continue
                    yield Grouping({left: reference}, not entity_join)
                    if remaining_join:
                        yield Grouping(remaining_join | {left: reference}, False)

    def _list_grouping_columns(self, table: str) -> dict[str, str]:
        """Return the columns by which `table` can be grouped, each with its reference in `by`."""
        references: dict[str, str] = {}
        for other_table, columns in self.tables.items():
            key = self.dataset.definition.tables[other_table].key
            if other_table != table and key and key != ["id"] and set(key) <= set(self.tables[table]):
                references |= {name: f"{other_table}.{name}" for name in self.entity if name in columns}
        category_columns = {
            to_snake_case(name): name
            for name, profile in self.tables[table].items()
            if profile.role == "category"
        }
        references |= {
            name: category_columns[to_snake_case(name)]
            for name in self.row_columns
            if to_snake_case(name) in category_columns
        }
        return {name: name for name in category_columns.values()} | references

    def _get_lookup_key(self, table: str) -> list[str]:
        table_config = self.dataset.definition.tables[table]
        if table_config.key or table_config.happened_at:
            return table_config.key or []
        entity_columns = [name for name in self.entity if name in self.tables[table]]
        has_duplicates = (
            table_config.static and entity_columns and self._frames[table].duplicated(entity_columns).any()
        )
        return [] if has_duplicates else entity_columns

    def _is_allowed(self, table: str, column: str) -> bool:
        return table not in self.excluded and f"{table}.{column}" not in self.excluded

    def _is_row_column_allowed(self, column: str) -> bool:
        table = self.dataset.definition.question.required_rows.table
        return self._is_allowed("row", column) and f"{table}.{column}" not in self.excluded

    @cached_property
    def _row_profiles(self) -> dict[str, ColumnProfile]:
        return profile_columns(self.dataset.examples.scope.rows.drop(columns="as_of"), self._key_columns)

    @cached_property
    def _frames(self) -> dict[str, pd.DataFrame]:
        return {name: table.frame for name, table in self.dataset.examples.scope.world.tables.items()}

    @cached_property
    def _key_columns(self) -> set[str]:
        tables = self.dataset.definition.tables.values()
        return {*self.entity, *(name for table in tables for name in table.key or [])}


def _require_known_names(flag: str, names: Collection[str], known_names: list[str]) -> None:
    for name in names:
        if name not in known_names:
            raise FeatureproofError(f'{flag}: there is no "{name}". {suggest_correction(name, known_names)}')
