"""How long `abtest` takes over 28 daily looks, beside one clustered look by statsmodels.

python -m benchmarks.abtest_speed
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from statsmodels.regression.linear_model import OLS

from benchmarks._measuring import measure_time
from featureproof.experiments.abtest import abtest

SIZES = [(10_000, 2_000), (10_000_000, 1_000_000), (10_000_000, 10_000_000)]
COLUMNS: dict[str, Any] = {"unit": "user", "arm": "arm", "control": "a", "metric": "revenue"}


def generate_log(rows: int, users: int) -> pd.DataFrame:
    """A shuffled log with no effect, so that the test runs through all its looks."""
    random = np.random.default_rng(0)
    user = random.permutation(rows) % users
    return pd.DataFrame(
        {
            "user": user,
            "arm": pd.array(["a", "b"], dtype="str").take(random.integers(0, 2, users)[user]),
            "day": np.datetime64("2025-01-01", "us") + random.integers(0, 28, rows).astype("m8[D]"),
            "revenue": random.lognormal(size=users)[user] * random.exponential(size=rows),
        }
    )


def estimate_with_statsmodels(log: pd.DataFrame) -> tuple[float, float]:
    """Return the lift and its clustered standard error."""
    design = np.column_stack([np.ones(len(log)), log["arm"] == "b"])
    fit = OLS(log["revenue"].to_numpy(), design).fit(
        cov_type="cluster", cov_kwds={"groups": log["user"].to_numpy()}
    )
    return fit.params[1], fit.bse[1]


def main() -> None:
    print("| Rows | Units | abtest, 28 looks | abtest, one look | statsmodels, one look |")
    print("|---|---|---|---|---|")
    for rows, users in SIZES:
        log = generate_log(rows, users)
        single_analysis, daily_analysis = (
            partial(abtest, log, **COLUMNS),
            partial(abtest, log, **COLUMNS, time="day"),
        )
        (look,), (lift, error) = single_analysis().looks, estimate_with_statsmodels(log)
        np.testing.assert_allclose(look.lift, lift, rtol=1e-6)
        np.testing.assert_allclose(look.boundary, ndtri(0.95) * error, rtol=0.01)
        np.testing.assert_equal(daily_analysis().days, 28)
        repeats = 5 if rows < 1_000_000 else 1
        timings = [
            measure_time(function, repeats).wall
            for function in (daily_analysis, single_analysis, partial(estimate_with_statsmodels, log))
        ]
        print(
            f"| {rows:,} | {users:,} | {' | '.join(f'{seconds:.3f} s' for seconds in timings)} |", flush=True
        )


if __name__ == "__main__":
    main()
