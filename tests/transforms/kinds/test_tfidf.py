import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from featureproof.transforms.kinds.tfidf import Tfidf
from featureproof.transforms.models.learners import LightGBM, Linear
from featureproof.transforms.models.metrics import compute_auc
from featureproof.transforms.models.task import create_task
from featureproof.transforms.text.characters import normalize_case


def generate_corpus(size, seed=0, words=40):
    random = np.random.default_rng(seed)
    vocabulary = [
        "The",
        "the",
        "a",
        "don't",
        "Café,",
        "ΟΔΟΣ",
        "x_1",
        "3.50",
        *(f"w{i}" for i in range(words)),
    ]
    word_indices = (len(vocabulary) * random.random((size, 8)) ** 2).astype(int)
    return [
        " ".join(vocabulary[index] for index in row[:count])
        for row, count in zip(word_indices, random.integers(0, 9, size), strict=True)
    ]


@pytest.mark.parametrize(
    ("options", "reference_options"),
    [
        ({}, {"min_df": 2}),
        ({"min_rows": 1, "ngrams": 2, "max_terms": 5_000}, {"ngram_range": (1, 2)}),
        ({"ngrams": 2, "stop_words": ["THE"]}, {"min_df": 2, "ngram_range": (1, 2), "stop_words": ["the"]}),
        ({"max_terms": 3}, {"max_features": 3}),
    ],
)
def test_terms_and_weights_match_scikit_learn(fit_feature, options, reference_options):
    texts, later = generate_corpus(300), [*generate_corpus(50, seed=1), "never seen"]
    vectorizer = TfidfVectorizer(**reference_options).fit(texts)
    served = fit_feature(Tfidf(of="row.x", **options), texts)(later)
    names = [f"f__{term}" for term in vectorizer.get_feature_names_out()]
    assert sorted(served) == names
    assert set(served.dtypes) == {pd.SparseDtype(float, 0.0)}
    np.testing.assert_allclose(served[names].to_numpy(), vectorizer.transform(later).toarray(), atol=1e-12)


def test_multi_chunk_corpus_matches_scikit_learn(fit_feature):
    texts = [f"{text} n{row}" for row, text in enumerate(generate_corpus(60_000))]
    vectorizer = TfidfVectorizer(min_df=2).fit(texts)
    names = [f"f__{term}" for term in vectorizer.get_feature_names_out()]
    actual = fit_feature(Tfidf(of="row.x"), texts).trained[names].iloc[::997].to_numpy()
    np.testing.assert_allclose(actual, vectorizer.transform(texts[::997]).toarray(), atol=1e-12)


@pytest.mark.parametrize("words", [40, 1_500])
def test_the_reduced_columns_are_a_truncated_svd(fit_feature, words):
    texts = generate_corpus(2_500, words=words)
    weights = TfidfVectorizer(min_df=2).fit_transform(texts)
    expected = TruncatedSVD(4, algorithm="arpack", random_state=0).fit_transform(weights)
    reduced = fit_feature(Tfidf(of="row.x", dimensions=4, max_terms=5_000), texts)
    np.testing.assert_allclose(reduced.trained, expected, atol=1e-7)


def test_more_dimensions_than_terms_are_padded_with_zeros(fit_feature):
    reduced = fit_feature(Tfidf(of="row.x", dimensions=3), ["late", "late", None]).trained
    assert reduced.to_dict("list") == {"f_1": [1, 1, 0], "f_2": [0, 0, 0], "f_3": [0, 0, 0]}


def test_tokenization_handles_any_script_and_unicode_normal_form(fit_feature):
    fitted = fit_feature(Tfidf(of="row.x"), ["नमस्ते 退款 caf\u00e9", "नमस्ते, 退款! CAFE\u0301"])
    assert fitted.state["terms"] == ["café", "नमस्ते", "款", "退"]
    assert "4 terms, most frequent: café" in fitted.notes


def test_empty_vocabulary_gives_no_columns_and_a_note(fit_feature):
    fitted = fit_feature(Tfidf(of="row.x"), ["one", "two", None])
    assert fitted(["one"]).shape == (1, 0)
    assert "No word of row.x is in 2 or more" in fitted.notes


@pytest.mark.parametrize("learner", [LightGBM(), Linear()], ids=["lightgbm", "linear"])
def test_both_models_learn_from_the_sparse_columns(fit_feature, learner):
    texts = generate_corpus(600)
    label = np.array(["Café" in text for text in texts], float)
    fitted = fit_feature(Tfidf(of="row.x", ngrams=2), texts[:400])
    model = learner.fit(fitted.trained, label[:400], create_task("log_loss"), rounds=20)
    assert compute_auc(label[400:], model.predict(fitted(texts[400:]))) > 0.98


def test_case_normalization_matches_python():
    characters = [chr(point) for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    texts = [
        "skipped",
        *(f"E{character}" for character in characters),
        "ΟΔΟΣ ΟΔΟΣ.Α",
        "\u1100\u1161\u11a8",
        "\U0002f800",
        "",
    ]
    expected = [unicodedata.normalize("NFC", text).lower() for text in texts[1:]]
    assert normalize_case(pa.array(texts, pa.large_string())[1:]).to_pylist() == expected
