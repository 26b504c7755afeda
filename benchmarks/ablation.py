"""Ablating 20 candidates with `fit_column_subsets`, against refitting both models for each candidate.

python -m benchmarks.ablation
"""

import numpy as np

from benchmarks._importance_peer import generate_dataset
from benchmarks._measuring import measure_time, print_comparison
from featureproof.transforms.models.learners import LightGBM, Predictor
from featureproof.transforms.models.task import create_task

ROW_COUNT, CHAMPION, CANDIDATES = 25_000, 20, 20


def main() -> None:
    matrix, label = generate_dataset(ROW_COUNT, CHAMPION + CANDIDATES)
    holdout = np.arange(ROW_COUNT) >= 0.8 * ROW_COUNT
    champion = list(matrix.columns[:CHAMPION])
    challengers = [[*champion, name] for name in matrix.columns[CHAMPION:]]
    learner = LightGBM()

    def fit_separately() -> list[Predictor]:
        return [
            learner.fit(matrix[columns], label, create_task("log_loss"), holdout=holdout)
            for challenger in challengers
            for columns in (champion, challenger)
        ]

    def fit_together() -> list[Predictor]:
        baseline, *others = learner.fit_column_subsets(
            matrix, label, create_task("log_loss"), [champion, *challengers], holdout=holdout
        )
        return [model for other in others for model in (baseline, other)]

    learner.fit(matrix, label, create_task("log_loss"), rounds=1)  # imports LightGBM
    slow, fast = measure_time(fit_separately), measure_time(fit_together)
    assert slow.value == fast.value, "both methods must produce identical trees"
    title = f"Ablation: {CANDIDATES} candidates on a champion of {CHAMPION} columns, {ROW_COUNT:,} rows"
    print_comparison(title, {"Both models for each": slow, "featureproof": fast})


if __name__ == "__main__":
    main()
