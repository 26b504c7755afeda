"""Reading a feature's input as timestamps."""

from featureproof.transforms.core.timestamps import Timestamps, parse_timestamps
from featureproof.transforms.engine.scope import Scope


def get_timestamps(scope: Scope, reference: str) -> Timestamps:
    """Return `reference` per row in microseconds, with `NULL_TIMESTAMP` for null.

    Text without an offset is in its table's timezone, or else the project's.
    """
    if reference == "as_of":
        return scope.as_of
    edge = scope.graph.resolve_reference(reference)
    timezone = scope.graph.get_table(edge.name).timezone if edge.source == "table" else None
    return parse_timestamps(scope.column(reference), timezone or scope.graph.timezone, reference).start
