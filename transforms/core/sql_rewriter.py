"""Type-directed rewriting of an expression, where DuckDB alone would give a wrong value without an error.

- A literal takes the type of the operand that it is compared with.
- NaN is null wherever it arises, since DuckDB orders NaN above every number.
- float32 keeps its type in comparisons, and is widened for other arithmetic.
- A column holds `infinity` as the last representable day, so tests for infinity recognize that day.
- Local times follow `zoneinfo`: see `sql_timezones`.
"""

import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

import pyarrow as pa

from featureproof.transforms.core.sql_database import get_connection
from featureproof.transforms.core.sql_timezones import NAIVE_TYPES, TIMESTAMPTZ, TimezoneRewriter
from featureproof.transforms.core.sql_tree import (
    REPEATING_MACROS,
    Node,
    bind_large_arguments,
    fill_template,
    format_expression,
    get_children,
    get_function_name,
    get_literal,
    is_large,
    make_literal,
    parse_expression,
    replace_children,
)
from featureproof.transforms.core.timestamps import MAX_NEGATIVE_INFINITY, MIN_POSITIVE_INFINITY

COMPARING_FUNCTIONS = {"nullif", "contains", "list_contains", "list_has", "list_position", "array_contains"}
SELECTING_FUNCTIONS = {"nullif", "ifnull", "greatest", "least"}
"""Functions that return one of their arguments."""
NAN_PROPAGATING_FUNCTIONS = {"+", "-", "*", "/", "abs", "exp", "round", "floor", "ceil", "trunc"}
POWER_FUNCTIONS = {"^", "**", "pow", "power"}
TIME_DIFFERENCE_FUNCTIONS = {"-", "age"}
EQUALITY_TESTS = {
    *("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"),
    *("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"),
}
INTEGER_TYPES = {"BIGINT", "UBIGINT", "HUGEINT", "INTEGER"}
BOOLEAN_SYNONYMS = {"on": "true", "off": "false", "1.0": "true", "0.0": "false"}
"""Spellings that a boolean column accepts when it is read, and that DuckDB does not."""
RESTORE_INFINITY = f"""
    CASE WHEN epoch_us(x) >= {MIN_POSITIVE_INFINITY} THEN 'infinity'
    WHEN epoch_us(x) <= {MAX_NEGATIVE_INFINITY} THEN '-infinity' ELSE x END
"""
NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


@lru_cache(4096)
def rewrite_expression(sql: str, schema: pa.Schema, timezone: str) -> str:
    """Return the SQL to execute for the parsed expression `sql` over `schema`, in `timezone`."""
    rewriter = _Rewriter(schema, timezone)
    return format_expression(rewriter.rewrite(parse_expression(sql), in_comparison=False))


