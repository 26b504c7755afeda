"""The step of a fitted feature: its training values. Ablations fit it again inside each fold."""

import time

import pandas as pd

from featureproof.pipeline.context import RunContext
from featureproof.pipeline.frames import store_frame
from featureproof.pipeline.steps.features import FeatureOutput, get_feature_path
from featureproof.pipeline.steps.training_matrix import validate_features
from featureproof.pipeline.training_rows import load_settled_rows
from featureproof.transforms.core.errors import RunFailedError


def fit_feature(context: RunContext, name: str) -> FeatureOutput:
    """Fit feature `name` on the rows with a settled label, and store its values for those rows."""
    rows = load_settled_rows(context)
    if not len(rows.training_set):
        raise RunFailedError(validate_features(context, pd.DataFrame(), rows.training_set).message)
    training_set, start = rows.load_features([name]), time.perf_counter()
    frame = training_set.compute_matrix([name])
    graph = training_set.scope.graph
    notes = list(graph.features[name].notes(graph, training_set.scope.fit.states.get(name, {})))
    seconds = time.perf_counter() - start
    store_frame(context, get_feature_path(context, name), frame)
    return FeatureOutput(len(frame), seconds, notes)
