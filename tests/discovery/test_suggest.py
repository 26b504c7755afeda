import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

import featureproof
from benchmarks import suggest as benchmark
from featureproof.config.yaml_formatting import format_flow_value
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.discovery.search.rendering import render_candidates_block
from featureproof.discovery.search.suggestions import suggest_features
from featureproof.io.clock import get_current_timestamp
from featureproof.orchestration.cli import app
from featureproof.pipeline.check import check_project
from featureproof.registry.project_state import ProjectState
from featureproof.training.folds import iter_forward_folds
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.errors import FeatureproofError

START, ROW_COUNT, PERSON_COUNT = pd.Timestamp("2024-01-01"), 8000, 300
PROJECT_TEMPLATE = """\
version: 1
name: loans
tables:
  loans: {{path: loans.csv, happened_at: at, delay: {delay}}}
  tickets: {{path: tickets.csv, happened_at: at, delay: 0s}}
  people: {{path: people.csv, key: person_id, static: true}}
  shops: {{path: shops.csv, key: code, static: true}}
question:
  entity: person_id
  rows: {{table: loans, as_of: at}}
  label: {{column: bad, delay: 1d}}
"""


class LoanTables:
    """Source tables whose label is pure noise until a test calls `set_label_logits`."""

    def __init__(self, directory, seed=0):
        self.directory, self.random = directory, np.random.default_rng(seed)
        choose = self.random.choice
        self.people = pd.DataFrame({"person_id": range(PERSON_COUNT), "age": choose(60, PERSON_COUNT) + 18})
        self.shops = pd.DataFrame(
            {"code": [f"S{index}" for index in range(2000)], "size": self.random.normal(size=2000)}
        )
        self.loans = self._generate_events(ROW_COUNT).assign(
            shop=choose(self.shops["code"], ROW_COUNT),
            debt=self.random.lognormal(0, 2, ROW_COUNT),
            income=self.random.lognormal(0, 2, ROW_COUNT),
        )
        self.tickets = self._generate_events(12_000).assign(
            **{"the kind": choose(["it's: #1", "b", "c", "d"], 12_000)}
        )
        self.set_label_logits(np.zeros(ROW_COUNT))

    def _generate_events(self, row_count):
        seconds = np.sort(self.random.choice(200 * 86400, row_count, replace=False))
        person_ids = self.random.choice(PERSON_COUNT, row_count)
        return pd.DataFrame({"person_id": person_ids, "at": START + pd.to_timedelta(seconds, "s")})

    def set_label_logits(self, logits):
        self.loans["bad"] = (np.asarray(logits) + self.random.logistic(size=ROW_COUNT) > 0).astype(int)
        return self

    def find_recent_tickets(self):
        """Return whether the person had a ticket of the first kind in the week before each loan."""
        pairs = self.loans.reset_index().merge(
            self.tickets[self.tickets["the kind"] == "it's: #1"], on="person_id"
        )
        recent = pairs[(pairs["at_x"] - pairs["at_y"]).between(pd.Timedelta(1), pd.Timedelta(days=7))]
        return self.loans.index.isin(recent["index"])

    def write_project(self, extra_yaml="", delay="0s"):
        for name in ("loans", "tickets", "people", "shops"):
            getattr(self, name).to_csv(self.directory / f"{name}.csv", index=False)
        (self.directory / "featureproof.yaml").write_text(PROJECT_TEMPLATE.format(delay=delay) + extra_yaml)
        return self.directory / "featureproof.yaml"


@pytest.fixture
def loan_tables(tmp_path):
    return LoanTables(tmp_path)


def run_search(path, **options):
    return suggest_features(ProjectState.read(path), get_current_timestamp(), **options)


def list_entries(suggestions):
    return [proposal.entry for suggestion in suggestions for proposal in suggestion.bundle.proposals]


def test_stdout_is_a_candidates_block_with_independent_entries(loan_tables):
    size = loan_tables.loans["shop"].map(loan_tables.shops.set_index("code")["size"])
    path = loan_tables.set_label_logits(2 * loan_tables.find_recent_tickets() + size - 1).write_project()
    result = CliRunner().invoke(app, ["suggest", str(path)], catch_exceptions=False)
    assert "Searching on" in result.stderr
    ((title, candidates),) = YAML(typ="safe").load(result.stdout).items()
    assert title == "candidates"
    assert "\"\\\"the kind\\\" = 'it''s: #1'\"" in result.stdout
    assert "of: shops.size, by: {code: shop}" in result.stdout

    original = path.read_text()
    path.write_text(original + result.stdout)
    assert not check_project(path, None, get_current_timestamp()).errors
    for name, candidate in candidates.items():
        path.write_text(f"{original}candidates: {format_flow_value({name: candidate})}")
        assert len(featureproof.load(path).features()) > ROW_COUNT * 0.9


