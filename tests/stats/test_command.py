import json

import pytest
import typer
from typer.testing import CliRunner

from featureproof.experiments.abtest import abtest
from featureproof.orchestration.commands.abtest import analyze_abtest
from featureproof.transforms.core.errors import FeatureproofError

COLUMNS = ["--unit", "user", "--arm", "arm", "--control", "a", "--metric", "revenue"]


def run_command(log_path, *options):
    app = typer.Typer()
    app.command()(analyze_abtest)
    result = CliRunner().invoke(app, [str(log_path), *COLUMNS, *options], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture
def log_path(make_log, tmp_path):
    make_log(0.5).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_output_has_the_decision_and_each_metric(log_path):
    output = run_command(log_path, "--time", "day", "--guardrail", "complaints:lower:0.1")
    assert output.startswith("win: Treatment is better than control")
    rows = {words[0]: words for line in output.splitlines() if (words := line.split())}
    assert (rows["complaints"][-1], "within" in rows["revenue"]) == ("within", False)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_json_output_equals_the_python_result(make_log, tmp_path, suffix):
    log, log_path = make_log(0.2), tmp_path / f"log.{suffix}"
    getattr(log, f"to_{suffix}")(log_path, index=False)
    output = json.loads(
        run_command(log_path, "--time", "day", "--before", "last_month", "--cap", "15", "--json")
    )
    expected = abtest(
        log, unit="user", arm="arm", control="a", metric="revenue", time="day", before="last_month", cap=15
    )
    assert (output["decision"], output["days"]) == (expected.decision, expected.days)
    assert output["interval"] == pytest.approx(expected.interval)
    assert len(output["looks"]) == len(expected.looks)


def test_an_invalid_test_shows_no_lift(log_path):
    output = run_command(log_path, "--share", "0.2")
    assert output.startswith("invalid: The sample ratio is off")
    assert "Lift" not in output


def test_a_column_name_is_never_read_as_markup(make_log, tmp_path):
    make_log().rename(columns={"orders": "[/b]:x:"}).to_csv(tmp_path / "log.csv")
    assert "[/b]:x:" in run_command(tmp_path / "log.csv", "--guardrail", "[/b]:x::higher:0.5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--guardrail", "complaints"], "Write COLUMN:BETTER:TOLERATE"),
        (["--guardrail", "complaints:lower:some"], "guardrails.complaints.tolerate"),
        (["--guardrail", "orders:lower:0", "--guardrail", "orders:higher:0"], 'names "orders" twice'),
        (["--time", "days"], 'Did you mean "day"'),
    ],
)
def test_invalid_options_are_named_in_the_error(log_path, options, message):
    with pytest.raises(FeatureproofError, match=message):
        run_command(log_path, *options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FeatureproofError, match=r"gone\.csv"):
        run_command(tmp_path / "gone.csv")
