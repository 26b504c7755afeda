import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from typer.testing import CliRunner

import featureproof
from featureproof.config.document import read_document
from featureproof.config.yaml_formatting import format_flow_value
from featureproof.io.clock import get_current_timestamp
from featureproof.orchestration.cli import app
from featureproof.pipeline.check import check_project
from featureproof.transforms.core.errors import FeatureproofError

PROJECT_FILE = Path("featureproof.yaml")
TABLES = ["orders.csv", "customers.csv"]
CHURN_FLAGS = ["--label", "no event in orders", "--within", "30d"]
KNOWN_FLAGS = ["--known", "orders=12h", "--known", "customers=static"]


@pytest.fixture(autouse=True)
def orders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    ordered_at = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.sort(generator.choice(300 * 86400, 900)), "s"
    )
    frame = pd.DataFrame(
        {
            "order_id": range(900),
            "customer_id": generator.choice(120, 900),
            "ordered_at": ordered_at,
            "loaded_at": ordered_at + pd.Timedelta(hours=3),
            "amount": generator.gamma(2, 20, 900).round(2),
            "status": generator.choice(["paid", "refunded"], 900),
        }
    )
    frame.to_csv("orders.csv", index=False)
    people = {
        "id": range(120),
        "country": generator.choice(["NA", "NO", "SE"], 120),
        "signed_up": "2023-05-01",
    }
    pd.DataFrame(people).to_csv("customers.csv", index=False)
    return frame


def run_init(*arguments):
    result = CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def load_valid_project(path=PROJECT_FILE):
    """Assert that the project passes `check` and gives a training table, and return its YAML data."""
    assert check_project(path, None, get_current_timestamp()).errors == []
    assert len(featureproof.load(path).features())
    return read_document(path).data


def test_init_infers_keys_times_joins_and_checks():
    output = run_init(*TABLES, *CHURN_FLAGS, *KNOWN_FLAGS)
    data = load_valid_project()
    orders, customers = data["tables"].values()
    assert (orders["key"], orders["happened_at"], orders["delay"]) == ("order_id", "ordered_at", "12h")
    assert orders["checks"]["status"] == {"one_of": ["paid", "refunded"], "warn": True}
    assert customers["key"] == "id" and "null_marks" not in customers
    assert data["question"]["entity"] == "customer_id"
    assert data["candidates"]["customers_columns"]["by"] == {"id": "customer_id"}
    assert "featureproof replay --from 2024-08-" in output


def test_unanswered_questions_are_marked_and_fail_check():
    output = run_init(*TABLES)
    for flag in ("--label WHAT", "--known orders=WHEN", "--known customers=WHEN"):
        assert flag in output and f"TO ANSWER ({flag})" in PROJECT_FILE.read_text()
    for table in read_document(PROJECT_FILE).data["tables"].values():
        assert not table.keys() & {"known_at", "delay", "static", "overwritten"}
    config_paths = [
        line.split()[1] for line in check_project(PROJECT_FILE, None, get_current_timestamp()).errors
    ]
    assert config_paths == ["tables.orders:", "tables.customers:", "question.label:"]


def test_terminal_prompt_repeats_after_an_invalid_answer():
    controller_fd, terminal_fd = pty.openpty()
    answers = ["", "churn", "no event in orders", "30d", "loaded", "loaded_at", "overwritten", "2d"]
    os.write(controller_fd, "".join(f"{answer}\n" for answer in answers).encode())
    command = [
        sys.executable,
        "-c",
        "from featureproof.orchestration.cli import main; main()",
        "init",
        *TABLES,
    ]
    process = subprocess.run(
        command, stdin=terminal_fd, capture_output=True, text=True, timeout=120, check=True
    )
    os.close(controller_fd), os.close(terminal_fd)
    assert '"churn" is not a label' in process.stdout and 'Did you mean "loaded_at"?' in process.stdout
    data = load_valid_project()
    assert data["tables"]["orders"]["known_at"] == "loaded_at" and data["tables"]["customers"]["overwritten"]
    assert data["question"]["label"] == {"no_event_in": "orders", "within": "30d", "settles_after": "2d"}


