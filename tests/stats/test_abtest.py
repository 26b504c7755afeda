import numpy as np
import pandas as pd
import pytest

from featureproof.experiments.abtest import abtest
from featureproof.transforms.core.errors import FeatureproofError

COLUMNS = {"unit": "user", "arm": "arm", "control": "a", "metric": "revenue"}
DAILY = COLUMNS | {"time": "day"}


@pytest.mark.parametrize(("effect", "decision"), [(0.5, "win"), (-0.5, "loss"), (0.0, "inconclusive")])
@pytest.mark.parametrize("options", [COLUMNS, DAILY])
def test_the_decision_follows_the_effect(make_log, options, effect, decision):
    result = abtest(make_log(effect), **options)
    assert result.decision == decision
    assert result.interval[0] < effect < result.interval[1]


def test_the_lift_is_per_row_at_the_deciding_analysis(make_log):
    log = make_log(0.5)
    result = abtest(log, **DAILY)
    means = log[log.day < log.day.min() + pd.Timedelta(days=result.days)].groupby("arm").revenue.mean()
    assert result.days < 28
    assert result.lift == pytest.approx(means["b"] - means["a"])


def test_a_short_log_continues_and_a_long_one_is_truncated(make_log):
    log = make_log()
    assert abtest(log, **DAILY, max_duration="6w").decision == "continue"
    truncated = abtest(log, **DAILY, max_duration="5d")
    assert (truncated.decision, truncated.days) == ("inconclusive", 5)
    assert f"{len(log) - truncated.rows:,} rows after max_duration were left out" in truncated.reason


@pytest.mark.parametrize(
    "transform_log",
    [
        lambda log: log.assign(day=log.day.dt.day),
        lambda log: log.assign(day=log.day.dt.date),
        lambda log: log.assign(day=log.day.dt.strftime("%Y-%m-%d")),
        lambda log: log.assign(day=log.day.dt.strftime("%Y%m%d").astype(int)),
        lambda log: log.assign(day=log.day.dt.tz_localize("UTC") + pd.to_timedelta(log.user % 24, "h")),
        lambda log: log.assign(user="u" + log.user.astype("str"), arm=log.arm.astype("category")),
        lambda log: log.assign(user=log.user * 10**12 - 5),
        lambda log: log.convert_dtypes(dtype_backend="pyarrow"),
        lambda log: log.sort_values("revenue").set_index("user"),
    ],
)
def test_types_and_row_order_change_nothing(make_log, transform_log):
    log = make_log(0.2)
    baseline, other = abtest(log, **DAILY), abtest(transform_log(log), **DAILY)
    assert (other.decision, other.days, other.units) == (baseline.decision, baseline.days, baseline.units)
    assert other.interval == pytest.approx(baseline.interval)


@pytest.mark.parametrize(("arms", "control"), [([0, 1], 0), ([0.0, 1.0], "0"), ([False, True], False)])
def test_the_control_is_matched_by_value(make_log, arms, control):
    log = make_log(0.5)
    log["arm"] = np.array(arms)[(log.arm == "b").astype(int)]
    assert abtest(log, **COLUMNS | {"control": control}).decision == "win"


