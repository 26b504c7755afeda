"""Detection of `row.` columns that callers send differently from how the rows' table later holds them."""

import numpy as np
import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.transforms.core.columns import Indices, Mask, is_time, take_values
from featureproof.transforms.core.keys import to_key_text

MIN_SKEWED_REQUEST_COUNT = 3
MIN_SKEWED_SHARE = 0.5


def find_skewed_days(
    log: pd.DataFrame, is_request: Mask, table_index: Indices, days: Indices, dataset: Dataset
) -> Mask:
    """Return whether, up to each log row's day, most requests lacked the table's value of a `row.` column.

    `table_index` is each row's match in the dataset's rows, or -1. An unmatched request can be compared only
    by its nulls, and only in a column that most rows scored by a pipeline run have a value in. Times too are
    compared only by their nulls, because a caller's clock differs from the table's.
    """
    days = days - days.min()
    is_skewed_day = np.zeros(days.max() + 1, bool)

    def count_cumulatively(mask: Mask) -> np.ndarray:
        return np.bincount(days[mask], minlength=len(is_skewed_day)).cumsum()

    is_matched = is_request & (table_index >= 0)
    for name in set(dataset.reader.row_columns).intersection(log):
        is_null = log[name].isna().to_numpy()
        expected = to_key_text(take_values(dataset.scope.rows[name], table_index[is_matched]))
        is_compared, is_different = np.zeros((2, len(log)), bool)
        is_compared[is_matched] = expected.notna()
        if not is_time(dataset.scope.rows[name]):
            is_different[is_matched] = expected.array != to_key_text(log[name][is_matched]).array
        is_usually_filled = count_cumulatively(~is_request & ~is_null) > count_cumulatively(
            ~is_request & is_null
        )
        is_unmatched = is_request & ~is_matched & is_usually_filled[days]
        skewed_counts = count_cumulatively(
            (is_compared & is_different) | ((is_compared | is_unmatched) & is_null)
        )
        is_skewed_day |= (skewed_counts >= MIN_SKEWED_REQUEST_COUNT) & (
            skewed_counts >= MIN_SKEWED_SHARE * count_cumulatively(is_compared | is_unmatched)
        )
    return is_skewed_day[days]