def test_result_does_not_depend_on_the_ablation_test_rows(loan_tables):
    path = loan_tables.set_label_logits(2 * loan_tables.find_recent_tickets() - 1).write_project()
    result = run_search(path)
    state = ProjectState.read(path)
    config = LoadConfig(state.create_reader(), None, get_current_timestamp())
    dataset = load_tables(config, on_failure="ignore").create_dataset()
    examples = TrainingSet.from_dataset(dataset, state.plan.unit)
    is_tested = np.any([test for _, test in iter_forward_folds(examples, 3, None)], axis=0)
    boundary = examples.scope.rows["as_of"][is_tested].min().tz_localize(None)
    assert result.suggestions and result.as_of.max().tz_localize(None) + pd.Timedelta(days=1) < boundary

    is_later = loan_tables.loans["at"] >= boundary
    loan_tables.loans.loc[is_later, "bad"] = (loan_tables.loans["debt"] > 1).astype(int)
    loan_tables.tickets.loc[loan_tables.tickets["at"] >= boundary, "the kind"] = "new"
    assert render_candidates_block(run_search(loan_tables.write_project())) == render_candidates_block(result)


def test_noise_gives_an_empty_block_that_is_still_valid(loan_tables):
    path = loan_tables.write_project()
    result = run_search(path)
    assert result.tried_column_count > 50 and not result.suggestions and not result.suspects
    path.write_text(path.read_text() + render_candidates_block(result))
    assert not ProjectState.read(path).file.config.candidates


def test_champion_columns_are_used_in_ratios_but_not_suggested_again(loan_tables):
    loan_tables.set_label_logits(
        1.5 * np.sin(3 * np.log(loan_tables.loans["debt"] / loan_tables.loans["income"]))
    )
    champion = "features: {debt: {kind: column, of: row.debt}, income: {kind: column, of: row.income}}\n"
    result = run_search(loan_tables.write_project(champion))
    assert {"debt / income", "income / debt"} & {entry["of"] for entry in list_entries(result.suggestions)}
    assert not any(entry["of"] in ("row.debt", "row.income") for entry in list_entries(result.suggestions))


def test_leak_is_flagged_and_does_not_mask_valid_features(loan_tables):
    loan_tables.set_label_logits(2 * loan_tables.find_recent_tickets() - 1)
    loan_tables.loans["fee"] = loan_tables.loans["bad"] + loan_tables.random.normal(0, 0.3, ROW_COUNT)
    path = loan_tables.write_project()
    result = run_search(path)
    assert [entry["of"] for entry in list_entries(result.suspects)] == ["row.fee"]
    assert any("where" in entry for entry in list_entries(result.suggestions))
    assert "# SUSPECTED LEAK: alone it reaches an AUC of 0.9" in render_candidates_block(result)
    assert not run_search(path, excluded=["loans.fee"]).suspects


def test_leaking_category_is_not_used_as_a_join_key(loan_tables):
    flipped = loan_tables.random.random(ROW_COUNT) < 0.1
    loan_tables.loans["desk"] = np.where(
        loan_tables.loans["bad"].astype(bool) ^ flipped, "collections", "front"
    )
    result = run_search(loan_tables.write_project())
    assert "row.desk" in [entry["of"] for entry in list_entries(result.suspects)] and not result.suggestions


def test_jointly_leaking_columns_are_excluded_or_flagged(loan_tables):
    planned = loan_tables.random.normal(0, 30, ROW_COUNT)
    loan_tables.loans = loan_tables.loans.assign(
        planned=planned, actual=planned + 10 * loan_tables.loans["bad"]
    )
    late_result = run_search(loan_tables.write_project(delay="1d"))
    assert {"row.planned", "row.actual"} <= set(late_result.late_columns) and not late_result.suggestions
    assert "row.actual" in render_candidates_block(late_result)
    (suggestion, *_) = run_search(
        loan_tables.write_project(delay="1d"), known_at_as_of=["row.planned", "row.actual"]
    ).suggestions
    assert "together these undated columns" in suggestion.leak_reason


