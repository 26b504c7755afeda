"""The distinct value paths of a list of columns, as a tree with one level per column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from featureproof.transforms.core.kernels.factorization import IntegerIndex
from featureproof.transforms.core.keys import Codes, factorize_categories
from featureproof.transforms.engine.scope import Scope

NULL_TOKEN, OTHER_TOKEN = "(null)", "(other)"


@dataclass(frozen=True, eq=False)
class Level:
    """Each node's value, and its parent's index in the level above (0 at the top level)."""

    values: list[str | None]
    parents: Codes

    def __len__(self) -> int:
        return len(self.values)

    def find_nodes(self, parents: Codes, values: list[str | None]) -> Codes:
        """Return the index of the node with each parent and value, or -1 if there is none."""
        if values == self.values and np.array_equal(parents, self.parents):  # the training rows
            return np.arange(len(values))
        codes, keys, node_indices = self._index
        value_codes = np.array([codes.get(value, -1) for value in values], np.int64)
        requested_keys = parents * len(codes) + value_codes
        indices = np.searchsorted(keys[:-1], requested_keys)
        return np.where(
            (parents >= 0) & (value_codes >= 0) & (keys[indices] == requested_keys), node_indices[indices], -1
        )

    @cached_property
    def _index(self) -> tuple[dict[str | None, int], Codes, Codes]:
        """The value codes, the sorted node keys and their node indices. A trailing -1 means no node."""
        codes = {value: code for code, value in enumerate(dict.fromkeys(self.values))}
        keys = self.parents * len(codes) + np.array([codes[value] for value in self.values], np.int64)
        order = np.argsort(keys)
        return codes, np.append(keys[order], -1), np.append(order, -1)


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """Nodes from the top level down. A node is its whole path, so one name under two parents is two nodes."""

    levels: list[Level]

    @classmethod
    def from_dict(cls, data: list[dict[str, Any]]) -> Self:
        return cls([Level(level["values"], np.array(level["parents"], np.int64)) for level in data])

    def to_dict(self) -> list[dict[str, Any]]:
        return [{"values": level.values, "parents": level.parents.tolist()} for level in self.levels]

    def match_nodes(self, other: Taxonomy) -> list[Codes]:
        """Return, per level, the index here of each node of `other`, or -1 if it is absent."""
        matched = [np.zeros(1, np.int64)]
        for level, other_level in zip(self.levels, other.levels, strict=True):
            matched.append(level.find_nodes(matched[-1][other_level.parents], other_level.values))
        return matched[1:]

    def find_nodes(self, paths: TaxonomyPaths) -> list[Codes]:
        """Return, per level, the index here of each row's node in `paths`, or -1 if it is absent."""
        return [
            matches[nodes]
            for matches, nodes in zip(self.match_nodes(paths.taxonomy), paths.nodes, strict=True)
        ]

    @cached_property
    def tokens(self) -> list[list[str]]:
        """Per level, each node's path as a unique string, such as `food/fruit`."""
        nested = len(self.levels) > 1
        tokens = [[format_token(value, nested) for value in self.levels[0].values]]
        for level in self.levels[1:]:
            parent_tokens, nodes = tokens[-1], zip(level.parents.tolist(), level.values, strict=True)
            value_tokens = {value: format_token(value, nested) for value in set(level.values)}
            tokens.append([f"{parent_tokens[parent]}/{value_tokens[value]}" for parent, value in nodes])
        return tokens

    def rank_nodes(self) -> list[Codes]:
        """Return, per level, each node's rank by token, which is independent of the row order."""
        orders = (sorted(range(len(tokens)), key=tokens.__getitem__) for tokens in self.tokens)
        return [np.argsort(np.array(order, np.int64)) for order in orders]


@dataclass(frozen=True, eq=False)
class TaxonomyPaths:
    """The taxonomy of a set of rows, and each row's node index at each level."""

    taxonomy: Taxonomy
    nodes: list[Codes]

    @classmethod
    def from_columns(cls, columns: Sequence[pd.Series]) -> Self:
        """Build from one column per level. Values compare as join keys do; null is a separate value."""
        top_codes, values = factorize_categories(columns[0])
        nodes, levels = [top_codes], [Level(values, np.zeros(len(values), np.int64))]
        for column in columns[1:]:
            codes, values = factorize_categories(column)
            pairs = IntegerIndex(nodes[-1] * len(values) + codes, nulls=np.zeros(0, np.int64))
            parents, value_codes = np.divmod(pairs.distinct, max(len(values), 1))
            nodes.append(pairs.codes)
            levels.append(Level([values[code] for code in value_codes.tolist()], parents))
        return cls(Taxonomy(levels), nodes)

    @property
    def leaves(self) -> Codes:
        """Each row's index into `tokens` and `counts`."""
        return self.nodes[-1]

    @property
    def tokens(self) -> list[str]:
        return self.taxonomy.tokens[-1]

    def broadcast_leaf_text(self, leaf_texts: Sequence[str | None]) -> pd.Series:
        """Return each row's text, given one text per leaf."""
        return pd.Series(pd.array(leaf_texts, dtype="str").take(self.leaves), copy=False)

    @cached_property
    def counts(self) -> Codes:
        return np.bincount(self.leaves, minlength=len(self.taxonomy.levels[-1]))

    def get_most_frequent(self, limit: int) -> list[int]:
        """Return the `limit` leaves with the most rows. Ties are broken by token, not by row order."""
        counts, tokens = self.counts.tolist(), self.tokens
        min_count = np.sort(self.counts)[::-1][:limit].min(initial=len(self.leaves))
        candidates = np.flatnonzero(self.counts >= min_count).tolist()
        return sorted(candidates, key=lambda leaf: (-counts[leaf], tokens[leaf]))[:limit]


def get_paths(scope: Scope, references: Sequence[str]) -> TaxonomyPaths:
    """Return the paths of the scope's rows through `references`, cached across features."""
    return scope.get_or_compute(
        ("paths", *references),
        lambda: TaxonomyPaths.from_columns([scope.column(reference) for reference in references]),
    )


def format_token(value: str | None, nested: bool = False) -> str:
    """Return `value` as a token, escaping the reserved markers and, if `nested`, the separator."""
    if value is None:
        return NULL_TOKEN
    if value in (NULL_TOKEN, OTHER_TOKEN):
        return f"\\{value}"
    value = value.replace("\\", "\\\\")
    return value.replace("/", "\\/") if nested else value


def get_level_names(name: str, references: Sequence[str]) -> list[str]:
    """Return `<name>_<column>` for each level, or `<name>_level1` onwards if column names repeat."""
    columns = [reference.partition(".")[2] or reference for reference in references]
    if len(set(columns)) < len(columns):
        columns = [f"level{depth}" for depth in range(1, len(columns) + 1)]
    return [f"{name}_{column}" for column in columns]
