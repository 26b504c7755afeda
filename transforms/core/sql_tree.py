"""Reading and building nodes of DuckDB's JSON parse tree."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any
from uuid import uuid4

from featureproof.transforms.core.sql_database import get_connection

Node = dict[str, Any]

MAX_INLINE_SIZE = 32
"""The number of nodes up to which a subexpression is cheap to repeat."""
REPEATING_MACROS = {
    *("ln", "log", "log2", "log10", "sqrt", "asin", "acos", "acosh", "atanh"),
    *("^", "**", "pow", "power", "nullif", "split_part"),
}
"""Macros, of DuckDB or of `sql_database`, that expand to several copies of an argument."""
MACRO_SIZE = 12
"""The number of nodes that a call of one of `REPEATING_MACROS` counts as."""
FRAGMENT_DEPTH = 16
"""The tree depth at which formatting starts a new fragment. DuckDB reads at most 256 levels of JSON."""


def serialize_select(sql: str) -> Node:
    """Return the parse tree of `SELECT sql`, or DuckDB's description of the syntax error."""
    return json.loads(_call_function("json_serialize_sql", f"SELECT {sql}"))


def format_expression(node: Node) -> str:
    """Return the SQL text of an expression of any depth."""
    fragments, prefix = [node], f"fragment_{uuid4().hex}_"

    def truncate(subtree: Node, depth: int) -> Node:
        if depth < FRAGMENT_DEPTH or subtree["class"] == "LAMBDA":
            return map_children(subtree, lambda child: truncate(child, depth + 1))
        if not is_large(subtree):
            return subtree
        fragments.append(subtree)
        return _make_column_reference(f"{prefix}{len(fragments) - 1}_")

    text = _format_fragment(truncate(node, 0))
    index = 1
    while index < len(fragments):  # `truncate` appends to the list
        text = text.replace(f"{prefix}{index}_", f"({_format_fragment(truncate(fragments[index], 0))})")
        index += 1
    return text


@lru_cache(4096)
def parse_expression(sql: str) -> Node:
    """Return the root node of a valid expression. It is cached, so callers must not modify it."""
    return serialize_select(sql)["statements"][0]["node"]["select_list"][0]


def fill_template(template: str, **arguments: Node | str) -> Node:
    """Parse `template` and replace each column name by that argument. A `str` becomes a literal.

    A large argument that `template` repeats is evaluated once, so nested templates grow linearly.
    """
    root = parse_expression(template)
    nodes = {
        name: make_literal("STRING", argument) if isinstance(argument, str) else argument
        for name, argument in arguments.items()
    }
    use_counts = Counter(node["column_names"][0] for node in iter_nodes(root) if "column_names" in node)
    repeated = [name for name in nodes if use_counts[name] > 1]

    def substitute(node: Node, replacements: dict[str, Node]) -> Node:
        if node["class"] == "COLUMN_REF":
            return replacements.get(node["column_names"][0], node)
        return map_children(node, lambda child: substitute(child, replacements))

    return bind_large_arguments(
        [nodes[name] for name in repeated],
        lambda operands: substitute(root, nodes | dict(zip(repeated, operands, strict=True))),
    )


def bind_large_arguments(arguments: list[Node], build: Callable[[list[Node]], Node]) -> Node:
    """Return `build(arguments)`, with each large argument evaluated once and passed as a variable.

    DuckDB has no `let`, so the variable is the parameter of a lambda over a one-element list.
    """
    variables = {index: f"__argument_{index}" for index, node in enumerate(arguments) if is_large(node)}
    body = build(
        [
            _make_column_reference(variables[index]) if index in variables else argument
            for index, argument in enumerate(arguments)
        ]
    )
    # The largest argument goes outermost, because DuckDB is slow to bind deeply nested lambdas.
    indices = (
        sorted(variables, key=lambda index: _count_nodes(arguments[index]))
        if len(variables) > 1
        else variables
    )
    for index in indices:
        template = f"list_extract(list_transform([argument], lambda {variables[index]}: body), 1)"
        body = fill_template(template, argument=arguments[index], body=body)
    return body


def is_large(node: Node) -> bool:
    """Return whether `node` exceeds `MAX_INLINE_SIZE`. The cost is bounded by that size."""
    sizes = (MACRO_SIZE if get_function_name(part) in REPEATING_MACROS else 1 for part in iter_nodes(node))
    return any(total > MAX_INLINE_SIZE for total in accumulate(sizes))


def iter_nodes(root: Node) -> Iterator[Node]:
    """Yield `root` and all its subexpressions, without recursion."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += get_children(node)


def make_literal(kind: str, text: str) -> Node:
    return {**parse_expression("1"), "literal": {"kind": kind, "text": text}}


def get_literal(node: Node, *kinds: str) -> str | None:
    """Return the text of a literal of one of `kinds` (`STRING`, `INTEGER`, `NUMERIC`), or else None."""
    literal = node.get("literal", {})
    return literal["text"] if literal.get("kind") in kinds else None


def get_function_name(node: Node) -> str:
    """Return the lowercase name of a function or arithmetic operator; empty for other nodes."""
    return node.get("function_name", "").lower()


def map_children(node: Node, transform: Callable[[Node], Node]) -> Node:
    """Return a copy of `node` with `transform` applied to each direct subexpression, in source order."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [visit(item) for item in value]
        if not isinstance(value, dict) or value.get("class") == "TYPE":
            return value
        return transform(value) if "class" in value else {key: visit(item) for key, item in value.items()}

    return {key: visit(value) for key, value in node.items()}


def get_children(node: Node) -> list[Node]:
    children: list[Node] = []

    def collect(child: Node) -> Node:
        children.append(child)
        return child

    map_children(node, collect)
    return children


def replace_children(node: Node, children: list[Node]) -> Node:
    remaining = iter(children)
    return map_children(node, lambda _: next(remaining))


def _count_nodes(root: Node) -> int:
    return sum(1 for _ in iter_nodes(root))


def _make_column_reference(name: str) -> Node:
    return {**parse_expression("x"), "column_names": [name]}


def _format_fragment(node: Node) -> str:
    tree = serialize_select("1")
    tree["statements"][0]["node"]["select_list"] = [node]
    return _call_function("json_deserialize_sql", json.dumps(tree)).removeprefix("SELECT ")


def _call_function(function: str, text: str) -> str:
    return get_connection().execute(f"SELECT {function}(?::VARCHAR)", [text]).fetchall()[0][0]
