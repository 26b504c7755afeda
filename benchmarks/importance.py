"""Permutation importance for LightGBM, against scikit-learn on the same model and the same shuffles.

python -m benchmarks.importance
"""

import numpy as np
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss

from benchmarks._importance_peer import PrefittedEstimator, generate_dataset, generate_sklearn_permutations
from benchmarks._measuring import measure_time, print_comparison
from featureproof.transforms.core.threads import get_thread_count
from featureproof.transforms.importance.permutation import compute_permutation_importance
from featureproof.transforms.models.learners import LightGBM
from featureproof.transforms.models.learners.boosting import LightGBMPredictor
from featureproof.transforms.models.task import create_task

ROW_COUNT, COLUMN_COUNT, TREE_COUNT, REPEAT_COUNT = 10_000, 60, 200, 5


def main() -> None:
    matrix, label = generate_dataset(3 * ROW_COUNT, COLUMN_COUNT)
    model = LightGBM().fit(matrix[ROW_COUNT:], label[ROW_COUNT:], create_task("log_loss"), rounds=TREE_COUNT)
    assert isinstance(model, LightGBMPredictor)
    rows, label = model.encoding.transform(matrix[:ROW_COUNT]), label[:ROW_COUNT]
    table, permutations = (
        np.ascontiguousarray(rows.to_array()),
        generate_sklearn_permutations(0, ROW_COUNT, REPEAT_COUNT),
    )

    def run_featureproof() -> np.ndarray:
        return compute_permutation_importance(
            model, rows, label, create_task("log_loss"), [[name] for name in model.columns], permutations
        )

    def compute_score(_: PrefittedEstimator, table: np.ndarray, label: np.ndarray) -> float:
        return -log_loss(label, model.booster.predict(table, num_threads=get_thread_count()))

    def run_sklearn() -> np.ndarray:
        result = permutation_importance(
            PrefittedEstimator(), table, label, scoring=compute_score, n_repeats=REPEAT_COUNT, random_state=0
        )
        return result.importances

    run_featureproof()  # compiles
    slow, fast = measure_time(run_sklearn), measure_time(run_featureproof)
    np.testing.assert_allclose(fast.value, slow.value, atol=1e-12, rtol=0)
    title = (
        f"Permutation importance: {TREE_COUNT} trees, {COLUMN_COUNT} columns, "
        f"{ROW_COUNT:,} rows, {REPEAT_COUNT} repeats"
    )
    print_comparison(title, {"scikit-learn": slow, "featureproof": fast})


if __name__ == "__main__":
    main()
