"""Validation that SQL text is one row-wise expression, using DuckDB's parse tree and function catalog."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any
from unicodedata import normalize

from featureproof.transforms.core.errors import suggest_correction
from featureproof.transforms.core.sql_database import get_connection
from featureproof.transforms.core.sql_tree import (
    Node,
    format_expression,
    get_children,
    get_literal,
    serialize_select,
)

MAX_EXPRESSION_LENGTH = 20_000
MAX_EXPRESSION_DEPTH = 200
"""The limit on nested brackets, and on nested operators and function calls."""
CROSS_ROW_MESSAGE = "reads other rows. Use a window or a lookup feature for that"
NONDETERMINISTIC_MESSAGE = (
    "depends on the clock, random numbers or the environment, so past values are not reproducible. "
    "Use the row's own columns; an elapsed feature measures time up to as_of"
)
UNNEST_MESSAGE = "turns one row into many. Use a list function, such as list_contains"
NOT_A_COLUMN_MESSAGE = "is not a column. Name each column that you need"
ROW_WISE_CLASSES = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION"),
    *("CONSTANT", "FUNCTION", "LAMBDA", "OPERATOR", "TYPE"),
}
REJECTED_CLASS_MESSAGES = {
    "SUBQUERY": f"a subquery {CROSS_ROW_MESSAGE}",
    "WINDOW": f"OVER (...) {CROSS_ROW_MESSAGE}",
    "STAR": f"* or COLUMNS(...) {NOT_A_COLUMN_MESSAGE}",
}
# The parser reads these as column names.
NONDETERMINISTIC_KEYWORDS = {
    *("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
    *("current_catalog", "current_schema", "current_user", "session_user"),
}
# The catalog gives these the same stability as pure functions, such as year(x) or lower(x).
NONDETERMINISTIC_FUNCTIONS = {
    *("current_schemas", "current_setting", "getvariable", "in_search_path"),
    *("json_serialize_plan", "version"),
}


@dataclass(frozen=True)
class ParsedExpression:
    """A validated row-wise expression."""

    columns: tuple[str, ...]
    """The columns that it reads, as written."""
    aliases: tuple[str, ...]
    """The name of each of `columns` in `text`."""
    text: str


@dataclass(frozen=True)
class FunctionOverload:
    """One row of DuckDB's function catalog."""

    kind: str
    stability: str | None
    argument_count: int
    macro: str | None


@lru_cache(maxsize=4096)
def parse_expression(sql: str) -> ParsedExpression:
    """Parse `sql`. Raise ValueError unless it is exactly one deterministic row-wise expression."""
    if len(sql) > MAX_EXPRESSION_LENGTH:
        raise ValueError(
            f"the expression has {len(sql):,} characters and the limit is {MAX_EXPRESSION_LENGTH:,}. "
            "Split it, or move a long list of values to a table"
        )
    _validate_depth(_measure_bracket_depth(sql))  # before parsing: DuckDB needs seconds to reject such input
    expression = _extract_expression(_parse_select(sql), sql)
    _validate_depth(_measure_tree_depth(expression))
    nodes = list(_walk_expressions(expression))
    aliases: dict[str, str] = {}
    for node, parameters in nodes:
        if violation := _find_violation(node):
            raise ValueError(violation)
        if node["class"] == "COLUMN_REF" and node["column_names"][0].lower() not in parameters:
            name = ".".join(node["column_names"])
            # DuckDB ignores case, so two spellings need two names: a frame may hold both.
            is_duplicate = name.lower() in map(str.lower, aliases)
            node["column_names"] = [
                aliases.setdefault(name, f"{name} #{len(aliases)}" if is_duplicate else name)
            ]
        if text := get_literal(node, "STRING"):
            node["literal"]["text"] = normalize("NFC", text)  # as the text of every column is
    return ParsedExpression(tuple(aliases), tuple(aliases.values()), format_expression(expression))


def _validate_depth(depth: int) -> None:
    if depth > MAX_EXPRESSION_DEPTH:
        raise ValueError(
            f"the expression is nested too deeply: it has {depth:,} levels and the limit is "
            f"{MAX_EXPRESSION_DEPTH}. Split it into several"
        )


def _measure_tree_depth(root: Node) -> int:
    """Return the number of operators and calls on the longest path from `root` to a leaf."""
    depth, level = 0, get_children(root)
    while level:
        depth, level = depth + 1, [child for node in level for child in get_children(node)]
    return depth


def _measure_bracket_depth(sql: str) -> int:
    """Return the maximum nesting depth of brackets in `sql`, ignoring quoted text."""
    brackets = re.findall(r"[][(){}]", re.sub(r"'[^']*'|\"[^\"]*\"", "", sql))
    return max(accumulate(1 if bracket in "([{" else -1 for bracket in brackets), default=0)


