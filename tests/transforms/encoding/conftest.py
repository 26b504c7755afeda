import json

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, FittedStates, LabelledRows, Scope
from featureproof.transforms.kinds.registry import get_kind_class

START = pd.Timestamp("2024-01-01", tz="UTC")


def build_rows(columns):
    """Return rows of `columns`. By default each row is another customer, a minute after the previous one."""
    rows = pd.DataFrame(columns).reset_index(drop=True)
    order = np.arange(len(rows))
    defaults = {"customer_id": order, "as_of": START + pd.to_timedelta(order, unit="min")}
    return rows.assign(**{name: values for name, values in defaults.items() if name not in rows})


class FittedEncoder:
    """A feature `x`, fitted on some rows. By default a label settles one second after its row."""

    def __init__(self, options, columns, label=None, settled=None, linear=False, inputs=None):
        entries = {**(inputs or {}), "x": options}
        kinds = {name: get_kind_class(entry["kind"])(**entry) for name, entry in entries.items()}
        graph, rows = FeatureGraph(["customer_id"], "UTC", {}, kinds, linear), build_rows(columns)
        label = np.zeros(len(rows)) if label is None else np.asarray(label, float)
        settled = rows.as_of + pd.Timedelta(seconds=1) if settled is None else pd.Series(settled)
        self.world = FeatureInputs(
            graph, {}, lambda: LabelledRows(rows, label, settled.array.as_unit("us").asi8)
        )
        scope = Scope(self.world, rows)
        self.fit = FittedStates(
            json.loads(json.dumps(scope.fit_features(["x"], label).states, allow_nan=False))
        )
        self.state = self.fit.states.get("x", {})
        self.training = scope.compute_feature("x")
        self.notes = " ".join(kinds["x"].notes(graph, self.state))

    def transform(self, columns):
        """Compute values from the saved state. By default `as_of` is after every label has settled."""
        rows = pd.DataFrame(columns)
        rows = rows if "as_of" in rows else rows.assign(as_of=pd.Timestamp("2030-01-01", tz="UTC"))
        return Scope(self.world, build_rows(rows), self.fit).compute_feature("x")


@pytest.fixture
def fit_encoder():
    return FittedEncoder


@pytest.fixture
def generate_shop():
    """A generator of labelled rows over a three-level taxonomy with repeated names and nulls."""

    def generate_rows(size=600, seed=0, products=60):
        random = np.random.default_rng(seed)
        product = (products * random.random(size) ** 2).astype(int)
        rows = pd.DataFrame(
            {
                "customer_id": random.integers(0, max(size // 4, 1), size),
                "department": pd.Series(product % 3).map("d{}".format).astype("str"),
                "category": pd.Series(product // 3 % 4).map("c{}".format).astype("str"),
                "product": pd.Series(product).map("p{}".format).astype("str").mask(product == 7),
            }
        )
        margin = product % 3 - 1 + random.normal(size=products)[product]
        return build_rows(rows), (margin + random.logistic(size=size) > 0).astype(float)

    return generate_rows
