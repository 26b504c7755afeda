import re

import numpy as np
import pytest

from featureproof.io.text_models import load_text_model
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.kinds.text_embedding import TextEmbedding
from featureproof.transforms.text import embeddings

MODEL = TextEmbedding(of="row.x").model
TEXTS = ["my parcel never arrived", "the delivery did not come", "lovely colour, fits well"]


class RecordingModel:
    """The real model, which records the revisions and texts requested from it."""

    def __init__(self):
        self.revisions, self.texts = [], []

    def load(self, name, revision):
        self.revisions.append(revision)
        self.model = load_text_model(name, revision)
        self.revision = self.model.revision
        return self

    def embed(self, texts):
        self.texts += texts
        return self.model.embed(texts)


def test_all_dimensions_equal_the_model_output_and_blank_text_is_null(fit_feature):
    vectors = fit_feature(
        TextEmbedding(of="row.x", dimensions="all"), [*TEXTS, None, " \n", TEXTS[0]]
    ).trained
    assert list(vectors) == [f"f_{part}" for part in range(1, 385)]
    np.testing.assert_allclose(
        vectors.iloc[[0, 1, 2, 5]], load_text_model(MODEL).embed([*TEXTS, TEXTS[0]]), atol=2e-4
    )
    assert vectors.iloc[3:5].isna().all(axis=None)


def test_reduction_preserves_similarity(fit_feature):
    reduced, full = (
        fit_feature(TextEmbedding(of="row.x"), TEXTS).trained.to_numpy(),
        load_text_model(MODEL).embed(TEXTS),
    )
    similarity = reduced @ reduced.T
    assert reduced.shape == (3, 32)
    np.testing.assert_allclose(similarity, full @ full.T, atol=1e-3)
    assert similarity[0, 1] > similarity[0, 2] + 0.3


def test_each_distinct_text_is_embedded_once(fit_feature):
    recorder = RecordingModel()
    embedded = fit_feature(TextEmbedding(of="row.x"), TEXTS * 50, loader=recorder.load)
    embedded([TEXTS[1], "something new", "something new"])
    assert recorder.texts == [*TEXTS, "something new"]
    assert recorder.revisions == [None]


def test_cache_evicts_the_oldest_texts(fit_feature, monkeypatch):
    monkeypatch.setattr(embeddings, "MIN_CAPACITY", 2)
    recorder = RecordingModel()
    embedded = fit_feature(TextEmbedding(of="row.x"), ["a"], loader=recorder.load)
    for text in "bcca":
        embedded([text])
    assert recorder.texts == list("abca")


def test_serving_loads_the_revision_that_training_used(fit_feature):
    recorder = RecordingModel()
    embedded = fit_feature(TextEmbedding(of="row.x"), TEXTS, loader=recorder.load)
    embedded.world.cache.clear()
    embedded(TEXTS)
    assert re.fullmatch("[0-9a-f]{40}", embedded.state["revision"])
    assert recorder.revisions == [None, embedded.state["revision"]]


def test_latency_is_reported(fit_feature):
    assert re.search(r"took \d+\.\d ms", fit_feature(TextEmbedding(of="row.x"), TEXTS).notes)


def test_missing_model_loader_is_reported(fit_feature):
    with pytest.raises(FeatureproofError, match="needs a sentence model"):
        fit_feature(TextEmbedding(of="row.x"), TEXTS, loader=None)
