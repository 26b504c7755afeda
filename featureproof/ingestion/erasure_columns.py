"""Which columns of a table hold the values of a prediction row's columns."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from featureproof.config.definition import ModelDefinition
from featureproof.config.experiment import ExperimentOptions
from featureproof.transforms.kinds.lookup import Lookup
from featureproof.transforms.kinds.window import Window

type Columns = tuple[str, ...]


def find_table_columns(
    definition: ModelDefinition,
    experiment: ExperimentOptions,
    table: str,
    names: Sequence[str],
    *,
    joined_only: bool,
) -> list[Columns]:
    """Return each tuple of columns of `table` that corresponds to the prediction row's columns `names`.

    A column corresponds if a join pairs the two. So does a column of the same name, unless `joined_only`
    is set or the joins show that it identifies something else, as `id` may in each table.
    """
    if table == definition.question.required_rows.table and joined_only:
        return []
    pairs = set(_iter_join_pairs(definition, experiment, table))
    key = definition.tables[table].key or []
    choices = []
    for name in names:
        joined = {right_key for right_key, left_key in pairs if left_key == f"row.{name}"}
        has_other_meaning = any(right_key == name for right_key, _ in pairs) or (joined and key == [name])
        by_name = not has_other_meaning and (not joined_only or key == list(names))
        is_rows_table = table == definition.question.required_rows.table
        choices.append(sorted(joined | {name} if by_name or is_rows_table else joined))
    return list(product(*choices))


def find_identifier_columns(definition: ModelDefinition, unit: Collection[str]) -> list[str]:
    """Return the columns that can name an entity: the entity, the `unit`, table keys and join columns."""
    keys = [name for table in definition.tables.values() for name in table.key or []]
    joins = [use.edge.column for use in definition.iter_uses() if use.edge.is_join_key and use.edge.column]
    return list(dict.fromkeys([*definition.question.entity, *unit, *keys, *joins]))


def _iter_join_pairs(
    definition: ModelDefinition, experiment: ExperimentOptions, table: str
) -> Iterator[tuple[str, str]]:
    """Yield the column of `table` and the reference that it is joined to, for every join."""
    graph, label = definition.graph, definition.question.label
    unit = experiment.unit or definition.question.entity
    outcomes = [window for outcome in experiment.outcomes.values() for window in outcome.build_windows(unit)]
    for kind in [*definition.features.values(), label and label.events, *outcomes]:
        if isinstance(kind, Window | Lookup) and kind.of.partition(".")[0] == table:
            yield from (
                (right_key, graph.qualify_left_key(left_key))
                for right_key, left_key in kind.get_join_columns(graph).items()
            )
