"""What `status`, the report and the webhook say about tests and effects."""

from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from featureproof.orchestration.cli import app
from featureproof.reporting.effects import get_live_effect, list_interim_gains
from featureproof.reporting.page import write_report
from featureproof.reporting.webhook import build_payload
from featureproof.stats.effect import Effect, format_effect
from featureproof.stats.observations import DecisionRules, Observations
from featureproof.stats.sequential import run_sequential_test
from featureproof.storage.records import LiveTest, RealizedGain, RunFailed
from featureproof.storage.serialization import to_stored_dict
from featureproof.transforms.core.errors import FeatureproofError
from tests.shop import HABIT


def print_status(shop):
    return CliRunner().invoke(app, ["status", str(shop.path)], env={"COLUMNS": "400"}).output


def read_report_section(shop, section_id):
    return write_report(shop.path).read_text().split(f'<section id="{section_id}"')[1].split("</section>")[0]


@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
def test_a_result_with_only_a_lift_gives_a_positive_gain_for_a_winner(better, sign):
    unit = np.arange(4000)
    treated = unit % 2 == 1
    value = np.random.default_rng(0).normal(10, 1, len(unit)) + sign * treated
    observations = Observations(unit, unit // 500, value, treated, better=better)
    result = to_stored_dict(run_sequential_test(observations, DecisionRules(max_days=8), 8))
    result.pop("gain", None)

    effect, last = get_live_effect(result), list_interim_gains(result)[-1]

    assert result["decision"] == "win"
    assert (effect.gain, effect.relative_gain) == pytest.approx((1, 0.1), rel=0.1)
    assert 0 < last["gain_boundary"] < last["gain"] == effect.gain
    assert (last["gain_low"], last["gain_high"]) == (effect.gain_low, effect.gain_high)


def test_every_view_has_all_running_tests_and_the_same_effects(shop):
    shop.config["candidates"] = {"habit": HABIT, "stumps": {"model": {"params": {"num_leaves": 2}}}}
    ledger = shop.run_night(60).state.home.open_ledger()
    first, decision = ledger.get_latest(LiveTest), ledger.get_latest_decisions()["habit"]
    ablation = replace(decision.evidence.ablation, uncapped_gain=0.25, uncapped_relative_gain=0.5)
    decision = replace(decision, evidence=replace(decision.evidence, ablation=ablation))
    second = replace(first, number=9, candidate="other", expected_end_date="2024-05-02")
    ledger.append_records([decision, replace(first, expected_end_date="2024-04-01"), second])

    status = shop.get_status()

    assert [test["expected_end_date"] for test in status["tests"]] == ["2024-04-01", "2024-05-02"]
    assert status["test"] == status["tests"][0]
    for text in (print_status(shop), read_report_section(shop, "running")):
        assert all(expected in text for expected in ("habit", "2024-04-01", "other", "2024-05-02"))
    for text in (print_status(shop), read_report_section(shop, "gate")):
        assert "num_leaves" in text
    effects = status["candidates"]["habit"]["effects"]
    assert build_payload("shop", None, [decision], None)["verdicts"][0]["effects"] == effects
    for expected in (format_effect(Effect(**effects["offline"])), "+0.25 (+50.0%)"):
        assert expected in read_report_section(shop, "gate")

    promoted = replace(decision, state="promoted", reason="Its gain has reversed.")
    realized = RealizedGain(1, ["habit"], 1, 0, first.run_date, {}, 1, 0.0)
    ledger.append_records([promoted, realized])
    assert "habit" not in read_report_section(shop, "decide")
    figures = {"gain": -0.02, "gain_low": -0.03, "gain_high": -0.01, "relative_gain": -0.04}
    ledger.append_records([replace(realized, **figures, is_reversed=True)])

    assert "Its gain has reversed." in read_report_section(shop, "decide")
    for text in (print_status(shop), read_report_section(shop, "gate")):
        assert "-0.02 (-4.0%; interval -0.03 to -0.01)" in text


def test_a_recorded_failure_is_shown_although_the_project_file_does_not_parse(shop):
    ledger = shop.load_project().home.open_ledger()
    shop.path.write_text("tables: [")
    with pytest.raises(FeatureproofError, match="not valid YAML"):
        shop.get_status()

    ledger.append_records([RunFailed("2024-03-01", "this is not valid YAML")])

    for text in (print_status(shop), read_report_section(shop, "failure")):
        assert "2024-03-01 failed" in text and "this is not valid YAML" in text
