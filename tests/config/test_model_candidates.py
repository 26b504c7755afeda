"""`model` and `tune` candidates, and edits to `model:`, as a run plan resolves them."""

import json
from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from featureproof.config.definition import ModelDefinition
from featureproof.config.project_file import read_project_file
from featureproof.registry.plan import RunPlan
from featureproof.storage.records import ChampionChange
from featureproof.transforms.core.errors import ConfigError

SMALL_TREES = {"model": {"params": {"num_leaves": 7}}}


@pytest.fixture
def build_plan(tmp_path):
    def build(model=None, candidates=None, champion=None, promoted=None, override=None):
        config = {
            "version": 1,
            "name": "loans",
            "tables": {"loans": {"path": "loans.csv", "key": "loan_id", "static": True}},
            "question": {"entity": "loan_id"},
            "features": {"amount": {"kind": "lookup", "of": "loans.amount"}},
            "model": model,
            "candidates": candidates,
        }
        (tmp_path / "featureproof.yaml").write_text(json.dumps(config, indent=1))
        change = champion and ChampionChange(1, "2024-01-01", "first", "", promoted or {})
        return RunPlan(read_project_file(tmp_path), change, champion, override)

    return build


def promote_candidate(plan, name):
    """Return the arguments of `build_plan` for the champion that is stored once `name` has won."""
    variant = plan.build_variant_definition(name, plan.baseline_definition)
    stored = ModelDefinition.from_dict(json.loads(json.dumps(variant.to_dict())))
    assert stored.fingerprint == variant.fingerprint
    return {"champion": stored, "promoted": plan.promoted | {name: plan.get_feature_change(name)}}


def list_warnings(plan):
    return plan.file.format_issues(plan.find_held_back_edits())


@pytest.mark.parametrize(
    ("edited", "suggestion"),
    [
        ({"params": {"max_depth": 4, "num_leaves": 2}}, "{model: {params: {num_leaves: 2}}}"),
        ({}, "{model: {params: {max_depth: null}}}"),
        ({"params": {"max_depth": 4}, "max_rows": 10, "seed": 3}, "{model: {max_rows: 10, seed: 3}}"),
        ({"kind": "linear", "strength": 5}, "{model: {kind: linear, strength: 5.0}}"),
    ],
)
def test_learning_edit_is_held_back_and_the_suggested_candidate_makes_it(build_plan, edited, suggestion):
    original = {"params": {"max_depth": 4}}
    champion = build_plan(original).baseline_definition
    edited_plan = build_plan(edited, champion=champion)
    assert edited_plan.baseline_definition.model == champion.model
    assert not edited_plan.replaces_champion
    (warning,) = list_warnings(edited_plan)
    assert f"add `{suggestion}` to `candidates:`" in warning

    plan = build_plan(original, {"change": YAML(typ="safe").load(suggestion)}, champion)
    variant = plan.build_variant_definition("change", champion)
    assert variant.model == edited_plan.file_definition.model
    assert variant.fingerprint != champion.fingerprint
    assert variant.has_same_feature(champion, "amount") == (variant.model.kind == "lightgbm")


def test_operational_options_and_explicit_defaults_are_not_held_back(build_plan):
    model = {"refit_every": "7d", "folds": 5, "params": {"num_leaves": 31}}
    plan = build_plan(model, champion=build_plan().baseline_definition)
    assert (plan.baseline_definition.model.refit_every.days, plan.baseline_definition.model.folds) == (7, 5)
    assert list_warnings(plan) == []


@pytest.mark.parametrize(("leaf_count", "warning_count"), [(31, 0), (7, 0), (2, 1)])
@pytest.mark.parametrize("candidates", [{"small": SMALL_TREES}, {}])
def test_promoted_options_stay_whatever_the_file_says(build_plan, leaf_count, warning_count, candidates):
    deployed = promote_candidate(build_plan(candidates={"small": SMALL_TREES}), "small")
    plan = build_plan({"params": {"num_leaves": leaf_count}}, candidates, **deployed)
    assert plan.baseline_definition.model.params == {"num_leaves": 7}
    assert (plan.candidates, plan.replaces_champion) == ({}, False)
    assert len(list_warnings(plan)) == warning_count