def test_existing_file_is_not_overwritten():
    PROJECT_FILE.write_text("mine")
    with pytest.raises(FeatureproofError, match="already exists"):
        run_init(*TABLES, *CHURN_FLAGS, *KNOWN_FLAGS)
    assert PROJECT_FILE.read_text() == "mine"


def test_repeated_id_is_a_key_only_where_rows_are_versions(orders):
    corrected = orders.head(9).assign(amount=0, loaded_at=orders["loaded_at"] + pd.Timedelta(days=1))
    pd.concat([orders, corrected]).to_csv("orders.csv", index=False)
    run_init("orders.csv", *CHURN_FLAGS, "--known", "loaded_at", "--settles", "2d")
    assert load_valid_project()["tables"]["orders"]["key"] == "order_id"
    run_init("orders.csv", *CHURN_FLAGS, "--known", "1h", "--out", "events.yaml")
    assert "key" not in load_valid_project(Path("events.yaml"))["tables"]["orders"]


def test_names_with_special_characters_are_quoted(orders):
    names = {"customer_id": "Kunde: #1", "ordered_at": "null", "amount": 'a "b", {c}', "status": "select"}
    orders.rename(columns=names).to_csv("2024 [final]: row.csv", index=False)
    label = """x_2024_final_row."select" = 'paid'"""
    run_init(
        "2024 [final]: row.csv", "--entity", "Kunde: #1", "--label", label, "--settles", "1d", "--known", "0s"
    )
    assert load_valid_project()["question"]["rows"]["as_of"] == "null"
    label = 'sum of x_2024_final_row.a "b", {c}'
    answers = ["--entity", "Kunde: #1", "--label", label, "--within", "7d", "--known", "0s"]
    run_init("2024 [final]: row.csv", *answers, "--out", "sum.yaml")
    load_valid_project(Path("sum.yaml"))


@given(
    st.text() | st.sampled_from(["1e3", "0x1F", "true", "~", "12h", "2024-01-01", "1_000", ".inf", "a: b"])
)
def test_text_round_trips_through_yaml(text):
    assert YAML(typ="safe", pure=True).load(format_flow_value({"name": [text]})) == {"name": [text]}


def test_headerless_file_with_integer_dates_is_read(orders):
    lines = [f" {row.customer_id:05} {row.ordered_at:%Y%m%d}  {row.amount}\n" for row in orders.itertuples()]
    Path("log.txt").write_text("".join(lines))
    answers = ["--label", "event in log", "--within", "30d", "--known", "0s"]
    with pytest.raises(FeatureproofError, match=r"(?s)has no header.*--read 'log="):
        run_init("log.txt", *answers)
    run_init("log.txt", *answers, "--read", "{header: [customer, date, paid]}")
    assert load_valid_project()["tables"]["log"]["types"] == {"date": "time"}


def test_na_null_mark_and_date_part_columns_are_detected(orders):
    ordered_at = orders["ordered_at"].dt
    frame = orders[["customer_id", "amount", "status"]].assign(
        year=ordered_at.year, month=ordered_at.month, day=ordered_at.day
    )
    frame.loc[::9, ["amount", "status"]] = None
    frame.to_csv("orders.csv", index=False, na_rep="NA")
    run_init("orders.csv", "--label", "orders.amount > 40", "--settles", "1d", "--known", "1d")
    table = load_valid_project()["tables"]["orders"]
    assert table["null_marks"] == ["NA"] and table["columns"]["happened_at"] == "make_date(year, month, day)"


def test_numbered_files_become_one_glob_relative_to_the_project_file(orders):
    Path("project").mkdir()
    for month, frame in orders.groupby(orders["ordered_at"].dt.month):
        frame.to_parquet(f"orders_2024-{month:02}.parquet")
    run_init(*map(str, Path().glob("*.parquet")), *CHURN_FLAGS, "--known", "1h", "--out", "project")
    assert load_valid_project("project" / PROJECT_FILE)["tables"]["orders"]["path"] == "../orders_*.parquet"


