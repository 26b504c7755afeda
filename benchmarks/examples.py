"""The two examples: how well they predict, and how often pure noise gets through the gate on their data."""

import argparse
import tempfile
from dataclasses import replace

import numpy as np

from benchmarks._measuring import print_row, print_table_header
from featureproof.config.definition import ModelDefinition
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.evaluation.ablation import run_ablation
from featureproof.examples import write_example
from featureproof.experiments.live_analysis import build_decision_rules
from featureproof.io.clock import get_current_timestamp
from featureproof.registry.project_state import ProjectState
from featureproof.stats.observations import Observations
from featureproof.stats.paired import estimate_paired_gain
from featureproof.stats.sequential import run_sequential_test
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.timestamps import parse_timestamp
from featureproof.transforms.kinds.column import Column

WINNING_CANDIDATES = {
    "retail": (["purchases", "product_rate"], "2017-09-01"),
    "flights": (["conditions"], "2013-09-01"),
}
"""Each example's winning candidates, and the day from which its model is tested."""


def load_example(name: str, directory: str) -> tuple[ProjectState, ModelDefinition, TrainingSet]:
    """Return the example's state, its definition with the winning candidates, and its training set."""
    state = ProjectState.read(write_example(name, directory), directory + "/home")
    plan = state.plan
    training_set = TrainingSet.from_dataset(
        load_tables(
            LoadConfig(state.create_reader(), None, get_current_timestamp()), on_failure="ignore"
        ).create_dataset(),
        plan.unit,
    )
    definition = plan.baseline_definition
    for candidate in WINNING_CANDIDATES[name][0]:
        definition = plan.build_variant_definition(candidate, definition)
    return state, definition, training_set


def compute_test_auc(
    champion: ModelDefinition, training_set: TrainingSet, start: str, max_rows: int | None
) -> float:
    """Return the AUC from `start` on, of a model trained on the labels that had settled before it."""
    start_timestamp = parse_timestamp(start, champion.timezone, "start")
    training, is_test = (
        training_set.take_rows(training_set.labels.is_usable_at(start_timestamp)),
        training_set.scope.as_of >= start_timestamp,
    )
    learner = champion.model.model_copy(update={"max_rows": max_rows})
    predictor = learner.fit(
        training.compute_selected_matrix(champion),
        training.label,
        training_set.task,
        holdout=training.holdout_mask,
    )
    scores = predictor.predict(
        training_set.scope.take_rows(is_test, training.scope.fit).compute_matrix(champion.modelled)
    )
    return training_set.task.summarize_metrics(training_set.label[is_test], scores)["auc"]


def count_passing_noise_features(
    state: ProjectState, champion: ModelDefinition, training_set: TrainingSet, per: str, trial_count: int
) -> list[int]:
    """Count the noise features that pass the uncorrected test, the offline stage and a shadow test."""
    config, random = state.file.config, np.random.default_rng(0)
    groups = {
        "row": np.arange(len(training_set)),
        "unit": training_set.unit,
        "day": training_set.day - training_set.day.min(),
    }[per]
    names = [f"noise_{per}_{number}" for number in range(trial_count)]
    noise = {name: Column(of=f"row.{name}") for name in names}
    training_set.scope.graph.features.update(noise)  # type: ignore[attr-defined]
    training_set.scope.rows = training_set.scope.rows.assign(
        **{name: random.normal(size=groups.max() + 1)[groups] for name in names}
    )
    training_set.compute_matrix(champion.modelled)
    base = replace(champion, selection=[])
    variants = {
        name: replace(base, features=base.features | {name: noise[name]}, modelled=[*base.modelled, name])
        for name in names
    }
    ablation = run_ablation(training_set, base, variants)
    assert ablation
    unit, day = training_set.unit[ablation.rows], training_set.day[ablation.rows]
    rules = build_decision_rules(config.experiment)
    first = day.max() + 1 - rules.max_days
    live, passes = day >= first, np.zeros(3, int)
    for variant in ablation.variants.values():
        gain = ablation.base.loss - variant.loss
        significant = estimate_paired_gain(gain, unit, day).p_value < rules.alpha
        worthwhile = gain.mean() >= config.ablation.min_gain * ablation.base.loss.mean()
        shadow = run_sequential_test(
            Observations(unit[live], day[live] - first, gain[live]), rules, rules.max_days
        )
        passes += [significant, significant and worthwhile, shadow.decision == "win"]
    return passes.tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20, help="noise features of each sort, per example")
    trial_count = parser.parse_args().tries
    with tempfile.TemporaryDirectory() as directory:
        loaded = {name: load_example(name, f"{directory}/{name}") for name in WINNING_CANDIDATES}
        print_table_header(
            "AUC from September on, trained on what came before",
            "Example",
            "On the demo's sample",
            "On all rows",
        )
        for name, (_, champion, training_set) in loaded.items():
            sizes = (champion.model.max_rows, None)
            print_row(
                name,
                *(
                    compute_test_auc(champion, training_set, WINNING_CANDIDATES[name][1], size)
                    for size in sizes
                ),
            )
        if trial_count:
            columns = ("Example", "Drawn per", "Significant, uncorrected", "Offline stage", "Shadow")
            print_table_header(f"Noise features that pass, of {trial_count}", *columns)
        for name, per in [
            (name, per) for name in WINNING_CANDIDATES for per in ("row", "unit", "day") if trial_count
        ]:
            print_row(name, per, *count_passing_noise_features(*loaded[name], per, trial_count))


if __name__ == "__main__":
    main()
