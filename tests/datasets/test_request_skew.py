"""A `row.` column that callers lack is detected from a few requests."""

import numpy as np
import pandas as pd
import pytest

from featureproof.datasets.request_skew import find_skewed_days
from featureproof.registry.project_state import ProjectState
from featureproof.serving.feature_table import FeatureTable
from tests.shop import get_timestamp


@pytest.mark.parametrize(
    ("change_amount", "is_matched", "first_skewed_day"),
    [
        (lambda amount: amount, True, 10),
        (lambda amount: amount, False, 10),
        (lambda amount: amount * np.nan, True, 2),
        (lambda amount: amount * np.nan, False, 2),
        (lambda amount: amount * 0, True, 2),
    ],
    ids=["equal", "unmatched", "null", "unmatched null", "placeholder"],
)
def test_days_are_skewed_from_the_third_differing_request(shop, change_amount, is_matched, first_skewed_day):
    shop.config["question"]["rows"] = {"table": "orders", "as_of": "ordered_at"}
    shop.config["features"] = {"amount": {"kind": "column", "of": "row.amount"}}
    shop.write_config()
    dataset = FeatureTable(ProjectState.read(shop.path), {}, get_timestamp(100)).dataset
    indices = np.arange(1000)
    is_request, days, amount = indices % 100 == 0, indices // 100, dataset.scope.rows.amount[:1000]
    log = pd.DataFrame({"amount": amount.mask(is_request, change_amount(amount))})
    table_index = np.where(is_request & (not is_matched), -1, indices)

    is_skewed = find_skewed_days(log, is_request, table_index, days, dataset)

    assert is_skewed.tolist() == (days >= first_skewed_day).tolist()
