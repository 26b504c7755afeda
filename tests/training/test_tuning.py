"""`tune` and `model` candidates, from the search to promotion, refit and rollback."""

from dataclasses import replace

import numpy as np
import pytest

from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.evaluation.ablation import run_ablation, tune_candidates
from featureproof.promotion.manual_actions import roll_back
from featureproof.registry.project_state import ProjectState
from featureproof.training.training_set import TrainingSet
from tests.shop import HABIT, get_timestamp

DAY = 45
UNDERFITTING_MODEL = {"folds": 2, "max_rounds": 10, "params": {"learning_rate": 0.002, "max_bin": 63}}


@pytest.fixture
def shop(shop):
    shop.config |= {
        "features": {"habit": HABIT},
        "model": UNDERFITTING_MODEL,
        "candidates": {"tuned": {"tune": {"trials": 4}}},
    }
    shop.write_files(DAY)
    return shop


def load_training_set(shop):
    state = ProjectState.read(shop.path)
    tables = load_tables(LoadConfig(state.create_reader(), None, get_timestamp(DAY)), on_failure="ignore")
    return state.plan, TrainingSet.from_dataset(tables.create_dataset(), state.plan.unit)


def list_deployed_params(shop):
    return [
        deployed.model.definition.model.params for deployed in ProjectState.read(shop.path).deployment.models
    ]


@pytest.mark.parametrize("model", [UNDERFITTING_MODEL, {"kind": "linear", "strength": 1e9}])
def test_search_is_seeded_silent_and_does_not_read_the_test_rows(shop, model, capfd):
    shop.config["model"] = model
    shop.write_config()
    plan, training_set = load_training_set(shop)
    base = plan.baseline_definition
    tuned_plan = tune_candidates(plan, ["tuned"], base, training_set)
    ablation = run_ablation(training_set, base, {"tuned": tuned_plan.build_variant_definition("tuned", base)})
    assert ablation.variants["tuned"].loss.mean() < 0.95 * ablation.base.loss.mean()

    # If the search read these rows, the inverted labels would make it retain the underfitting model.
    label = training_set.label.copy()
    label[ablation.rows] = 1 - label[ablation.rows]
    inverted = replace(load_training_set(shop)[1], labels=replace(training_set.labels, value=label))
    assert tune_candidates(plan, ["tuned"], base, inverted).tuned_params == tuned_plan.tuned_params
    assert capfd.readouterr() == ("", "")


def test_each_variant_is_fitted_as_if_it_were_the_baseline(shop):
    shop.config["candidates"] = {
        "sampled": {"model": {"max_rows": 100_000, "params": {"learning_rate": 0.2}}},
        "linear": {"model": {"kind": "linear"}},
    }
    shop.write_config()
    plan, training_set = load_training_set(shop)
    variants = {
        name: plan.build_variant_definition(name, plan.baseline_definition) for name in plan.candidates
    }
    ablation = run_ablation(training_set, plan.baseline_definition, variants)
    for name, variant in variants.items():
        expected = run_ablation(training_set, variant, {}).base.scores
        np.testing.assert_array_equal(ablation.variants[name].scores, expected)
        assert not np.allclose(ablation.base.scores, expected)


def test_tuned_parameters_are_frozen_promoted_refitted_and_rolled_back(shop):
    shop.config["experiment"] |= {"min_duration": "2d", "max_duration": "4d"}
    shop.run_night(DAY)
    original = UNDERFITTING_MODEL["params"]
    tuned = list_deployed_params(shop)[1]
    assert tuned["learning_rate"] >= 0.02
    assert tuned["max_bin"] == 63
    assert str(tuned["learning_rate"]) in shop.load_project(DAY).ablate_candidates().reason["tuned"]

    shop.run_night(DAY + 1)
    assert list_deployed_params(shop) == [original, tuned]
    for day in range(DAY + 2, DAY + 9):
        shop.run_night(day)
        if shop.get_states()["tuned"] != "testing":
            break
    assert shop.get_states() == {"tuned": "promoted"}
    assert list_deployed_params(shop)[0] == tuned

    # Neither removing the candidate nor editing `model:` reaches the refit.
    shop.config |= {"candidates": {}, "model": UNDERFITTING_MODEL | {"params": original | {"max_bin": 2}}}
    shop.run_night(day + 1)
    state = ProjectState.read(shop.path)
    assert (state.champion_change.cause, list_deployed_params(shop)[0]) == ("refit", tuned)
    assert any("{model: {params: {max_bin: 2}}}" in warning for warning in shop.get_status()["warnings"])

    roll_back(state.home, "slow")
    shop.run_night(day + 2)
    assert list_deployed_params(shop) == [original]
