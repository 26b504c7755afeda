"""Past spend as a candidate for future spend, through real pipeline runs with default settings."""

import json

import numpy as np
import pandas as pd
import pytest

from featureproof.pipeline.run import run_pipeline
from featureproof.reporting.status import get_status

START = pd.Timestamp("2024-01-01")
CUSTOMER_COUNT, DAY_COUNT = 3000, 280


def simulate_orders():
    generator = np.random.default_rng(0)
    order_counts = generator.poisson(generator.gamma(0.8, 0.04, CUSTOMER_COUNT) * DAY_COUNT)
    customer_id = np.repeat(np.arange(CUSTOMER_COUNT), order_counts)
    size = generator.lognormal(3, 0.6, CUSTOMER_COUNT)[customer_id]
    seconds = generator.integers(DAY_COUNT * 86_400, size=len(size))
    return pd.DataFrame(
        {
            "order_id": np.arange(len(size)),
            "customer_id": customer_id,
            "ordered_at": START + pd.to_timedelta(seconds, "s"),
            "amount": size * generator.lognormal(0, 1.2, len(size)),
        }
    )


@pytest.mark.slow
def test_past_spend_is_promoted_with_its_uncapped_gain_reported(tmp_path):
    orders, path = simulate_orders(), tmp_path / "featureproof.yaml"
    config = {
        "version": 1,
        "name": "spend",
        "tables": {
            "orders": {
                "path": "orders.parquet",
                "key": "order_id",
                "happened_at": "ordered_at",
                "delay": "0s",
            }
        },
        "question": {
            "entity": "customer_id",
            "rows": {"table": "orders", "every": "7d", "since": "2024-03-04"},
            "label": {"of": "orders.amount", "stat": "sum", "within": "30d"},
        },
        "features": {"recent": {"kind": "window", "of": "orders", "stats": ["count"], "over": ["3d"]}},
        "candidates": {"spend": {"kind": "window", "of": "orders.amount", "stats": ["sum"], "over": ["90d"]}},
    }
    path.write_text(json.dumps(config))
    for day in (203, 210, 217, 224, 231, 273):
        now = START + pd.Timedelta(days=day, hours=2)
        orders[orders.ordered_at < now].to_parquet(tmp_path / "orders.parquet", index=False)
        run_pipeline(path, clock=lambda now=now: now.value // 1000)
    candidate = get_status(path)["candidates"]["spend"]
    assert candidate["state"] == "promoted"
    assert "Uncapped, the gain is +" in candidate["reason"]
    assert "supports a lasting gain" in candidate["reason"]
    assert 0 < candidate["ablation"]["uncapped_relative_gain"] < candidate["ablation"]["relative_gain"]