def test_events_are_grouped_by_a_joined_column_for_a_numeric_label(loan_tables):
    loan_tables.people["town"] = loan_tables.random.choice(list("abcdefghijklmnopqrst"), PERSON_COUNT)
    towns = [
        frame["person_id"].map(loan_tables.people["town"])
        for frame in (loan_tables.loans, loan_tables.tickets)
    ]
    recent = [
        np.diff(loan_tables.tickets["at"][towns[1] == town].searchsorted([at - pd.Timedelta(days=1), at]))[0]
        for town, at in zip(towns[0], loan_tables.loans["at"], strict=True)
    ]
    loan_tables.loans["bad"] = recent + loan_tables.random.normal(0, 2, ROW_COUNT)
    best = run_search(loan_tables.write_project()).suggestions[0]
    assert best.after["rmse"] < 0.85 * best.before["rmse"]
    assert any(entry.get("by") == ["people.town"] and "1d" in entry["over"] for entry in list_entries([best]))


def test_unparseable_column_is_reported_and_excluded(loan_tables):
    loan_tables.loans["term"] = ["soon", *loan_tables.random.choice(["12", "24", "36"], ROW_COUNT - 1)]
    messages = []
    run_search(loan_tables.write_project(), log=messages.append)
    assert any(line.startswith("Leaving out loans.term") and '"soon"' in line for line in messages)


def test_invalid_inputs_are_reported(loan_tables):
    with pytest.raises(FeatureproofError, match=r'--without: there is no "ticket". Did you mean "tickets"'):
        run_search(loan_tables.write_project(), excluded=["ticket"])
    loan_tables.loans = loan_tables.loans.head(100)
    with pytest.raises(FeatureproofError, match=r"Too few rows to search.*Add history"):
        run_search(loan_tables.write_project())
    path = loan_tables.write_project()
    path.write_text(path.read_text().partition("  rows:")[0])
    with pytest.raises(FeatureproofError, match="needs `rows` and `label`"):
        run_search(path)


@pytest.mark.slow
def test_retail_tables_alone_give_an_auc_of_083_on_later_rows(tmp_path):
    examples = benchmark.load_training_set(tmp_path, None)
    matrix, _ = benchmark.run_suggest(tmp_path, examples)
    assert benchmark.evaluate_on_later_rows(matrix, examples)["auc"] >= 0.83


def test_events_join_through_another_table_with_a_fitted_linear_champion(loan_tables):
    loan_tables.set_label_logits(2 * loan_tables.find_recent_tickets() - 1)
    loan_tables.tickets["account_id"] = 1000 + loan_tables.tickets.pop("person_id")
    loan_tables.people["account_id"] = 1000 + loan_tables.people["person_id"]
    champion = "features: {shop: {kind: hash, of: row.shop}, age: {kind: scale, of: people.age}}\n"
    extra_yaml = champion + "selection: [{kind: correlation, above: 0.98}]\nmodel: {kind: linear}\n"
    path = loan_tables.write_project(extra_yaml)
    assert {"account_id": "people.account_id"} in [
        entry.get("by") for entry in list_entries(run_search(path).suggestions)
    ]

    path.write_text(path.read_text().replace("key: person_id", "key: account_id").replace(champion, ""))
    assert {"people.person_id": "person_id"} in [
        entry.get("by") for entry in list_entries(run_search(path).suggestions)
    ]


def test_table_without_rows_in_the_search_period_is_skipped(loan_tables):
    loan_tables.tickets["at"] += pd.Timedelta(days=150)
    path = loan_tables.write_project()
    path.write_text(path.read_text().replace("person_id, static", "person_id, overwritten"))
    assert not run_search(path).suggestions


def test_static_date_after_as_of_is_flagged(loan_tables):
    loan_tables.people["left_at"] = START + pd.to_timedelta(loan_tables.random.choice(200, PERSON_COUNT), "D")
    has_left = loan_tables.loans["at"] > loan_tables.loans["person_id"].map(loan_tables.people["left_at"])
    result = run_search(loan_tables.set_label_logits(has_left - 0.5).write_project())
    assert "people.left_at" not in [entry["of"] for entry in list_entries(result.suggestions)]
    (suspect,) = result.suspects
    assert "of the dates in people.left_at lie after as_of" in suspect.leak_reason


def test_prescreen_does_not_change_the_suggestions(loan_tables, monkeypatch):
    size = loan_tables.loans["shop"].map(loan_tables.shops.set_index("code")["size"])
    path = loan_tables.set_label_logits(2 * loan_tables.find_recent_tickets() + size - 1).write_project()
    fully_fitted_entries = list_entries(run_search(path).suggestions)
    monkeypatch.setattr("featureproof.discovery.search.forward_selection.PRESCREEN_MIN_ROWS", 0)
    assert (
        len(fully_fitted_entries) > 1 and list_entries(run_search(path).suggestions) == fully_fitted_entries
    )
