"""Grouping of correlated columns, whose importance is measured jointly."""

from itertools import pairwise

import pandas as pd

from featureproof.transforms.core.sparse import is_sparse
from featureproof.transforms.selection import SelectionContext
from featureproof.transforms.selection.correlated_pairs import find_correlated_pairs


def group_correlated_columns(
    matrix: pd.DataFrame, context: SelectionContext, threshold: float | None
) -> list[list[str]]:
    """Return groups of columns such that no absolute rank correlation across groups exceeds `threshold`.

    None disables that grouping. The sparse columns of one feature, such as TF-IDF terms, are always one
    group.
    """
    from scipy.cluster.hierarchy import DisjointSet

    components = DisjointSet(matrix.columns)
    sparse_names = [name for name, values in matrix.items() if is_sparse(values)]
    for feature_columns in context.group_columns_by_feature(sparse_names):
        for left, right in pairwise(feature_columns):
            components.merge(left, right)
    if threshold is not None:
        for pair in find_correlated_pairs(matrix, threshold, "spearman"):
            components.merge(pair.earlier, pair.later)
    groups: dict[str, list[str]] = {}
    for name in matrix.columns:
        groups.setdefault(components[name], []).append(name)
    return list(groups.values())
