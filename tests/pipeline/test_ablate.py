"""`project.ablate_candidates` and `featureproof ablate`."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from featureproof import FeatureproofError
from featureproof.orchestration.cli import app
from featureproof.storage.state_directory import StateDirectory
from tests.shop import HABIT, NOISE, Shop, get_date

DAY = 60
EFFECT_COLUMNS = ["gain", "gain_low", "gain_high", "relative_gain"]
MARKUP_NAME = "<b>a</b> | *b* [c](http://d.test) `e` ~~f~~ $g$ \\"


def invoke_ablate(shop, *arguments):
    command = ["ablate", str(shop.path), "--night", str(get_date(DAY)), *arguments]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


class HtmlContent(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    """A shop after its first run, and the result of `ablate_candidates` just before that run."""
    shop = Shop(tmp_path_factory.mktemp("shop"))
    has_order = shop.orders.ordered_at.between(*map(pd.Timestamp, (get_date(0), get_date(DAY))))
    shop.customers["last_order_at"] = shop.orders[has_order].groupby("customer_id").ordered_at.max()
    shop.config["candidates"] |= {
        "leak": {"kind": "elapsed", "of": "customers.last_order_at"},
        "stump": {"model": {"max_rounds": 1}},
        "absent": {"drop": "nothing"},
    }
    shop.write_files(DAY)
    files = read_files(shop.directory)
    result = shop.load_project(DAY).ablate_candidates()
    assert read_files(shop.directory) == files
    shop.run_night(DAY)
    return shop, result


def test_verdicts_before_the_first_champion_equal_those_of_the_night(first_night):
    shop, result = first_night
    decisions = StateDirectory.resolve(shop.path).open_ledger().get_latest_decisions()
    assert list(result) == ["passed", *EFFECT_COLUMNS, "reason", "state"]
    assert list(result.index) == list(shop.config["candidates"])
    assert list(result.index[result.passed]) == ["habit"]
    assert list(result.state[["leak", "absent"]]) == ["suspected_leak", "invalid"]
    assert result.gain["stump"] < 0
    for name, row in result.iterrows():
        metrics = decisions[name].evidence.ablation
        expected = [getattr(metrics, column, np.nan) for column in EFFECT_COLUMNS]
        np.testing.assert_array_equal(row[EFFECT_COLUMNS].astype(float), expected)
        assert row.reason in decisions[name].reason
        assert decisions[name].state == ("testing" if row.passed else row.state)


def test_existing_home_is_not_written_and_its_verdicts_stand(first_night):
    shop, before = first_night
    files = read_files(shop.directory)
    project = shop.load_project(DAY + 1)
    result = project.ablate_candidates()
    pd.testing.assert_frame_equal(result[["passed", *EFFECT_COLUMNS]], before[["passed", *EFFECT_COLUMNS]])
    assert result.state["habit"] == "testing"
    assert project.ablate_candidates({"removal": {"drop": "region"}}).gain["removal"] < 0
    assert read_files(shop.directory) == files


def test_mapping_names_and_night_select_the_same_evaluation(first_night, shop):
    expected = first_night[1].loc[["habit"], ["passed", *EFFECT_COLUMNS]]
    project = shop.load_project()  # it has 50 more days of data
    for candidates in ("habit", ["habit"], {"habit": HABIT}):
        result = project.ablate_candidates(candidates, night=get_date(DAY))
        pd.testing.assert_frame_equal(result[list(expected)], expected)
    assert project.ablate_candidates([]).empty


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"candidates": ["habbit"]}, 'there is no candidate "habbit". Did you mean "habit"'),
        ({"candidates": [HABIT]}, "is not a name"),
        ({"candidates": 3}, "is not a name"),
        ({"candidates": {3: HABIT}}, "is not a string"),
        ({"candidates": {"x": {"kind": "windw"}}}, 'candidates.x: there is no kind "windw"'),
        ({"candidates": {"x": {"kind": "lookup", "of": "customers.regoin"}}}, "regoin"),
        ({"night": "yesterday"}, "'yesterday' is not a date"),
        ({"night": "2030-01-01"}, "is in the future"),
        ({"night": "2023-01-01"}, "No label has settled|no rows"),
    ],
)
def test_invalid_argument_is_reported(shop, arguments, expected):
    with pytest.raises(FeatureproofError, match=expected):
        shop.load_project().ablate_candidates(**arguments)


def test_truncated_export_gives_no_verdict(first_night):
    shop, _ = first_night
    shop.write_files(DAY // 3)
    try:
        with pytest.raises(FeatureproofError, match="orders"):
            shop.load_project(DAY + 1).ablate_candidates({"other": NOISE})
    finally:
        shop.write_files(DAY)


def test_held_back_edit_is_a_warning(first_night):
    shop, _ = first_night
    shop.path.write_text(json.dumps(shop.config | {"model": shop.config["model"] | {"seed": 4}}))
    try:
        with pytest.warns(UserWarning, match="{model: {seed: 4}}"):
            shop.load_project(DAY).ablate_candidates([])
    finally:
        shop.write_config()


def test_names_stay_text_in_html_and_markdown(shop):
    shop.config["candidates"] = {MARKUP_NAME: {"drop": MARKUP_NAME}}
    shop.write_config()
    result = shop.load_project().ablate_candidates()
    markdown = (
        MarkdownIt().enable(["table", "strikethrough"]).render(invoke_ablate(shop, "--markdown").stdout)
    )
    for content in (HtmlContent(result._repr_html_()), HtmlContent(markdown)):
        assert content.tags <= {"style", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
        assert {MARKUP_NAME, result.reason[MARKUP_NAME]} <= set(content.texts)


def test_exit_code_is_1_only_for_a_rejection_under_fail_if_rejected(shop):
    shop.config["candidates"] = {"habit": HABIT, "stump": {"model": {"max_rounds": 1}}}
    shop.write_config()
    rejected = invoke_ablate(shop, "--json", "--fail-if-rejected")
    candidates = json.loads(rejected.stdout)["candidates"]
    assert (rejected.exit_code, candidates["habit"]["passed"], candidates["stump"]["passed"]) == (
        1,
        True,
        False,
    )
    assert invoke_ablate(shop, "--candidate", "stump").exit_code == 0
    assert invoke_ablate(shop, "--candidate", "habit", "--fail-if-rejected").exit_code == 0
    too_early = invoke_ablate(shop, "--night", str(get_date(17)), "--fail-if-rejected", "--json")
    assert (too_early.exit_code, json.loads(too_early.stdout)["candidates"]["habit"]["passed"]) == (0, False)


def test_command_imports_no_slow_framework(shop):
    script = (
        "import sys; from featureproof.orchestration.cli import app; app(standalone_mode=False); "
        "print({'dagster', 'mlflow', 'great_expectations', 'optuna'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", script, "ablate", shop.path, "--night", str(get_date(30))]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "passed" in output
    assert output.endswith("set()\n")