def test_unparseable_column_is_reported_and_excluded(orders):
    orders.assign(amount=["free", *orders["amount"][1:]]).to_csv("orders.csv", index=False)
    run_init("orders.csv", *CHURN_FLAGS, "--known", "1h")
    load_valid_project()
    assert "Not usable yet: orders.amount" in PROJECT_FILE.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--entity", "custmer_id"], 'Did you mean "customer_id"'),
        (["--known", "order=1h"], 'there is no table "order"'),
        (["--known", "static"], "names no table"),
        (["--known", "orders=12 hours"], "is not a (span|duration)"),
        (["--known", "orders=amount"], 'no time column "amount"'),
        (["--label", "orders.status"], "Write a condition, such as orders.status = '"),
        (["--label", "orders.amount < 0"], "is constant in orders"),
        (["--label", "event in orders where status = 'void'"], "matches no row of orders"),
        (["--label", "count of orders where statu = 'paid'"], 'Did you mean "status"'),
        (["--label", "event in orders where amount >"], "--label: "),
        (["--label", "event in customers"], "customers lacks the entity"),
        (["--label", "orders.amount", "--every", "7d"], "do not apply"),
        (["--timezone", "Europe/Londn"], "Europe/London"),
        (["--read", "orders={encodng: x}"], 'Did you mean "encoding"'),
        (["missing.csv"], "there is no file"),
    ],
)
def test_invalid_flag_is_reported_and_no_file_is_written(flags, message):
    with pytest.raises(FeatureproofError, match=message):
        run_init(*TABLES, *flags)
    assert not PROJECT_FILE.exists()


def test_key_is_the_entity_when_no_identifier_recurs(orders):
    orders.drop(columns="customer_id").assign(late=orders["amount"] > 40).to_csv("orders.csv", index=False)
    run_init("orders.csv", "--label", "orders.late", "--settles", "loaded_at", "--known", "0s")
    data = load_valid_project()
    assert data["question"]["entity"] == "order_id" and data["candidates"]["past_late"]["by"] == []
    assert data["question"]["label"] == {"column": "late", "known_at": "loaded_at"}


@pytest.mark.parametrize("spelling", ["Customer ID", "customerId", "CUSTOMER_ID"])
def test_table_that_spells_the_entity_differently_is_joined(orders, spelling):
    tickets = orders[["customer_id", "ordered_at"]].iloc[::3].set_axis([spelling, "opened"], axis=1)
    tickets.to_csv("tickets.csv", index=False)
    pd.DataFrame({spelling: range(120), "age": range(120)}).to_csv("customers.csv", index=False)
    answers = ["--label", "event in tickets", "--within", "7d", "--key", f"customers={spelling}"]
    run_init(*TABLES, "tickets.csv", *answers, *KNOWN_FLAGS, "--known", "tickets=0s")
    assert load_valid_project()["tables"]["customers"]["key"] == "customer_id"
    table = featureproof.load(PROJECT_FILE).features()
    assert 0 < table["label"].mean() < 1 and table["recent_tickets_count_7d"].any()


def test_rows_come_from_the_busiest_table_when_the_label_event_is_rare(orders):
    orders.drop_duplicates("customer_id").to_csv("failures.csv", index=False)
    known_flags = ["--known", "orders=0s", "--known", "failures=0s"]
    run_init("failures.csv", "orders.csv", "--label", "event in failures", "--within", "7d", *known_flags)
    assert load_valid_project()["question"]["rows"]["table"] == "orders"


def test_composite_entity_with_few_values_gets_no_experiment_unit(orders):
    sales = orders[["ordered_at", "amount"]].assign(store=orders.index % 3, item=orders.index % 11)
    sales.to_csv("sales.csv", index=False)
    answers = ["--entity", "store,item", "--label", "sum of sales.amount", "--within", "7d"]
    run_init("sales.csv", *answers, "--known", "0s")
    data = load_valid_project()
    assert (
        data["features"]["recent_sales"]["of"] == data["candidates"]["sales_amounts"]["of"] == "sales.amount"
    )
    assert (
        "unit" not in data["experiment"]
        and not check_project(PROJECT_FILE, None, get_current_timestamp()).notes
    )

    PROJECT_FILE.write_text(PROJECT_FILE.read_text() + "  unit: store\n")
    (note,) = check_project(PROJECT_FILE, None, get_current_timestamp()).notes
    assert "experiment.unit: a verdict needs 20 units, and the rows have 3" in note