def test_promoted_kind_is_not_reported_as_an_edit(build_plan):
    deployed = promote_candidate(build_plan(candidates={"glm": {"model": {"kind": "linear"}}}), "glm")
    plan = build_plan(**deployed)
    assert (plan.baseline_definition.model.kind, list_warnings(plan)) == ("linear", [])
    assert len(list_warnings(build_plan({"seed": 1}, **deployed))) == 1


def test_edited_promoted_candidate_is_a_candidate_again(build_plan):
    deployed = promote_candidate(build_plan(candidates={"small": SMALL_TREES}), "small")
    plan = build_plan(candidates={"small": {"model": {"params": {"num_leaves": 5}}}}, **deployed)
    assert list(plan.candidates) == ["small"]


@pytest.mark.parametrize(
    ("model", "is_listed", "expected_params"),
    [
        ({"params": {"max_depth": 3}}, True, {"num_leaves": 7, "max_depth": 3}),
        ({"params": {"num_leaves": 2}}, True, {"num_leaves": 2}),
        ({}, False, {}),
    ],
)
def test_override_applies_edits_and_retains_listed_promotions(build_plan, model, is_listed, expected_params):
    deployed = promote_candidate(build_plan(candidates={"small": SMALL_TREES}), "small")
    candidates = {"small": SMALL_TREES} if is_listed else {}
    plan = build_plan(model, candidates, **deployed, override="urgent")
    assert plan.baseline_definition.model.params == expected_params
    assert plan.replaces_champion
    for override in (None, "again"):
        later_plan = build_plan(model, candidates, plan.baseline_definition, plan.promoted, override)
        assert (later_plan.replaces_champion, list_warnings(later_plan)) == (False, [])


def test_tuning_changes_the_learner_but_not_the_fingerprint(build_plan):
    plan = build_plan(candidates={"tuned": {"tune": {}}})
    tuned_plan = replace(plan, tuned_params={"tuned": {"params": {"num_leaves": 5}}})
    before, after = (p.build_variant_definition("tuned", p.baseline_definition) for p in (plan, tuned_plan))
    assert after.model.params == {"num_leaves": 5}
    assert before.fingerprint == after.fingerprint != plan.baseline_definition.fingerprint


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"params": {"num_leaves": 31}}, "has these model options already"),
        ({"strength": 2}, "lightgbm model, strength: unknown key"),
        ({"params": {"bagging_fraction": 0.5}}, "Add bagging_freq: 1"),
        ({"kind": "linear"}, "a linear model would read arbitrary codes"),
    ],
)
def test_candidate_that_does_not_suit_the_champion_is_rejected(build_plan, options, expected):
    grade = {"kind": "ordinal", "of": "loans.grade"}
    plan = build_plan(candidates={"change": {"model": options}, "grade": grade})
    assert expected in plan.get_rejection_reason("change", plan.baseline_definition)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"model": {"params": {"num_leafs": 7}}}, r"candidates.change.model.params: .*num_leaves"),
        ({"model": {"max_round": 7}}, r"candidates.change.model.max_round: unknown key.*max_rounds"),
        ({"model": {"kind": "forest"}}, 'there is no kind "forest"'),
        ({"model": {"refit_every": "7d"}}, "Set it under `model:`"),
        ({"model": {"params": [1]}}, "should be a block of keys"),
        ({"model": {}}, "candidates.change.model"),
        ({"tune": {"trials": 0}}, "candidates.change.tune.trials"),
        ({"tune": {}, **SMALL_TREES}, "unknown key"),
    ],
)
def test_invalid_entry_is_reported_with_its_location(build_plan, entry, expected):
    with pytest.raises(ConfigError, match=expected):
        build_plan(candidates={"change": entry})
