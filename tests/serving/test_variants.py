"""Scoring, logging and live analysis with three concurrent variants."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from featureproof.experiments.live_analysis import LiveAnalysis
from featureproof.registry.project_state import ProjectState
from featureproof.serving.scorer import Scorer
from featureproof.storage.log_batches import VARIANT, format_score_column
from featureproof.storage.prediction_log import SCORE, PredictionLog
from tests.shop import CUSTOMER_COUNT, HABIT, NOISE, Shop, get_date, get_timestamp

CANDIDATES = {"habit": HABIT, "noise": NOISE, "spend": HABIT | {"of": "orders.amount", "stats": ["sum"]}}
VARIANT_IDS = [1, 2, 3]
DAYS = range(61, 69)


@pytest.fixture(scope="module")
def trained_shop(tmp_path_factory):
    """A shop that tests `habit` as version 2, and has the other candidates' models as versions 3 and 4."""
    shop = Shop(tmp_path_factory.mktemp("variants"))
    shop.config["candidates"] = {"habit": HABIT}
    shop.run_night(60)
    home = shop.load_project().home
    for version, name in enumerate(["noise", "spend"], start=3):
        other_shop = Shop(tmp_path_factory.mktemp(name))
        other_shop.config["features"][name], other_shop.config["candidates"] = CANDIDATES[name], {}
        other_shop.run_night(60)
        other_home = other_shop.load_project().home
        record = other_home.open_ledger().get_model_version(1)
        shutil.copy(other_home.models_directory / record.file, home.models_directory)
        home.open_ledger().append_records([replace(record, version=version)])
    shop.config["candidates"] = CANDIDATES
    shop.write_files()
    return shop


@pytest.fixture
def start_tests(trained_shop, shop):
    """Return a function that starts a test of each candidate. Each split arm has 20% of the units."""

    def start_tests(*designs):
        shutil.copytree(trained_shop.directory, shop.directory, dirs_exist_ok=True)
        ledger = shop.load_project().home.open_ledger()
        [template] = ledger.running_tests
        ledger.append_records(
            replace(
                template,
                number=index + 1,
                candidate=name,
                challenger_version=index + 2,
                options=template.options | {"design": design, "share": 0.2, "min_duration": "8d"},
                plan=None,
                salt="0123456789abcdef",
                arm_start=[0.0, 0.2, 0.4][index],
                control_start=0.6 if design == "split" else None,
            )
            for index, (name, design) in enumerate(zip(CANDIDATES, designs, strict=True))
        )
        return Scorer(ProjectState.read(shop.path), {}, get_timestamp(80))

    return start_tests


def build_rows(day):
    return pd.DataFrame({"customer_id": range(CUSTOMER_COUNT), "as_of": pd.Timestamp(get_date(day))})


def open_log(shop):
    return PredictionLog(shop.load_project().home.prediction_log_path)


def predict_all_rows(scorer, day):
    """Return each model's scores for every row, by variant id."""
    scope = scorer.build_scope(build_rows(day))
    return np.array(
        [
            deployed.model.predict(scope, np.ones(CUSTOMER_COUNT, bool))
            for deployed in scorer.deployment.models
        ]
    )


def analyze_variants(scorer, shop):
    """Serve every customer on each of `DAYS`, and return the result of each variant."""
    for day in DAYS:
        scorer.score_and_log(build_rows(day), get_timestamp(day))
    return [
        LiveAnalysis(
            scorer.deployment, variant.test, scorer.dataset, open_log(shop).read_scores(variant.id), None
        ).compute_result()
        for variant in scorer.deployment.variants
    ]


def compute_reference_losses(scorer, shop):
    """Return the log loss of each model on each row, with shape (day, variant id, customer)."""
    losses = []
    for day in DAYS:
        in_window = shop.orders.ordered_at.between(
            pd.Timestamp(get_date(day)), pd.Timestamp(get_date(day + 2)), inclusive="left"
        )
        labels, scores = (
            np.isin(range(CUSTOMER_COUNT), shop.orders.customer_id[in_window]),
            predict_all_rows(scorer, day),
        )
        losses.append(-np.log(np.where(labels, scores, 1 - scores)))
    return np.array(losses)


