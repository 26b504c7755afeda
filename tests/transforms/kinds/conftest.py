import json

import numpy as np
import pandas as pd
import pytest

from featureproof.io.text_models import load_text_model
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, FittedStates, Scope


class FittedFeature:
    """A kind named `f`, fitted on rows whose column `x` holds the values. Call it to serve other rows."""

    def __init__(self, kind, x, *, zone="UTC", linear=False, others=None, loader=load_text_model, **columns):
        self.kind = kind
        self.world = FeatureInputs(
            FeatureGraph(["id"], zone, {}, {**(others or {}), "f": kind}, linear), {}, text_model=loader
        )
        scope = Scope(self.world, self._build_rows(x, columns))
        states = scope.fit_features(["f"], np.zeros(len(scope))).states
        self.fit = FittedStates(json.loads(json.dumps(states, allow_nan=False)))
        self.state = self.fit.states.get("f", {})
        self.trained = scope.compute_feature("f")

    def __call__(self, x, **columns):
        return Scope(self.world, self._build_rows(x, columns), self.fit).compute_feature("f")

    @property
    def notes(self):
        return " ".join(self.kind.notes(self.world.graph, self.state))

    def _build_rows(self, x, columns):
        return pd.DataFrame(
            {"x": x, "as_of": pd.Timestamp("2025-03-01", tz=self.world.graph.timezone), **columns}
        )


@pytest.fixture
def fit_feature():
    return FittedFeature
