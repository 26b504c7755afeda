"""A definition's tables, prediction rows and labels at one timestamp."""

from functools import cached_property, partial

import pandas as pd

from featureproof.config.prediction_task import OutcomeWindow
from featureproof.datasets.grid import check_grid_size, sort_grid_rows
from featureproof.datasets.labels import Labels, compute_labels
from featureproof.datasets.outcomes import compute_outcomes
from featureproof.datasets.prediction_rows import build_prediction_rows
from featureproof.execution.catalog import TableCatalog
from featureproof.execution.partitioned_provider import PartitionedProvider
from featureproof.io.text_models import load_text_model
from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.concatenation import concat_frames
from featureproof.transforms.core.schema import TableSchema, infer_schema, merge_schemas
from featureproof.transforms.core.timestamps import Timestamps
from featureproof.transforms.engine.scope import FeatureInputs, LabelledRows, Scope
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.versioned_table import VersionedTable


class Dataset:
    """Tables, prediction rows and labels as of `timestamp`. Each is read or computed on first use."""

    def __init__(self, catalog: TableCatalog, timestamp: int) -> None:
        self.catalog, self.timestamp = catalog, timestamp
        self.reader, self.definition = catalog.reader, catalog.reader.definition
        self.inputs = FeatureInputs(
            self.definition.graph,
            catalog.versioned_tables,
            self._build_labelled_rows,
            partial(load_text_model, directory=self.reader.directory),
            provider=PartitionedProvider(catalog),
            build_rows=lambda timestamp: Dataset(catalog, timestamp).scope.rows,
            schemas=LazyMapping(self.definition.tables, partial(_resolve_schema, catalog)),
        )

    @property
    def known_until(self) -> int:
        """Rows that became known after this are left out."""
        return self.timestamp

    @property
    def max_as_of(self) -> int:
        """The latest `as_of` of a row. Later than the newest label event, no row can have a label."""
        label = self.definition.question.label
        if label and label.events:
            table = label.events.of.partition(".")[0]
            return min(
                self.timestamp,
                max(
                    0,
                    *self.catalog.map_partitions(
                        table, partial(VersionedTable.get_latest_event_time, timestamp=self.timestamp)
                    ),
                ),
            )
        return self.timestamp

    @property
    def loaded_table_names(self) -> list[str]:
        """The names of the tables that have been loaded so far."""
        return list(self.catalog.tables.loaded)

    @property
    def has_labels(self) -> bool:
        """Whether the labels have been computed."""
        return "labels" in vars(self)

    @cached_property
    def scope(self) -> Scope:
        """The scope over every prediction row."""
        return Scope(self.inputs, self._build_rows())

    @cached_property
    def labels(self) -> Labels:
        return self.compute_labels(self.scope)

    def compute_labels(self, scope: Scope) -> Labels:
        """Return the labels of the rows in `scope`, a scope over `inputs`, as settled by `timestamp`."""
        return compute_labels(self.definition, scope, self.timestamp, self.catalog)

    def compute_outcomes(
        self, scope: Scope, options: OutcomeWindow, events: Window
    ) -> tuple[Floats, Timestamps]:
        """Return the outcome of each row in `scope`, a scope over `inputs`, and its settle time."""
        return compute_outcomes(scope, options, events, self.catalog)

    def _build_rows(self) -> pd.DataFrame:
        """Build the prediction rows: a grid one partition at a time, or a table's own rows all at once."""
        catalog, question = self.catalog, self.definition.question
        table, columns = question.required_rows.table, self.reader.row_columns
        build_rows = partial(
            build_prediction_rows,
            catalog.definition,
            columns=columns,
            max_as_of=self.max_as_of,
            seen_until=self.known_until,
        )
        # Entities that were always known join the grid where the earliest of all others does.
        is_undated = self.definition.tables[table].static and not question.required_rows.since
        if question.required_rows.as_of or is_undated or catalog.tables[table].count == 1:
            return build_rows(self.inputs.tables[table])
        parts = []
        for part in catalog.map_partitions(table, build_rows, by=question.entity):
            parts.append(part)
            check_grid_size(self.definition, sum(map(len, parts)))
        return sort_grid_rows(concat_frames(parts), question.entity)

    def _build_labelled_rows(self) -> LabelledRows:
        return LabelledRows(self.scope.rows, self.labels.value, self.labels.settled).take_rows(
            self.labels.is_known
        )


def _resolve_schema(catalog: TableCatalog, table: str) -> TableSchema:
    return merge_schemas(
        catalog.map_partitions(table, lambda versioned_table: infer_schema(versioned_table.frame))
    )