def _parse_select(sql: str) -> Node:
    if not sql.strip() or "\0" in sql or sql.encode(errors="replace").decode() != sql:
        raise ValueError(f"{sql!r} is not an expression. Write one such as amount - discount")
    try:
        return serialize_select(sql)
    except RecursionError:
        raise ValueError("the expression is nested too deeply. Split it into several") from None


def _extract_expression(tree: Node, sql: str) -> Node:
    if tree.get("error_type") == "parser":
        raise ValueError(
            f'"{sql}" is not valid SQL: {tree["error_message"]}. '
            "Put text in 'single quotes', and column names with special characters in \"double quotes\""
        )
    statements = tree.get("statements", [])
    select = statements[0]["node"] if len(statements) == 1 else {}
    items = select.get("select_list", [])
    if len(items) != 1 or items[0].get("alias") or {**select, "select_list": None} != _get_empty_select():
        raise ValueError(
            f'"{sql}" is more than one expression. Write only one, such as amount - discount, '
            "with no AS, FROM or second statement"
        )
    return items[0]


@cache
def _get_empty_select() -> Node:
    return {**_parse_select("1")["statements"][0]["node"], "select_list": None}


def _walk_expressions(
    node: Any, parameters: frozenset[str] = frozenset()
) -> Iterator[tuple[Node, frozenset[str]]]:
    """Yield each expression node in source order, with the lambda parameters that are in its scope."""
    if isinstance(node, dict):
        # `j -> 'key'` also parses as a lambda, but it is JSON extraction and `j` is a column.
        if node.get("class") == "LAMBDA" and (
            node["syntax_type"] == "LAMBDA_KEYWORD" or node["expr"]["class"] != "CONSTANT"
        ):
            node["syntax_type"] = "LAMBDA_KEYWORD"
            names = [part for part, _ in _walk_expressions(node["lhs"]) if part["class"] == "COLUMN_REF"]
            parameters |= {name["column_names"][0].lower() for name in names}
        if "class" in node:
            yield node, parameters
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _walk_expressions(child, parameters)


def _find_violation(node: Node) -> str | None:
    """Return the reason that `node` is not row-wise, or None if it is."""
    node_class = node["class"]
    if node_class not in ROW_WISE_CLASSES:
        return REJECTED_CLASS_MESSAGES.get(
            node_class, f"a {node_class.lower().replace('_', ' ')} {NOT_A_COLUMN_MESSAGE}"
        )
    if (
        node_class == "COLUMN_REF"
        and (keyword := ".".join(node["column_names"]).lower()) in NONDETERMINISTIC_KEYWORDS
    ):
        return f"{keyword} {NONDETERMINISTIC_MESSAGE}"
    if node_class != "FUNCTION":
        return None
    name = node["function_name"].lower()
    if node["is_operator"] and not name.isidentifier():
        return None  # Arithmetic operators skip the function catalog, which takes 0.25 s to load.
    if qualifiers := [part for part in node["qualified_name"]["path"][:-1] if part not in ("system", "main")]:
        return f"{'.'.join(qualifiers)}.{name}() is a chained call. Write {name}({'.'.join(qualifiers)}, ...)"
    reason = _find_function_violation(name, len(node["arguments"]))
    return reason and f"{name}() {reason}"


@cache
def _find_function_violation(name: str, argument_count: int) -> str | None:
    if name in ("unnest", "unlist"):
        return UNNEST_MESSAGE
    overloads = _load_function_catalog().get(name)
    if not overloads:
        hint = suggest_correction(name, filter(str.isidentifier, _load_function_catalog()))
        return f"is not a function of DuckDB. {hint}"
    row_wise = [overload for overload in overloads if overload.kind in ("scalar", "macro")]
    if not row_wise:
        return CROSS_ROW_MESSAGE
    if name in NONDETERMINISTIC_FUNCTIONS or (name, argument_count) == ("age", 1):
        return NONDETERMINISTIC_MESSAGE
    for overload in row_wise:
        if overload.stability == "VOLATILE" or (
            not overload.argument_count and overload.stability != "CONSISTENT"
        ):
            return NONDETERMINISTIC_MESSAGE
        if overload.macro:
            for node, _ in _walk_expressions(_parse_select(overload.macro)):
                if node.get("function_name") != name and (violation := _find_violation(node)):
                    return f"is a macro in which {violation}"
    return None


@cache
def _load_function_catalog() -> dict[str, list[FunctionOverload]]:
    query = """
        SELECT lower(function_name), function_type, stability, len(parameters), macro_definition
        FROM duckdb_functions() WHERE internal AND function_name NOT IN ('utc_to_local', 'local_to_utc')
    """
    catalog = defaultdict(list)
    for name, *metadata in get_connection().execute(query).fetchall():
        catalog[name].append(FunctionOverload(*metadata))
    return dict(catalog)
