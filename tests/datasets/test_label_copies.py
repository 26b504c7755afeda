"""A copy of a label column is unreadable until the label settles, and other columns are not affected."""

import numpy as np
import pandas as pd
import pytest

DELAY = pd.Timedelta(days=10)
EVENTS = {"happened_at": "opened", "delay": "0s"}
QUESTION = {"entity": "claim", "rows": {"table": "claims", "as_of": "opened"}}


@pytest.fixture
def claims():
    generator, size = np.random.default_rng(0), 300
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.choice(40 * 1440, size, False), "min")
    return pd.DataFrame(
        {
            "claim": np.arange(size),
            "shop": generator.integers(0, 3, size),
            "opened": opened,
            "decided": opened + pd.to_timedelta(generator.integers(1, 20, size), "D"),
            "cost": generator.gamma(2, 20, size).round(2),
            "denied": (generator.random(size) < 0.3).astype(int),
        }
    )


@pytest.fixture(params=[{}, {"partitions": 3}], ids=["in memory", "partitioned"])
def compute_sums(project, tmp_path, request):
    """Return the sum of `column` in the table `other`, per claim, over the claims of its shop."""

    def compute(claims, other, column, table=EVENTS, label=None, **window):
        other.to_parquet(tmp_path / "other.parquet")
        feature = {"kind": "window", "of": f"other.{column}", "by": "shop", "stats": "sum", "over": "all"}
        loaded = project(
            {"claims": EVENTS, "other": table | {"path": "other.parquet"}},
            QUESTION | {"label": label or {"column": "denied", "delay": "10d"}},
            {"f": feature | window},
            {"claims": claims.to_csv(index=False)},
            compute=request.param,
        )
        rows = claims[["claim", "shop"]].assign(as_of=claims.opened)
        return loaded.features(rows)["f_sum_all"].to_numpy(float)

    return compute


def sum_readable(claims, rows, values, readable_at):
    pairs = zip(claims.shop, claims.opened, strict=True)
    return [values[(rows.shop == shop) & (readable_at < as_of)].sum() for shop, as_of in pairs]


def test_a_filtered_copy_with_other_names_and_values_waits_for_the_label(claims, compute_sums):
    rows = claims[claims.cost > 20]
    copy = pd.DataFrame({"shop": rows.shop, "at": rows.opened, "paid": np.where(rows.denied, "no", "yes")})
    actual = compute_sums(claims, copy, "paid", {"happened_at": "at", "delay": "0s"})
    np.testing.assert_array_equal(actual, sum_readable(claims, rows, 1 - rows.denied, rows.opened + DELAY))


def test_a_copy_with_bare_dates_is_linked_by_an_identifier_that_no_feature_reads(claims, compute_sums):
    copy = claims[["claim", "shop", "denied"]].rename(columns={"claim": "reference"})
    copy = copy.assign(opened=claims.opened.dt.normalize(), serial=np.arange(len(claims)) * 0.5)
    label, table = {"column": "denied", "known_at": "decided"}, EVENTS | {"key": "serial"}
    actual = compute_sums(claims, copy, "loss", table | {"columns": {"loss": "denied * 2"}}, label)
    np.testing.assert_array_equal(actual, sum_readable(claims, claims, claims.denied * 2, claims.decided))


def test_a_numeric_label_is_recognized_in_float32(claims, compute_sums):
    copy = claims[["shop", "opened"]].assign(amount=claims.cost.astype("float32"))
    actual = compute_sums(claims, copy, "amount", label={"column": "cost", "delay": "10d"})
    expected = sum_readable(claims, claims, claims.cost, claims.opened + DELAY)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("filtered_by", ["source", "where"])
def test_rows_that_are_selected_by_the_label_wait_for_it(claims, compute_sums, filtered_by):
    denied = claims[claims.denied == 1]
    if filtered_by == "source":
        actual = compute_sums(claims, denied.drop(columns="denied"), "cost")
    else:
        actual = compute_sums(claims, claims, "cost", EVENTS | {"where": "denied = 1"})
    np.testing.assert_allclose(actual, sum_readable(claims, denied, denied.cost, denied.opened + DELAY))


def test_other_columns_of_a_copy_stay_readable(claims, compute_sums):
    actual = compute_sums(claims, claims, "cost", EVENTS | {"checks": {"denied": {"min": 0}}})
    np.testing.assert_allclose(actual, sum_readable(claims, claims, claims.cost, claims.opened))


@pytest.mark.parametrize("error_rate", [0.03, 0.5])
def test_a_flag_with_the_name_of_the_label_is_not_masked(claims, compute_sums, error_rate):
    other = claims.assign(denied=claims.denied ^ (np.random.default_rng(1).random(len(claims)) < error_rate))
    actual = compute_sums(claims, other, "denied")
    np.testing.assert_array_equal(actual, sum_readable(claims, other, other.denied, other.opened))


def test_outcomes_with_their_own_times_are_not_masked(claims, compute_sums):
    appeals = claims[claims.denied == 1].drop(columns=["denied", "decided"])
    appeals["opened"] += pd.Timedelta(days=1)
    actual = compute_sums(claims, appeals, "cost")
    np.testing.assert_allclose(actual, sum_readable(claims, appeals, appeals.cost, appeals.opened))


def test_score_masks_a_copy_of_the_label(shop, claims):
    feature = {"kind": "window", "of": "other.denied", "by": "shop", "stats": "sum", "over": "all"}
    for name in ("claims", "other"):
        claims.to_parquet(shop.directory / f"{name}.parquet")
    shop.config |= {
        "tables": {name: EVENTS | {"path": f"{name}.parquet"} for name in ("claims", "other")},
        "question": QUESTION | {"label": {"column": "denied", "delay": "10d"}},
        "features": {"f": feature},
        "candidates": {},
        "model": {"kind": "linear", "folds": 2},
    }
    shop.run_night(60)
    scores = shop.load_project(60).score(claims[["claim", "shop"]].assign(as_of=claims.opened))["score"]

    # The model has one feature, so the score is a function of the masked sum and of nothing else.
    masked_sums = np.array(sum_readable(claims, claims, claims.denied, claims.opened + DELAY))
    assert scores.nunique() > 1
    assert (scores.round(9).groupby(masked_sums).nunique() == 1).all()
