"""Repeating a command changes nothing, and a decision is reopened when its cause is gone."""

import numpy as np
import pandas as pd

from featureproof.evaluation.leakage_finding import LeakageFinding
from featureproof.orchestration.commands import gate
from featureproof.pipeline.run import run_pipeline
from featureproof.promotion.manual_actions import retry_candidate, roll_back
from featureproof.promotion.transitions import mark_suspected_leak
from tests.shop import HABIT, NOISE, get_date, get_timestamp


def rerun_night(shop, day, override=None):
    """Rerun `day` at 14:00, and return the records that it added."""
    return run_pipeline(shop.path, override=override, clock=lambda: get_timestamp(day, 14)).records


def test_a_rerun_later_in_the_day_does_not_abort_the_running_test(shop):
    shop.config["candidates"] = {"habit": HABIT}
    shop.run_night(60)

    assert rerun_night(shop, 60) == []
    shop.run_night(61)

    assert shop.get_states() == {"habit": "testing"}
    assert not any("late" in warning for warning in shop.get_status()["warnings"])


def test_a_rerun_after_a_rollback_keeps_the_restored_champion(shop):
    shop.config["candidates"] = {"noise": NOISE}
    shop.run_night(60)
    shop.config["candidates"] |= {"habit": HABIT, "recent": HABIT | {"over": ["7d"]}}
    shop.run_night(61)
    assert shop.get_status()["champion"]["version"] == 2

    gate.roll_back_champion(shop.path, "complaints")
    state_directory = shop.load_project().home
    report = state_directory.report_path.read_text()
    assert "<b>Version 1</b> took over" in report and "<b>Version 2</b> took over" not in report
    assert rerun_night(shop, 61) == []
    gate.reopen_candidate("noise", shop.path, "more data")
    assert "more data" in state_directory.report_path.read_text()
    rerun_night(shop, 61)

    assert (shop.get_status()["champion"]["version"], shop.get_status()["test"]) == (1, None)
    assert shop.get_states()["noise"] == "rejected_offline"
    shop.run_night(62)
    assert shop.get_states()["habit"] == "testing"


def test_a_repeated_override_or_rollback_changes_nothing(shop):
    shop.config["candidates"] = {}
    shop.run_night(59)
    shop.run_night(60)
    shop.config["features"]["habit"] = HABIT
    shop.run_night(61, override="launch")
    state_directory = shop.load_project().home

    assert roll_back(state_directory, "too early").version == 2
    assert roll_back(state_directory, "too early").version == 2
    assert rerun_night(shop, 61, override="launch") == []
    assert roll_back(state_directory, "still wrong").version == 1
    rerun_night(shop, 61, override="launch after all")
    assert shop.get_status()["champion"]["features"] == ["region", "habit"]


def test_a_stored_history_suspicion_is_reopened_once_no_finding_supports_it(shop):
    shop.config["candidates"] = {"noise": NOISE}
    shop.run_night(60)
    state_directory = shop.load_project().home
    decision = retry_candidate(state_directory, "noise", "setup")
    leak = LeakageFinding("noise", "history", "A finding that no longer holds.")
    state_directory.open_ledger().append_records([mark_suspected_leak(decision, leak)])

    shop.run_night(61)

    assert shop.get_states() == {"noise": "rejected_offline"}


def test_a_refit_is_not_rejected_for_a_change_that_only_the_held_out_rows_show(shop):
    generator, orders = np.random.default_rng(0), shop.orders
    is_new = (orders.ordered_at > pd.Timestamp(get_date(93))) & (generator.random(len(orders)) < 0.4)
    orders["product"] = np.where(is_new, 3, generator.integers(3, size=len(orders)))
    probability = 0.05 + 0.1 * (orders["product"] == 1) + 0.2 * (orders.amount > 40) + 0.5 * is_new
    orders["returned"] = (generator.random(len(orders)) < probability).astype(int)
    shop.config["question"] |= {
        "rows": {"table": "orders", "as_of": "ordered_at"},
        "label": {"column": "returned", "delay": "1d"},
    }
    shop.config["features"] = {
        name: {"kind": "column", "of": f"row.{name}"} for name in ("product", "amount")
    }
    shop.config["candidates"] = {}

    for day in (99, 100, 106):
        shop.run_night(day)
        assert shop.get_status()["champion"]["trained"] == str(get_date(day)), shop.get_status()["warnings"]
