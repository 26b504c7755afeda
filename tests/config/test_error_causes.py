"""Errors name their real cause."""

import pandas as pd
import pytest

from featureproof.config.document import read_document
from featureproof.config.project_file import parse_project_file
from featureproof.pipeline.check import check_project
from featureproof.transforms.core.errors import FeatureproofError
from tests.shop import get_timestamp


@pytest.mark.parametrize(
    ("character", "name"),
    [("\u00a0", "U+00A0 NO-BREAK SPACE"), ("\u200b", "U+200B ZERO WIDTH SPACE"), ("\x1b", "U+001B")],
)
@pytest.mark.parametrize(
    "line",
    [
        "@@n: {kind: window, of: orders, stats: count, over: 7d}",
        "  n:@{kind: window, of: orders, stats: count, over: 7d}",
        "  n: {kind:@window, of: orders, stats: count, over: 7d}",
        "  n: {kind: win@dow, of: orders, stats: count, over: 7d}",
        "  n: {kind: window, of: orders, stats: count, over: 7d}@",
        "  n: {kind: ordinal, of: row.size, order: [small,@large]}",
    ],
)
def test_an_invisible_character_is_named_with_its_line(write_config, line, character, name):
    try:
        errors = parse_project_file(write_config(f"features:\n{line.replace('@', character)}\n"))[1]
    except FeatureproofError as error:
        errors = [str(error)]

    assert any(name in error and "ine 7" in error for error in errors), errors


def test_an_invisible_character_is_valid_in_comments_in_quotes_and_inside_text(write_config):
    document = read_document(write_config('a: "x\u00a0"  # y\u00a0\nb: New\u00a0York\n', head=""))

    assert (document.data, document.issues) == ({"a": "x\u00a0", "b": "New\u00a0York"}, [])


def test_a_lightgbm_objective_points_to_the_metric(collect_errors):
    (error,) = collect_errors("model: {params: {objective: tweedie}}")

    assert "shop.yaml:6 model.params" in error and "Set question.metric" in error


def test_check_refuses_three_classes_under_a_binary_metric(write_config, tmp_path):
    times = pd.date_range("2024-01-01", periods=90, freq="h")
    pd.DataFrame({"who": range(90), "placed": times, "grade": [0, 1, 2] * 30}).to_csv(tmp_path / "orders.csv")
    text = """
        version: 1
        name: shop
        tables:
          orders: {path: orders.csv, happened_at: placed, delay: 0s}
        question:
          entity: who
          rows: {table: orders, as_of: placed}
          label: {column: grade, delay: 1h}
          metric: log_loss
    """

    (error,) = check_project(write_config(text, head=""), None, get_timestamp(60)).errors

    assert "metric is log_loss, which needs labels of 0 or 1, but 30 of 90 have another value" in error
