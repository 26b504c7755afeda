"""The audit detects custom kinds that read future rows."""

import pytest

KINDS = '''
import pandas as pd

from featureproof import Kind


class Lifetime(Kind):
    """Counts all of a customer's orders, later ones too."""

    def compute(self, name, scope, state):
        counts = scope.world.tables["orders"].get_column("customer_id").value_counts()
        return scope.rows["customer_id"].map(counts).astype(float).to_frame(name)


class Centred(Kind):
    """Subtracts the mean of the batch, which holds later rows."""

    def compute(self, name, scope, state):
        values = scope.numbers(self.of)
        return pd.DataFrame({name: values - values.mean()})


class Doubled(Kind):
    def compute(self, name, scope, state):
        return pd.DataFrame({name: 2 * scope.numbers(self.of)})
'''


@pytest.mark.parametrize(
    ("kind", "state"), [("Lifetime", "suspected_leak"), ("Centred", "suspected_leak"), ("Doubled", "testing")]
)
def test_only_a_kind_that_sees_later_rows_fails_the_audit(shop, kind, state):
    (shop.directory / "planted.py").write_text(KINDS)
    shop.config["inputs"] = {"habit": shop.config["candidates"]["habit"]}
    shop.config["candidates"] = {
        "mine": {"kind": f"planted:{kind}", "of": "habit_count_28d", "reviewed": "trust me"}
    }

    shop.run_night(60)

    candidate = shop.get_status()["candidates"]["mine"]
    assert candidate["state"] == state
    assert ("fails the audit" in candidate["reason"]) == (state == "suspected_leak")
