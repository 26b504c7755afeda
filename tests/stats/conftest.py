import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_log():
    """Builds 28 days of rows from returning users, in which arm "b" earns `effect` more per row."""

    def build_log(effect=0.0, users=2000, share=0.5, seed=0):
        generator = np.random.default_rng(seed)
        user = np.repeat(np.arange(users), 1 + generator.poisson(generator.lognormal(1, 0.7, users)))
        treated = (generator.random(users) < share)[user]
        user_effect = generator.normal(size=users)[user]
        orders = 1 + generator.poisson(1, len(user))
        log = pd.DataFrame(
            {
                "user": user,
                "arm": np.where(treated, "b", "a"),
                "day": pd.Timestamp("2025-03-01")
                + pd.to_timedelta(generator.integers(0, 28, len(user)), "D"),
                "revenue": 10 + user_effect + orders + generator.normal(size=len(user)) + effect * treated,
                "orders": orders,
                "last_month": 5 + 2 * user_effect + generator.normal(size=users)[user],
                "complaints": generator.poisson(2, len(user)),
            }
        )
        return log.sample(frac=1, random_state=seed, ignore_index=True)

    return build_log