def test_shadow_variants_score_every_row_and_the_champion_serves(start_tests, shop):
    expected = predict_all_rows(start_tests("shadow", "shadow", "shadow"), 61)

    served = shop.load_project(61).score(build_rows(61))

    assert served.score.tolist() == expected[0].tolist() and set(served.arm) == {"champion"}
    assert len(np.unique(expected, axis=0)) == 4
    for variant_id in VARIANT_IDS:
        logged = open_log(shop).read_scores(variant_id)
        assert logged[SCORE].tolist() == expected[0].tolist()
        assert logged[format_score_column(variant_id)].tolist() == expected[variant_id].tolist()


def test_each_shadow_variant_is_compared_with_the_champion(start_tests, shop):
    scorer = start_tests("shadow", "shadow", "shadow")

    results = analyze_variants(scorer, shop)

    losses = compute_reference_losses(scorer, shop)
    for variant_id, result in zip(VARIANT_IDS, results, strict=True):
        gains = losses[: result.days, 0] - losses[: result.days, variant_id]
        assert (result.lift, result.rows) == (pytest.approx(gains.mean()), gains.size)
    assert [result.decision == "win" for result in results] == [True, False, True]


def test_split_arms_are_disjoint_and_share_one_control(start_tests, shop):
    expected = predict_all_rows(start_tests("split", "split", "split"), 61)

    served = shop.load_project(61).score(build_rows(61))

    served_by = served.model_version.to_numpy() - 1
    assert served.score.tolist() == expected[served_by, range(CUSTOMER_COUNT)].tolist()
    assert ((served.arm == "champion") == (served_by == 0)).all()
    assert np.bincount(served_by) / CUSTOMER_COUNT == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=0.05)
    for variant_id in VARIANT_IDS:
        logged, in_test = open_log(shop).read_scores(variant_id), np.isin(served_by, [0, variant_id])
        assert logged.customer_id.tolist() == np.flatnonzero(in_test).tolist()
        assert logged[VARIANT].tolist() == served_by[in_test].tolist()


def test_each_split_arm_is_compared_with_the_shared_control(start_tests, shop):
    scorer = start_tests("split", "split", "split")

    results = analyze_variants(scorer, shop)

    losses, served_by = (
        compute_reference_losses(scorer, shop),
        scorer.score_rows(build_rows(61)).routing.served_by,
    )
    for variant_id, result in zip(VARIANT_IDS, results, strict=True):
        control, treatment = (losses[: result.days, arm, served_by == arm] for arm in (0, variant_id))
        assert result.decision != "invalid" and not result.warnings
        assert result.rows == control.size + treatment.size
        assert result.lift == pytest.approx(treatment.mean() - control.mean())


def test_ending_a_split_test_moves_no_unit_into_another_test(start_tests, shop):
    scorer = start_tests("split", "split", "split")
    before = shop.load_project(61).score(build_rows(61)).model_version
    ended_test = replace(scorer.deployment.get_variant(2).test, is_running=False)
    shop.load_project().home.open_ledger().append_records([ended_test])

    after = shop.load_project(62).score(build_rows(62)).model_version

    assert after.tolist() == before.replace(ended_test.challenger_version, 1).tolist()
    for variant_id in (1, 3):
        assert set(open_log(shop).read_scores(variant_id).customer_id.value_counts()) == {2}


def test_a_shadow_test_excludes_the_rows_that_split_arms_serve(start_tests, shop):
    start_tests("split", "shadow", "split")

    served = shop.load_project(61).score(build_rows(61))

    assert set(served.model_version) == {1, 2, 4}
    assert (
        open_log(shop).read_scores(2).customer_id.tolist()
        == served.customer_id[served.arm == "champion"].tolist()
    )


def test_explain_uses_the_model_of_the_serving_arm(start_tests, shop):
    start_tests("split", "split", "split")
    project = shop.load_project(61)

    for row in project.score(build_rows(61)).drop_duplicates("model_version").itertuples():
        explanation = project.explain({"customer_id": row.customer_id}, row.as_of)

        candidate = [None, *CANDIDATES][row.model_version - 1]
        assert explanation["score"] == row.score
        assert {feature["name"] for feature in explanation["features"]} == {"region", candidate} - {None}
