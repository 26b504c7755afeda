"""Foreign key detection: the columns of one table that reference the key of another."""

from collections.abc import Mapping

import pandas as pd

from featureproof.discovery.profiling.names import is_id_of
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.transforms.core.columns import is_number, is_time
from featureproof.transforms.core.keys import to_key_text

MIN_MATCH_SHARE = 0.9
"""The share of a differently named column's values that must occur in a key for it to be a join."""


def find_foreign_keys(
    left_frame: pd.DataFrame, right_name: str, right_frame: pd.DataFrame, right_key: list[str]
) -> list[dict[str, str]]:
    """Return each join from `left_frame` to the key of table `right_name`, as `{key_column: left_column}`.

    Columns match by name, as `id` does `customer_id`, or by value if they are text. Numbers are not matched
    by value, because small integers overlap by chance.
    """
    if len(right_key) > 1:
        return [{name: name for name in right_key}] if set(right_key) <= set(left_frame) else []
    (key_column,) = right_key
    is_generic_id = to_snake_case(key_column) == "id"
    name_matches = [
        name
        for name in left_frame
        if (is_id_of(name, right_name) if is_generic_id else to_snake_case(name) == to_snake_case(key_column))
    ]
    if name_matches or not _is_text(right_frame[key_column]):
        return [{key_column: name} for name in name_matches]
    key_values = to_key_text(right_frame[key_column].drop_duplicates())
    return [
        {key_column: name} for name, values in left_frame.items() if _is_mostly_contained(values, key_values)
    ]


def format_join_option(by: Mapping[str, str]) -> list[str] | dict[str, str]:
    """Return `by` in the shortest form of the `by` option: a list if the names on both sides are equal."""
    return (
        list(by) if all(left_column == right_column for left_column, right_column in by.items()) else dict(by)
    )


def _is_text(values: pd.Series) -> bool:
    return not (is_number(values) or is_time(values) or isinstance(values.dtype, pd.ArrowDtype))


def _is_mostly_contained(values: pd.Series, key_values: pd.Series) -> bool:
    if not _is_text(values):
        return False
    counts = values.value_counts()
    is_match = to_key_text(counts.index).isin(key_values).to_numpy()
    return bool(is_match.sum() > 1 and counts[is_match].sum() >= MIN_MATCH_SHARE * counts.sum())
