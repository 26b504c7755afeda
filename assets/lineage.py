"""The columns that a feature reads, including those that decide which rows are visible at `as_of`."""

from collections import defaultdict
from collections.abc import Iterator

import dagster as dg

from featureproof.assets.metadata import to_table_metadata
from featureproof.pipeline.step_names import get_source_step
from featureproof.transforms.core.sql import get_referenced_columns
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.temporal.declaration import TableDeclaration

AS_OF = Edge("row", column="as_of")
_DECLARED_ROLES = {
    "happened_at": "event time",
    "known_at": "time it became known",
    "valid_to": "end of version",
    "sequence": "order of versions",
    "deleted": "deletion flag",
}


def list_direct_sources(graph: FeatureGraph, name: str) -> list[tuple[str, str]]:
    """Return the step name and column of each direct input of feature `name`."""
    return [(get_source_step(edge), _get_column_name(edge)) for edge, _ in _iter_reads(graph, name)]


def describe_direct_sources(graph: FeatureGraph, name: str) -> str:
    """Return a Markdown list of the columns that feature `name` reads directly, by source."""
    columns: defaultdict[str, list[str]] = defaultdict(list)
    for step_name, column in dict.fromkeys(list_direct_sources(graph, name)):
        columns[step_name].append(_to_code_span(column))
    return "\n".join(
        f"- From {_to_code_span(step_name)}: {', '.join(names)}" for step_name, names in columns.items()
    )


def tabulate_source_columns(graph: FeatureGraph, name: str) -> dg.MetadataValue:
    """Return a table of the columns that feature `name` reads, directly or through other features.

    Dagster's open-source UI does not draw `dagster/column_lineage`, but it does draw a table.
    """
    roles: defaultdict[Edge, dict[str, None]] = defaultdict(dict)
    for feature in reversed(graph.get_upstream_features([name])):
        for edge, role in _iter_reads(graph, feature):
            roles[edge][role if feature == name else f"{role} (in {feature})"] = None
    return to_table_metadata(
        [
            {"source": get_source_step(edge), "column": _get_column_name(edge), "used as": ", ".join(names)}
            for edge, names in sorted(roles.items(), key=lambda item: (item[0].source == "row", item[0].name))
        ]
    )


def _iter_reads(graph: FeatureGraph, name: str) -> Iterator[tuple[Edge, str]]:
    """Yield each column that feature `name` reads directly, with its role."""
    edges = graph.get_edges(name)
    reads = [
        (edge, "join key" if edge.is_join_key else "value")
        for edge in edges
        if edge.column or edge.source == "label"
    ]
    for table in dict.fromkeys(edge.name for edge in edges if edge.source == "table"):
        declared = _iter_declared_columns(graph.tables[table])
        reads += [(Edge("table", table, column), role) for column, role in declared]
    if any(edge.source in ("table", "row") for edge in edges):
        reads.append((AS_OF, "prediction time"))
    for edge, role in reads:
        yield edge, role
        if edge.source == "table" and edge.column:
            for column in sorted(graph.tables[edge.name].get_upstream_columns([edge.column]) - {edge.column}):
                yield Edge("table", edge.name, column), f"input of {edge.column}"


def _iter_declared_columns(table: TableDeclaration) -> Iterator[tuple[str, str]]:
    """Yield the columns of `table` that determine which rows are visible, with their roles."""
    for option, role in _DECLARED_ROLES.items():
        if column := getattr(table, option):
            yield column, role
    for column in table.key or ():
        yield column, "row key"
    for column in get_referenced_columns(table.where) if table.where else ():
        yield column, "row filter"


def _to_code_span(text: str) -> str:
    """Return `text` as a Markdown code span, with a delimiter longer than any run of backticks in it."""
    delimiter = "`" * (text.count("`") + 1)
    return f"{delimiter} {' '.join(text.split())} {delimiter}"


def _get_column_name(edge: Edge) -> str:
    return edge.column or "label"
