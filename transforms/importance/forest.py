"""LightGBM's trees as flat arrays, read from its text format (`Tree::ToString` in its source)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

NODE_DTYPE = np.dtype(
    [
        ("threshold", np.float64),
        ("children", np.int32, 2),  # left and right: a node's index, or the complement (~) of a leaf's
        ("column", np.int32),
        ("first_word", np.int32),  # the start of the bit set of the categories that go left
        ("words", np.int32),  # the length of that set; 0 for a split on a number
        ("null_goes_right", np.bool_),
    ],
    align=True,
)

# The bits of LightGBM's decision_type.
CATEGORICAL, DEFAULT_LEFT, MISSING_TYPE_NAN = 1, 2, 8


@dataclass(frozen=True)
class Forest:
    """All trees that have a split. Node and leaf indices are global across trees."""

    roots: np.ndarray
    nodes: np.ndarray
    leaves: np.ndarray
    bits: np.ndarray

    @classmethod
    def from_text(cls, text: str) -> Self:
        roots, nodes = [], [np.empty(0, NODE_DTYPE)]
        leaves: list[str] = []
        bits: list[str] = []
        node_count = 0
        for block in text.partition("\nend of trees")[0].split("\nTree=")[1:]:
            lines = (line.partition("=") for line in block.splitlines())
            tree = {key: values.split() for key, _, values in lines}
            if tree["num_leaves"] == ["1"]:
                continue
            roots.append(node_count)
            nodes.append(_parse_nodes(tree, node_count, len(leaves), len(bits)))
            node_count += len(nodes[-1])
            leaves += tree["leaf_value"]
            bits += tree.get("cat_threshold", [])
        all_nodes = np.concatenate(nodes, dtype=NODE_DTYPE)
        return cls(
            np.array(roots, np.int32), all_nodes, np.array(leaves, np.float64), np.array(bits, np.uint32)
        )


def _parse_nodes(tree: dict[str, list[str]], first_node: int, first_leaf: int, first_word: int) -> np.ndarray:
    decision, threshold = np.array(tree["decision_type"], int), np.array(tree["threshold"], np.float64)
    children = np.array([tree["left_child"], tree["right_child"]], int).T
    is_categorical = decision & CATEGORICAL > 0

    nodes = np.zeros(len(decision), NODE_DTYPE)
    nodes["threshold"], nodes["column"] = threshold, np.array(tree["split_feature"], int)
    nodes["children"] = np.where(children >= 0, children + first_node, children - first_leaf)
    # A column that had no nulls in training reads null as zero.
    null_goes_right = np.where(decision & MISSING_TYPE_NAN, decision & DEFAULT_LEFT == 0, threshold < 0)
    nodes["null_goes_right"] = null_goes_right | is_categorical
    if is_categorical.any():
        bounds, bitset_indices = np.array(tree["cat_boundaries"], int), threshold[is_categorical].astype(int)
        nodes["first_word"][is_categorical] = first_word + bounds[bitset_indices]
        nodes["words"][is_categorical] = np.diff(bounds)[bitset_indices]
    return nodes
