"""The text form of a unit's key, from which arm assignments and tombstones are hashed."""

import pandas as pd

from featureproof.transforms.core.keys import to_key_text


def format_unit_keys(rows: pd.DataFrame, unit: list[str]) -> pd.Series:
    """Return each row's `unit` columns as one string, independent of their types. Null if any is null."""
    unit_keys = to_key_text(rows[unit[0]])
    for column in unit[1:]:
        unit_keys = unit_keys + "\x1f" + to_key_text(rows[column])
    return unit_keys
