"""The offline screen, the cap and the allowance for variation over time, on arrays."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import _simulated_gate as gate
from featureproof.stats.analysis_plan import LabelCap, TemporalVariation
from featureproof.stats.observations import DecisionRules, Observations
from featureproof.stats.screen import Holdout, LossComparison, fit_label_cap, screen_gain, select_comparison
from featureproof.stats.sequential import run_sequential_test
from featureproof.stats.temporal_variation import estimate_temporal_variation
from featureproof.transforms.models.task import create_task

RMSE = create_task("rmse")


def screen_rows(mean_gain, gain_std, row_count=2800, unit_count=700, positive_count=None):
    """Screen a candidate whose mean gain is exactly `mean_gain`, against a loss of 1."""
    row = np.arange(row_count)
    noise = np.random.default_rng(0).normal(0, gain_std, row_count)
    label = (row < (positive_count or row_count // 2)).astype(float)
    holdout = Holdout(
        create_task("log_loss"), label, row % unit_count, row * 28 // row_count, None, 1, 2 * row_count
    )
    comparison = LossComparison(holdout, np.ones(row_count), 1 - mean_gain - noise + noise.mean())
    return screen_gain(comparison, gate.DESIGN, gate.MIN_GAIN)


@pytest.mark.parametrize(
    ("mean_gain", "gain_std", "expected"),
    [
        (0.1, 0.5, "passed_offline"),
        (0.001, 0.001, "below_min_gain"),
        (-0.001, 0.01, "no_gain"),
        (0.0, 0.1, "not_significant"),
        (0.004, 0.2, "underpowered"),
        (-0.001, 1.0, "underpowered"),
    ],
)
def test_a_candidate_is_rejected_only_if_its_interval_excludes_a_useful_gain(mean_gain, gain_std, expected):
    assert screen_rows(mean_gain, gain_std).code == expected


def test_an_undecided_gain_passes_with_the_rows_that_the_reason_names():
    result = screen_rows(0.01, 0.5)
    required_count = int(result.explanation.split("about ")[1].split()[0].replace(",", ""))
    assert 5600 < result.requirement.row_count <= required_count
    assert screen_rows(0.01, 0.5, row_count=required_count // 2, unit_count=10**6).code == "passed_offline"


def test_too_few_units_or_positive_labels_are_underpowered():
    few_units = screen_rows(0.5, 0.1, unit_count=12)
    assert (few_units.code, few_units.requirement.unit_count) == ("underpowered", 20)
    rare_labels = screen_rows(0.0, 0.0, positive_count=9)
    assert rare_labels.code == "underpowered"
    assert "Only 9 held-out rows" in rare_labels.explanation


def test_a_claim_about_the_test_period_needs_no_allowance_for_a_trending_gain():
    row = np.arange(36_000)
    day = row // 200
    gain = 0.1 * day / 180 + np.random.default_rng(0).normal(0, 0.05, len(row))
    holdout = Holdout(create_task("log_loss"), row % 2.0, row, day, None, 1, 2 * len(row))
    comparison = LossComparison(holdout, np.ones(len(row)), 1 - gain)

    long_run, test_period = (
        screen_gain(comparison, replace(gate.DESIGN, claims_long_run=claims_long_run), gate.MIN_GAIN)
        for claims_long_run in (True, False)
    )

    assert long_run.code == "underpowered"
    assert "`experiment.claim: test_period`" in long_run.explanation
    assert (test_period.code, test_period.plan.variation) == ("passed_offline", None)


def test_only_heavy_tailed_squared_errors_get_a_cap():
    normal = np.random.default_rng(0).normal(size=5000)
    spend = np.exp(1.2 * normal)
    assert fit_label_cap(RMSE, spend).center == np.median(spend)
    assert fit_label_cap(RMSE, -spend).center == -np.median(spend)
    assert fit_label_cap(RMSE, normal) is None
    assert fit_label_cap(RMSE, np.full(100, 0.1)) is None
    assert fit_label_cap(create_task("mae"), spend) is None
    assert fit_label_cap(create_task("log_loss"), (normal > 2.8).astype(float)) is None


def test_the_capped_loss_is_the_squared_error_near_the_center_and_is_minimised_by_the_mean():
    label = np.random.default_rng(0).lognormal(0, 1.5, 2000)
    assert LabelCap(1.0, 1e6).compute_losses(label, 0.5 * label) == pytest.approx(
        (0.5 * label) ** 2, rel=0.01, abs=1e-3
    )
    cap, factors = fit_label_cap(RMSE, label), [0.5, 0.9, 0.99, 1.0, 1.01, 1.1, 2.0]
    losses = [cap.compute_losses(label, np.full(2000, factor * label.mean())).mean() for factor in factors]
    assert factors[np.argmin(losses)] == 1.0


def test_the_cap_is_not_used_where_it_hides_a_loss_in_the_tail():
    row = np.arange(2800)
    label = np.where(row % 100 == 0, 100.0, row % 2)
    base_scores, scores = np.where(label > 1, 100, 0.5), np.where(label > 1, 70, label)
    holdout = Holdout(RMSE, label, row, row // 100, LabelCap(0.5, 1.0), 1, 5600)
    uncapped = LossComparison(holdout, (label - base_scores) ** 2, (label - scores) ** 2)
    assert (
        holdout.cap.compute_losses(label, base_scores) - holdout.cap.compute_losses(label, scores)
    ).mean() > 0
    assert select_comparison(uncapped, base_scores, scores, 0.05) is uncapped


def test_a_significant_uncapped_loss_ends_a_test_that_wins_with_the_cap():
    row = np.arange(2800)
    noise = np.random.default_rng(0).normal(size=2800)
    capped, uncapped = (Observations(row, row // 100, noise + mean) for mean in (0.5, -0.5))
    result = run_sequential_test(capped, DecisionRules(), 28, uncapped=uncapped)
    assert result.decision == "loss"
    assert result.uncapped.gain_high < 0 < result.gain


def test_a_split_test_on_weekly_rows_wins_only_after_its_second_date():
    row = np.arange(4000)
    day, treated = row // 1000 * 7, row % 2 == 0
    rows = Observations(row % 1000, day, np.random.default_rng(0).normal(size=4000) + treated, treated)
    first_week = run_sequential_test(rows, DecisionRules(), 7, served_days=day)
    assert first_week.decision == "continue"
    assert "more than one `as_of` date" in first_week.reason
    result = run_sequential_test(rows, DecisionRules(), 28, served_days=day)
    assert (result.decision, result.days) == ("win", 8)


def test_the_allowance_is_the_variance_of_a_weighted_autoregression():
    weights = np.array([3.0, 0, 0, 5, 1, 0, 2])
    covariance = 2 * np.exp(-np.abs(np.arange(7)[:, None] - np.arange(7)) / 4)
    expected = [weights[:n] @ covariance[:n, :n] @ weights[:n] / weights[:n].sum() ** 2 for n in range(1, 8)]
    assert TemporalVariation(2, 4).compute_mean_variances(weights) == pytest.approx(expected)


@pytest.mark.parametrize("is_paired", [True, False])
def test_a_gain_within_its_variation_over_time_does_not_win(is_paired):
    row = np.arange(28_000)
    treated = None if is_paired else row % 2 == 0
    value = np.random.default_rng(0).normal(size=len(row)) + 0.1 * (1 if is_paired else treated)
    decisions = [
        run_sequential_test(
            Observations(row, row // 1000, value, treated, variation=variation), DecisionRules(), 28
        ).decision
        for variation in (None, TemporalVariation(0.1**2, 15))
    ]
    assert decisions == ["win", "inconclusive"]


@pytest.mark.parametrize("shock_std", [0.0, 0.2])
def test_the_estimated_variation_follows_the_shared_shocks_and_not_the_units(shock_std):
    unit, day = np.tile(np.arange(100), 180), np.repeat(np.arange(180), 100)
    estimates = []
    for seed in range(15):
        generator = np.random.default_rng(seed)
        unit_noise = np.array([gate.draw_overlapping_shocks(generator, 180) for _ in range(100)])
        gain = shock_std * gate.draw_overlapping_shocks(generator, 180)[day] + 0.3 * unit_noise[unit, day]
        estimates.append(estimate_temporal_variation(gain, unit, day, 30).variance ** 0.5)
    assert shock_std * 0.8 <= np.median(estimates) <= shock_std * 2


@pytest.mark.parametrize("name", ["30-day labels, daily rows", "30-day labels, weekly rows"])
def test_a_zero_long_run_gain_is_rarely_promoted(name):
    world = next(world for world in gate.NULL_WORLDS if world.name == name)
    assert gate.compute_outcome_shares(gate.simulate_gate(world, 100)).get("win", 0) <= 0.025


@pytest.mark.parametrize("world", [gate.SPEND_WORLD, gate.FEATURE_WORLDS[6]], ids=lambda world: world.name)
def test_a_real_gain_is_promoted_in_70_days(world):
    outcomes = gate.simulate_gate(world, 10)
    assert sum(outcome.code == "win" and outcome.days_to_verdict <= 70 for outcome in outcomes) >= 8
