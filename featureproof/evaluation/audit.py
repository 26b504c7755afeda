"""The point-in-time audit: features must not change when the tables are truncated at the rows' `as_of`."""

from collections.abc import Sequence

import numpy as np

from featureproof.evaluation.comparison import find_mismatches
from featureproof.transforms.core.timestamps import to_datetime
from featureproof.transforms.engine.scope import Scope

CUTOFF_COUNT, ROWS_PER_CUTOFF = 3, 500


def audit_features(scope: Scope, names: Sequence[str]) -> dict[str, str]:
    """Return a description of the mismatch for each of `names` that reads future data or other rows.

    The tables are truncated at the `as_of` of a few sampled rows. Each is recomputed with its preceding rows.
    """
    fit, timezone = scope.fit, scope.graph.timezone
    full_scope = scope.take_rows(np.ones(len(scope), bool), fit)
    failures: dict[str, str] = {}
    for row in np.random.default_rng(0).choice(len(scope), min(CUTOFF_COUNT, len(scope)), replace=False):
        rows = np.arange(max(0, row + 1 - ROWS_PER_CUTOFF), row + 1)
        cutoff = int(scope.as_of[row])
        served, rebuilt = (
            full_scope.take_rows(rows, fit),
            Scope(scope.world, scope.take_rows(rows).rows, fit).truncate_at(cutoff),
        )
        for name in names:
            # A fitted feature's state is frozen, so it is enough to compute it on these rows.
            expected = (
                served.compute_feature(name)
                if scope.graph.is_fitted(name)
                else full_scope.compute_feature(name).iloc[rows]
            )
            for column, values in rebuilt.compute_feature(name).items():
                if name not in failures and (mismatches := find_mismatches(expected[column], values)).any():
                    index = mismatches.argmax()
                    failures[name] = (
                        f"{column} is {expected[column].iloc[index]} for a row at "
                        f"{to_datetime(served.as_of[index], timezone):%Y-%m-%d %H:%M}, "
                        f"but {values.iloc[index]} "
                        f"from tables cut off at {to_datetime(cutoff, timezone):%Y-%m-%d %H:%M}"
                    )
    return failures