class _Rewriter:
    def __init__(self, schema: pa.Schema, timezone: str) -> None:
        self._relation = get_connection().from_arrow(schema.empty_table())
        self._column_types = dict(zip(schema.names, map(str, self._relation.types), strict=True))
        self._inferred_types: dict[int, tuple[Node, str]] = {}  # holds each node, so its id is not reused
        self._timezones = TimezoneRewriter(timezone, self._infer_type)

    def rewrite(self, node: Node, in_comparison: bool) -> Node:
        """Rewrite `node` bottom-up. `in_comparison` is whether it is inside a comparison's operand."""
        if node["class"] in ("COLUMN_REF", "CONSTANT") or self._shadows_column(node):
            return node
        name = get_function_name(node)
        in_comparison = in_comparison or node["type"].startswith("COMPARE_") or name in COMPARING_FUNCTIONS
        original_children = get_children(node)
        children = [self.rewrite(child, in_comparison) for child in original_children]
        for child in filter(is_large, children):
            self._infer_type(child)  # filling the cache bottom-up keeps `_bind_type`'s recursion shallow
        if indices := _get_common_type_indices(node, len(children)):
            unified = self._unify_types(node, [children[index] for index in indices])
            for index, operand in zip(indices, unified, strict=True):
                children[index] = operand
        if name and name not in SELECTING_FUNCTIONS and not in_comparison:
            children = [self._widen_float32(child) for child in children]
        needs_guard = [
            name not in NAN_PROPAGATING_FUNCTIONS and self._may_be_nan(original, child)
            for original, child in zip(original_children, children, strict=True)
        ]
        if name in REPEATING_MACROS:
            return bind_large_arguments(
                children, lambda operands: replace_children(node, _replace_nan(operands, needs_guard))
            )
        children = _replace_nan(children, needs_guard)
        if name in ("isinf", "isfinite"):
            children = [self._restore_infinity(child) for child in children]
        if name in TIME_DIFFERENCE_FUNCTIONS and len(children) == 2 and any(map(self._is_time, children[1:])):
            children = [self._replace_infinite_time(child) for child in children]
        return self._timezones.rewrite(replace_children(node, children))

    def _infer_type(self, node: Node) -> str:
        """Return the DuckDB type of `node`; empty if it does not bind alone, as in a lambda's body."""
        if node["class"] == "COLUMN_REF":
            return self._column_types.get(node["column_names"][0], "")
        if node["class"] == "CONSTANT":
            return "VARCHAR" if node["literal"]["kind"] == "STRING" else node["literal"]["kind"]
        if node["class"] in ("COMPARISON", "BETWEEN", "CONJUNCTION"):
            return "BOOLEAN"
        if node["class"] == "LAMBDA":
            return ""
        if id(node) not in self._inferred_types:
            self._inferred_types[id(node)] = node, self._bind_type(node)
        return self._inferred_types[id(node)][1]

    def _bind_type(self, node: Node) -> str:
        """Bind `node` with typed placeholders for its large children, so the cost is independent of depth."""
        import duckdb

        children = get_children(node)
        for index, child in enumerate(children):
            if child["class"] != "LAMBDA" and is_large(child):
                if not (type_name := self._infer_type(child)):
                    return ""
                children[index] = parse_expression(f"CAST(random()::VARCHAR AS {type_name})")
        abbreviated = replace_children(node, children)
        # A function that requires a constant argument rejects a placeholder.
        for candidate in [node] if abbreviated == node else [abbreviated, node]:
            with suppress(duckdb.Error):
                return str(self._relation.project(format_expression(candidate)).types[0])
        return ""

    def _shadows_column(self, node: Node) -> bool:
        """Return whether `node` is a lambda with a parameter that has the name of a column."""
        if node["class"] != "LAMBDA":
            return False
        parameters = [node["lhs"], *get_children(node["lhs"])]
        names = {name.lower() for parameter in parameters for name in parameter.get("column_names", [])}
        return any(column.lower() in names for column in self._column_types)

    def _unify_types(self, node: Node, operands: list[Node]) -> list[Node]:
        """Convert the literals among `operands` to the type of the other operands."""
        types = {self._infer_type(operand) for operand in operands if operand["class"] != "CONSTANT"}
        is_compared = node["type"].startswith("COMPARE_") or get_function_name(node) == "nullif"
        if is_compared and any(map(_is_infinity_literal, operands)):
            operands = [self._restore_infinity(operand) for operand in operands]
        if TIMESTAMPTZ in types:
            return [self._timezones.localize(operand) for operand in operands]
        # Text has another order than numbers, so `code > 5` remains an error.
        is_ordering = node["type"].startswith("COMPARE_") and node["type"] not in EQUALITY_TESTS
        if len(types) != 1 or (types == {"VARCHAR"} and is_ordering):
            return operands
        (type_name,) = types
        return [_convert_literal(operand, type_name, is_compared) for operand in operands]

    def _widen_float32(self, node: Node) -> Node:
        has_float32 = "FLOAT" in self._column_types.values()
        return (
            fill_template("x::DOUBLE", x=node) if has_float32 and self._infer_type(node) == "FLOAT" else node
        )

    def _may_be_nan(self, original: Node, rewritten: Node) -> bool:
        # A lambda's body cannot be typed alone, but a power is a float whatever its operands are.
        return rewritten["class"] in ("FUNCTION", "CAST") and (
            get_function_name(original) in POWER_FUNCTIONS
            or self._infer_type(rewritten) in ("DOUBLE", "FLOAT")
        )

    def _is_time(self, node: Node) -> bool:
        return self._infer_type(node) in (TIMESTAMPTZ, *NAIVE_TYPES)

    def _restore_infinity(self, node: Node) -> Node:
        return fill_template(RESTORE_INFINITY, x=node) if self._is_time(node) else node

    def _replace_infinite_time(self, node: Node) -> Node:
        """DuckDB raises on subtracting an infinite timestamp, which a literal can introduce."""
        return fill_template("CASE WHEN isfinite(x) THEN x END", x=node) if self._is_time(node) else node


def _replace_nan(operands: list[Node], needs_guard: list[bool]) -> list[Node]:
    """Return `operands`, with NaN replaced by null in those for which `needs_guard` is true."""
    return [
        fill_template("CASE WHEN NOT isnan(x) THEN x END", x=operand) if is_guarded else operand
        for operand, is_guarded in zip(operands, needs_guard, strict=True)
    ]


def _get_common_type_indices(node: Node, child_count: int) -> list[int]:
    """Return the indices of the children of `node` that DuckDB casts to a common type."""
    if node["class"] == "CASE":
        return [*range(1, child_count - 1, 2), child_count - 1]
    has_common_type = (
        node["type"].startswith("COMPARE_")
        or node["type"] == "OPERATOR_COALESCE"
        or get_function_name(node) in SELECTING_FUNCTIONS
    )
    return list(range(child_count)) if has_common_type else []


def _is_infinity_literal(node: Node) -> bool:
    text = get_literal(node["child"] if node["class"] == "CAST" else node, "STRING")
    return text is not None and text.lower().lstrip("+-") == "infinity"


def _convert_literal(node: Node, type_name: str, is_compared: bool) -> Node:
    """Rewrite a literal so that DuckDB converts it exactly to `type_name`. Other nodes are unchanged."""
    text = get_literal(node, "STRING", "INTEGER", "NUMERIC")
    if text is None:
        return node
    if type_name == "VARCHAR":  # DuckDB would cast the column, and then '1.10' = 1.1
        return make_literal("STRING", text)
    if type_name == "BOOLEAN" and get_literal(node, "STRING"):
        return make_literal("STRING", BOOLEAN_SYNONYMS.get(text.lower(), text))
    if type_name in INTEGER_TYPES and is_compared and NUMBER_PATTERN.fullmatch(text):
        # DuckDB would round '1.5' to 2, and compare with 1e18 in float64.
        digits = format(Decimal(text), "f")
        return make_literal("NUMERIC" if "." in digits else "INTEGER", digits)
    return node