def test_check_notes_a_label_that_never_varies():
    run_init(*TABLES, *CHURN_FLAGS, *KNOWN_FLAGS)
    PROJECT_FILE.write_text(
        PROJECT_FILE.read_text().replace("within: 30d}", "within: 30d, where: amount < 0}")
    )
    (note,) = check_project(PROJECT_FILE, None, get_current_timestamp()).notes
    assert "question.label: every settled label is 1" in note


def test_later_time_column_in_a_delayed_table_gives_a_warning(orders):
    orders.rename(columns={"loaded_at": "shipped_at"}).to_csv("orders.csv", index=False)
    warning = "In orders, shipped_at is later than ordered_at."
    assert warning in run_init(*TABLES, *CHURN_FLAGS, *KNOWN_FLAGS) and warning in PROJECT_FILE.read_text()
    assert warning not in run_init(
        "orders.csv", *CHURN_FLAGS, "--known", "shipped_at", "--settles", "1d", "--out", "b.yaml"
    )


def test_label_time_column_is_not_chosen_as_as_of(orders):
    loans = orders[["customer_id", "loaded_at", "ordered_at"]].assign(bad=orders["amount"] > 40)
    loans.set_axis(["customer_id", "decided", "applied", "bad"], axis=1).to_csv("loans.csv", index=False)
    run_init("loans.csv", "--label", "loans.bad", "--settles", "decided", "--known", "0s")
    assert load_valid_project()["question"]["rows"]["as_of"] == "applied"


def test_event_label_accepts_a_where_filter():
    run_init(*TABLES, "--label", "event in orders where status = 'refunded'", "--within", "7d", *KNOWN_FLAGS)
    label = load_valid_project()["question"]["label"]
    assert label == {"event_in": "orders", "where": "status = 'refunded'", "within": "7d"}


def test_directory_is_one_table_only_if_its_schemas_are_compatible(orders):
    Path("data/orders").mkdir(parents=True)
    orders[:400].drop(columns="status").to_parquet("data/orders/old.parquet")
    orders[400:].to_parquet("data/orders/new.parquet")
    Path("customers.csv").rename("data/customers.csv")
    Path("data/analysis.py").write_text("import pandas")
    run_init("data", *CHURN_FLAGS, *KNOWN_FLAGS)
    assert [table["path"] for table in load_valid_project()["tables"].values()] == [
        "data/customers.csv",
        "data/orders",
    ]
    run_init("data/orders/", *CHURN_FLAGS, "--known", "1h", "--out", "one.yaml")
    assert list(load_valid_project(Path("one.yaml"))["tables"]) == ["orders"]


def test_dbt_snapshot_gets_valid_to_and_a_change_log_gets_sequence(orders):
    days = pd.to_datetime(["2023-01-01 06:00", "2024-03-01 06:00"])
    tiers = {
        "dbt_scd_id": [f"v{index}" for index in range(240)],
        "customer_id": np.repeat(range(120), 2),
        "tier": ["tin", "gold"] * 120,
        "dbt_updated_at": [*days] * 120,
        "dbt_valid_from": [*days] * 120,
        "dbt_valid_to": [days[1], None] * 120,
    }
    pd.DataFrame(tiers).to_csv("tiers.csv", index=False)
    changes = pd.concat([orders, orders.head(50).assign(amount=0.0)])
    changes.assign(lsn=range(len(changes))).to_csv("orders.csv", index=False)
    known_flags = ["--known", "orders=loaded_at", "--known", "tiers=dbt_valid_from", "--settles", "1d"]
    run_init("orders.csv", "tiers.csv", "--entity", "customer_id", *CHURN_FLAGS, *known_flags)
    tables = load_valid_project()["tables"]
    assert (tables["orders"]["key"], tables["orders"]["sequence"]) == ("order_id", "lsn")
    assert (tables["tiers"]["key"], tables["tiers"]["valid_to"]) == ("customer_id", "dbt_valid_to")
    assert "happened_at" not in tables["tiers"]
