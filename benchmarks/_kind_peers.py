"""Each kind's example as it is usually written with pandas or scikit-learn, where there is such a way."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer

from featureproof.testing.sample import SETTLES_AFTER, SampleData
from featureproof.transforms.engine.scope import State
from featureproof.transforms.kinds.text_shape import PHONE, URL

Peer = Callable[[SampleData, State], Any]
"""Returns the kind's columns. It reads the fitted state only for the column order."""


def compute_bins(data: SampleData, state: State) -> Any:
    non_null = data.rows[["price"]].dropna()
    codes = preprocessing.KBinsDiscretizer(5, encode="ordinal", subsample=None).fit_transform(non_null)
    return pd.DataFrame(codes, non_null.index).reindex(data.rows.index)


def compute_date_parts(data: SampleData, state: State) -> Any:
    times = data.rows["as_of"].dt
    return pd.concat([times.weekday, times.is_month_end], axis=1).astype(float)


def compute_elapsed(data: SampleData, state: State) -> Any:
    return (data.rows["as_of"] - data.rows["signed_up_at"]) / pd.Timedelta(days=1)


def compute_expression(data: SampleData, state: State) -> Any:
    return data.rows.eval("price / income")


def compute_frequency(data: SampleData, state: State) -> Any:
    return data.rows.groupby("product", dropna=False, sort=False).transform("size") / len(data.rows)


def compute_impute(data: SampleData, state: State) -> Any:
    income = data.rows["income"]
    return income.fillna(income.groupby(data.rows["city"]).transform("median")).fillna(income.median())


def compute_missing(data: SampleData, state: State) -> Any:
    return data.rows["income"].isna().astype(float)


def compute_one_hot(data: SampleData, state: State) -> Any:
    columns = pd.get_dummies(data.rows["department"], dtype=float)
    return columns.reindex(columns=[*state["values"], "(other)"], fill_value=0.0)


def compute_ordinal(data: SampleData, state: State) -> Any:
    return data.rows["size"].map({"S": 0, "M": 1, "L": 2})


def compute_power(data: SampleData, state: State) -> Any:
    return preprocessing.PowerTransformer().fit_transform(data.rows[["price"]])


def compute_running_scale(data: SampleData, state: State) -> Any:
    non_null = data.rows.dropna(subset="price")
    powers = pd.DataFrame({"mean": non_null["price"], "square": non_null["price"] ** 2})
    weighted_means = powers.ewm(halflife="30D", times=non_null["as_of"].dt.tz_convert(None)).mean()
    history_values = _merge_strictly_before(
        data.rows[["as_of"]], weighted_means.assign(as_of=non_null["as_of"])
    )
    return (data.rows["price"] - history_values["mean"]) / np.sqrt(
        history_values["square"] - history_values["mean"] ** 2
    )


def compute_scale(data: SampleData, state: State) -> Any:
    return preprocessing.RobustScaler().fit_transform(data.rows[["income"]])


def compute_target_encode(data: SampleData, state: State) -> Any:
    rows, rates, levels = data.rows.assign(all=0), [], ["all", "department", "category", "product"]
    settled, label = rows["as_of"] + pd.Timedelta(SETTLES_AFTER, "us"), pd.Series(data.label)
    for depth in range(len(levels)):
        node = rows.groupby(levels[: depth + 1], dropna=False, sort=False).ngroup()
        labels = label.groupby(node)
        totals = {"as_of": settled, "node": node, "sum": labels.cumsum(), "n": labels.cumcount() + 1}
        history_values = _merge_strictly_before(
            rows[["as_of"]].assign(node=node), pd.DataFrame(totals), by="node"
        ).fillna(0)
        rates.append(
            (history_values["sum"] + 10 * rates[-1]) / (history_values["n"] + 10)
            if rates
            else history_values["sum"] / history_values["n"]
        )
    return pd.concat(rates[1:], axis=1)


def compute_text_shape(data: SampleData, state: State) -> Any:
    text = data.rows["note"].fillna("").str
    upper, lower = text.count(r"\p{Lu}"), text.count(r"\p{Ll}")
    counts = [text.len(), text.count(r"\p{Han}|[^\s\p{Han}]+"), upper / (upper + lower).clip(lower=1)]
    matches = [text.contains(pattern) for pattern in (r"\d", URL, PHONE, r"^\s*$")]
    return pd.concat([*counts, *matches], axis=1).astype(float)


def compute_tfidf(data: SampleData, state: State) -> Any:
    words = r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{2,}"
    return TfidfVectorizer(token_pattern=words, vocabulary=state["terms"]).fit_transform(
        data.rows["note"].fillna("")
    )


def _merge_strictly_before(rows: pd.DataFrame, history: pd.DataFrame, **options: str) -> pd.DataFrame:
    return pd.merge_asof(rows, history, on="as_of", allow_exact_matches=False, **options)


_WITH_PANDAS = [
    compute_date_parts,
    compute_elapsed,
    compute_expression,
    compute_frequency,
    compute_impute,
    compute_missing,
    compute_one_hot,
    compute_ordinal,
]
PEERS: dict[str, tuple[str, Peer]] = {
    **{
        peer.__name__.removeprefix("compute_"): ("pandas", peer)
        for peer in [*_WITH_PANDAS, compute_running_scale, compute_target_encode, compute_text_shape]
    },
    **{
        peer.__name__.removeprefix("compute_"): ("scikit-learn", peer)
        for peer in [compute_bins, compute_power, compute_scale, compute_tfidf]
    },
}
