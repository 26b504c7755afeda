import math

import pytest

from featureproof.stats.effect import Effect, format_effect


@pytest.mark.parametrize(
    ("lift", "interval", "baseline", "sign", "expected"),
    [
        (0.524, (0.224, 0.824), 12.03, 1, "+0.524 (+4.4%; interval +0.224 to +0.824)"),
        (-0.01, (-0.03, 0.01), 0.5, -1, "+0.01 (+2.0%; interval -0.01 to +0.03)"),
        (0.002, (0.001, 0.003), 0.5, -1, "-0.002 (-0.40%; interval -0.003 to -0.001)"),
        (12345.6, (999.7, 2e4), -1e5, 1, "+12,346 (+12.3%; interval +1,000 to +20,000)"),
        (0.0, None, 2.0, -1, "+0 (+0.00%)"),
        (1.0, (-math.inf, math.inf), 0.0, 1, "+1"),
    ],
)
def test_an_improvement_is_positive_whichever_direction_is_better(lift, interval, baseline, sign, expected):
    assert format_effect(Effect.from_lift(lift, interval, baseline, sign)) == expected