def test_a_unit_may_span_columns(make_log):
    log = make_log()
    split = log.assign(shop=log.user // 50, user=log.user % 50)
    assert abtest(split, **COLUMNS | {"unit": ["shop", "user"]}) == abtest(log, **COLUMNS)


def test_days_begin_in_the_timezone(make_log):
    log = make_log()
    hours = pd.to_timedelta(log.user % 24, "h")
    local = log.assign(day=(log.day + hours).dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC"))
    assert abtest(local, **DAILY, timezone="Asia/Tokyo") == abtest(log, **DAILY)


def test_a_cap_limits_the_influence_of_an_outlier(make_log):
    log = make_log(0.5)
    log.loc[(log.arm == "a").argmax(), "revenue"] = 1e6
    assert abtest(log, **COLUMNS).decision == "inconclusive"
    expected = log.assign(revenue=log.revenue.clip(upper=log.revenue.quantile(0.99)))
    result = abtest(log, **COLUMNS, cap="p99")
    assert (result.decision, result.lift) == ("win", pytest.approx(abtest(expected, **COLUMNS).lift))


def test_a_percentile_cap_on_a_rare_outcome_is_taken_among_those_who_have_it(make_log):
    log = make_log()
    log["revenue"] *= log.index % 200 == 0
    limit = log.revenue[log.revenue > 0].quantile(0.99)
    assert abtest(log, **COLUMNS, cap="p99").lift == pytest.approx(abtest(log, **COLUMNS, cap=limit).lift)


def test_a_harmed_guardrail_turns_a_win_into_a_loss(make_log):
    log, guardrails = make_log(0.5), {"complaints": {"better": "lower", "tolerate": 0.1}}
    assert abtest(log, **DAILY, guardrails=guardrails).decision == "win"
    log["complaints"] += log.arm == "b"
    assert abtest(log, **DAILY, guardrails=guardrails).decision == "loss"


@pytest.mark.parametrize("arm", ["a", "b"])
def test_a_log_of_one_arm_is_invalid(make_log, arm):
    assert abtest(make_log().query("arm == @arm"), **COLUMNS).decision == "invalid"


def test_arms_drawn_per_row_are_invalid(make_log):
    log = make_log()
    result = abtest(log.assign(arm=np.where(log.index % 2, "a", "b")), **DAILY)
    assert result.decision == "invalid"
    assert "both arms" in result.reason


def replace_third_value(column, value):
    return lambda log: log.assign(**{column: log[column].astype(object).mask(log.index == 2, value)})


@pytest.mark.parametrize(
    ("corrupt_log", "message"),
    [
        (lambda log: log[:0], "The log has no rows"),
        (lambda log: log.to_dict(), "expected a pandas DataFrame"),
        (lambda log: log.rename(columns={"revenue": "revenues"}), 'Did you mean "revenues"'),
        (replace_third_value("revenue", None), "log.revenue: is null in 1 of .* first in row 3. Write 0"),
        (replace_third_value("revenue", np.inf), "log.revenue: is infinite"),
        (replace_third_value("revenue", "lots"), 'log.revenue: "lots" is not a number'),
        (replace_third_value("revenue", 1e200), "too large"),
        (replace_third_value("user", None), "log.user: is null"),
        (replace_third_value("arm", None), "log.arm: is null"),
        (replace_third_value("arm", "c"), r"holds 3 arms \(a, b, c\)"),
        (replace_third_value("day", None), "log.day: is null"),
        (replace_third_value("day", "soon"), "log.day.*soon"),
    ],
)
def test_an_invalid_log_raises_with_its_location(make_log, corrupt_log, message):
    with pytest.raises(FeatureproofError, match=message):
        abtest(corrupt_log(make_log(users=100)), **DAILY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "A"}, 'no row has the control "A". Did you mean "a"'),
        ({"metric": "day"}, "log.day: holds times"),
        ({"alpha": 0.95}, "alpha is 0.95"),
        ({"alpha": "5%"}, "alpha is 5%"),
        ({"share": 50}, "share is 50"),
        ({"share": None}, "share is None"),
        ({"better": "up"}, "better: .*'up'"),
        ({"max_duration": "month"}, 'max_duration: "month" is not a span'),
        ({"max_duration": "36h"}, "give whole days"),
        ({"max_duration": "0d"}, "max_duration is 0 days"),
        ({"min_duration": "5w"}, "longer than max_duration"),
        ({"timezone": "Mars"}, 'timezone is "Mars"'),
        ({"cap": "top"}, 'cap is "top"'),
        ({"cap": 0}, "leaves nothing to compare"),
        ({"before": "orders"}, "log.orders: changes within a unit"),
        ({"denominator": "debt"}, "denominator holds -1"),
        ({"guardrails": ["complaints"]}, "Write it like"),
        ({"guardrails": {"complaints": {"tolerate": 0.1}}}, "guardrails.complaints.better: Field required"),
        ({"guardrails": {"complaints": {"better": "lower", "tolerate": -1}}}, "tolerate is -1"),
    ],
)
def test_an_invalid_option_raises_with_its_value(make_log, options, message):
    with pytest.raises(FeatureproofError, match=message):
        abtest(make_log(users=100).assign(debt=-1), **DAILY | options)


@pytest.mark.parametrize("cap", ["p95", 100])
@pytest.mark.parametrize("price_change", [0, 2])
def test_a_capped_row_keeps_its_ratio(cap, price_change):
    users = np.arange(1000)
    is_treated = users % 2 == 1
    orders = np.where(users % 50 == 1, 400, 1 + users % 3)
    log = pd.DataFrame({"user": users, "arm": np.where(is_treated, "b", "a"), "orders": orders})
    log["revenue"] = orders * (12.0 + price_change * is_treated)

    result = abtest(log, **COLUMNS, denominator="orders", cap=cap)

    assert (result.lift, result.control_mean) == pytest.approx((price_change, 12), abs=1e-9)
    assert result.decision == ("win" if price_change else "inconclusive")


@pytest.mark.parametrize(("empty_arm", "control_mean"), [("a", None), ("b", 5)])
def test_a_ratio_with_a_zero_denominator_has_no_lift(empty_arm, control_mean):
    log = pd.DataFrame({"user": range(100), "arm": ["a", "b"] * 50})
    log["orders"] = (log.arm != empty_arm) * 2
    log["revenue"] = log.orders * 5.0

    result = abtest(log, **COLUMNS, denominator="orders")

    assert (result.lift, result.interval, result.control_mean) == (None, None, control_mean)
    assert result.decision == "inconclusive" and "denominator above zero" in result.reason
