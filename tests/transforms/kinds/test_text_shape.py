import pandas as pd
import pytest

from featureproof.transforms.kinds.text_shape import TextShape


def compute_part(fit_feature, part, texts):
    return fit_feature(TextShape(of="row.x", parts=part), texts).trained[f"f_{part}"].tolist()


def test_worked_example(fit_feature):
    shape = fit_feature(TextShape(of="row.x"), ["Call ME on 020 7946 0018", None]).trained
    assert shape.to_dict("list") == {
        "f_length": [24, 0],
        "f_words": [6, 0],
        "f_capitals": [3 / 8, 0],
        "f_has_digit": [1, 0],
        "f_has_url": [0, 0],
        "f_has_phone": [1, 0],
        "f_is_empty": [0, 1],
    }


def test_measures_match_python_string_methods_in_every_script(fit_feature):
    texts = [
        "ПРИВЕТ мир",
        "Ελλάδα ΝΑΙ",
        "مرحبا بك ٣",
        "नमस्ते दुनिया",
        "안녕 하세요",
        "É\u00a0é\tß",
        "𐐀𐐨 x",
        "\u3000\n",
        "",
    ]
    cased = [[item.isupper() for item in text if item.isupper() or item.islower()] for text in texts]
    assert compute_part(fit_feature, "length", texts) == [len(text) for text in texts]
    assert compute_part(fit_feature, "words", texts) == [len(text.split()) for text in texts]
    assert compute_part(fit_feature, "capitals", texts) == [sum(item) / max(len(item), 1) for item in cased]
    assert compute_part(fit_feature, "has_digit", texts) == [any(map(str.isdecimal, text)) for text in texts]
    assert compute_part(fit_feature, "is_empty", texts) == [not text.strip() for text in texts]


def test_punctuation_is_no_word_and_each_chinese_character_is_one(fit_feature):
    assert compute_part(fit_feature, "words", ["don't - pay 3.50", "我要退款。ok", "❤️ !!"]) == [3, 5, 0]


@pytest.mark.parametrize(
    ("part", "positives", "negatives"),
    [
        (
            "has_url",
            [
                "see HTTPS://a.test/x",
                "www.example.org",
                "at example.com.",
                "请看example.com",
                "s.example/a1 a.io/x",
            ],
            ["me@example.com", "late.Come soon", "report.pdf", "http:// no", "3.5/5"],
        ),
        (
            "has_phone",
            ["+44 20 7946 0018", "(212) 555-0123.", "x 555-0123", "٠٥٠١٢٣٤٥٦٧", "2024-01-15 2125550123"],
            ["2024-01-15 10:30", "15.01.2024 1030", "4111 1111 1111 1111", "1,234,567,890", "order 1234567"],
        ),
    ],
)
def test_urls_and_phone_numbers_are_distinguished_from_similar_text(fit_feature, part, positives, negatives):
    assert compute_part(fit_feature, part, positives + negatives) == [1] * len(positives) + [0] * len(
        negatives
    )


@pytest.mark.parametrize(
    "values", [pd.Categorical(["007", None]), [123.0, None], pd.Series(["abc", None], dtype=object)]
)
def test_a_column_of_any_type_is_read_as_text(fit_feature, values):
    assert compute_part(fit_feature, "length", values) == [3, 0]
