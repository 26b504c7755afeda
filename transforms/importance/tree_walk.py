"""The effect of permutations on tree predictions, computed without predicting again.

Each row traverses each tree once. A permuted copy shares its path up to the first node that sends it to the
other child, and is traversed only from there. A group that the path does not test costs nothing.
"""

import numpy as np

from featureproof.transforms.core.kernels.compilation import compile_cached
from featureproof.transforms.core.threads import map_parallel
from featureproof.transforms.importance.forest import Forest
from featureproof.transforms.models.learners.boosting import LightGBMPredictor
from featureproof.transforms.models.learners.matrix_encoding import EncodedMatrix

ROWS_PER_BATCH = 128
"""Small enough that a batch fits in the CPU cache, and that sparse columns are never fully densified."""


def compute_margin_shifts(
    predictor: LightGBMPredictor, rows: EncodedMatrix, groups: list[list[str]], permutations: np.ndarray
) -> np.ndarray:
    """Return the change in each margin under `permutations`, with shape (groups, repeats, rows)."""
    forest = Forest.from_text(predictor.text)
    nodes = forest.nodes.copy()
    used_columns, nodes["column"] = np.unique(nodes["column"], return_inverse=True)
    names = [predictor.columns[index] for index in used_columns]
    group_index_by_column = {name: index for index, group in enumerate(groups) for name in group}
    group_indices = np.array([group_index_by_column.get(name, -1) for name in names], np.int32)
    array = rows.select_columns(names).to_array()
    array = np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.tocsr()
    shifts = np.empty((len(groups), len(permutations), rows.row_count))

    def process_batch(start: int) -> None:
        row_indices = np.arange(start, min(start + ROWS_PER_BATCH, rows.row_count))
        source_indices = np.vstack([row_indices, permutations[:, row_indices]]).T
        values = array[source_indices.ravel()]
        values = (values if isinstance(values, np.ndarray) else values.toarray()).reshape(
            *source_indices.shape, -1
        )
        batch_shifts = _traverse_trees(
            forest.roots, nodes, forest.leaves, forest.bits, group_indices, len(groups), values
        )
        shifts[:, :, start : start + len(row_indices)] = batch_shifts.transpose(1, 2, 0)

    map_parallel(process_batch, range(0, rows.row_count, ROWS_PER_BATCH))
    return shifts


@compile_cached(inline="always")
def _select_child(node: np.void, bits: np.ndarray, value: float) -> int:
    """Return 0 for the left child and 1 for the right, as LightGBM's `Tree::Decision` does."""
    if np.isnan(value):
        return int(node["null_goes_right"])
    if node["words"] == 0:
        return int(value > node["threshold"])
    code = int(value)
    if code >> 5 >= node["words"]:
        return 1
    return 1 - ((bits[node["first_word"] + (code >> 5)] >> (code & 31)) & 1)


@compile_cached()
def _traverse_trees(
    roots: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    bits: np.ndarray,
    group_indices: np.ndarray,
    group_count: int,
    values: np.ndarray,
) -> np.ndarray:
    """Return the margin shifts, with shape (rows, groups, repeats).

    `values[row, 0]` is the original row, and `values[row, 1:]` is its source row in each repeat.
    """
    row_count, repeat_count = values.shape[0], values.shape[1] - 1
    shifts = np.zeros((row_count, group_count, repeat_count))
    diverged_in = np.full((group_count, repeat_count), -1)  # the last traversal in which each copy diverged
    path = np.empty(len(nodes), np.int32)
    traversal = 0
    for root in roots:
        for row in range(row_count):
            traversal += 1
            node_index, depth = root, 0
            while node_index >= 0:
                path[depth] = node_index
                depth += 1
                node_index = nodes[node_index]["children"][
                    _select_child(nodes[node_index], bits, values[row, 0, nodes[node_index]["column"]])
                ]
            leaf_value = leaves[~node_index]

            for step in range(depth):
                split_node = nodes[path[step]]
                group = group_indices[split_node["column"]]
                if group < 0:
                    continue
                original_side = _select_child(split_node, bits, values[row, 0, split_node["column"]])
                for repeat in range(repeat_count):
                    side = _select_child(split_node, bits, values[row, repeat + 1, split_node["column"]])
                    if side == original_side or diverged_in[group, repeat] == traversal:
                        continue
                    diverged_in[group, repeat] = traversal
                    node_index = split_node["children"][side]
                    while node_index >= 0:
                        node = nodes[node_index]
                        source = repeat + 1 if group_indices[node["column"]] == group else 0
                        node_index = node["children"][
                            _select_child(node, bits, values[row, source, node["column"]])
                        ]
                    shifts[row, group, repeat] += leaves[~node_index] - leaf_value
    return shifts
