"""A row has one score through every interface, alone or in any batch, whatever its columns' types."""

import json
import shutil

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.pipeline.run import open_run, run_steps
from featureproof.tracking.pyfunc import save_pyfunc
from featureproof.training.model import Model
from tests.shop import Shop, get_date, get_timestamp

DATE = "date32[pyarrow]"
COLUMNS = {
    "support": pd.array(["Yes", "No", "No service", None], "str"),
    "postcode": pd.array(["007", "7", "1.10", "1.1", "2024-01-01", "NA", "AB1"], "str"),
    "answer": pd.array(["True", "False", "unsure"], "str"),
    "member": pd.array([True, False, None], "boolean"),
    "post_id": pd.array([2**53, 2**53 + 1, 3, None], "Int64"),
    "price": np.array([0.1, 2.0, 19.99, np.nan]),
    "ratio": np.array([0.1, 0.3, 2.0, np.nan], np.float32),
    "joined_on": pd.array([get_date(1), get_date(2), None], DATE),
    "paid_at": pd.to_datetime(["2024-01-01 00:00", "2024-01-01 09:30", None]).array,
}
"""In each text column, some subset of the values reads as another type."""
TIERS = ["Yes", "No", "007", "1"]


@pytest.fixture(scope="module")
def _typed_shop(tmp_path_factory):
    shop, random = Shop(tmp_path_factory.mktemp("typed")), np.random.default_rng(0)
    for name, values in COLUMNS.items():
        shop.orders[name] = values.take(random.integers(len(values), size=len(shop.orders)))
    shop.config["tables"]["orders"]["timezone"] = "Asia/Tokyo"
    shop.config["tables"]["crm"] = {"path": "crm.csv", "key": "customer_id", "static": True}
    shop.config["question"]["rows"] = {"table": "orders", "as_of": "ordered_at"}
    # A linear model has a weight for each value, so any misread value changes the score.
    shop.config["model"] = {"kind": "linear", "folds": 2}
    shop.config["candidates"] = {}
    shop.config["features"] = {f"{name}_is": {"kind": "one_hot", "of": f"row.{name}"} for name in COLUMNS} | {
        "tier": {"kind": "lookup", "of": "crm.tier"},
        "answer_text": {"kind": "column", "of": "row.answer"},
        "vip": {"kind": "category", "of": "crm.vip"},
        "member_rank": {"kind": "ordinal", "of": "row.member", "order": ["No", "Yes"]},
    }
    crm = shop.customers[["customer_id"]]
    shop.crm = crm.assign(tier=np.resize(TIERS, len(crm)), vip=np.resize(["Yes", "No", "No"], len(crm)))
    shop.crm.to_csv(shop.directory / "crm.csv", index=False)
    shop.run_night(60)
    return shop


@pytest.fixture
def typed_shop(_typed_shop, shop):
    """A shop after night 60, whose model reads a row column of every type and a CSV table `crm`."""
    shutil.copytree(_typed_shop.directory, shop.directory, dirs_exist_ok=True)
    shop.config, shop.orders, shop.crm = (
        json.loads(shop.path.read_text()),
        _typed_shop.orders,
        _typed_shop.crm,
    )
    return shop


def get_model_path(shop):
    (path,) = shop.load_project().home.models_directory.iterdir()
    return path


def sample_rows(shop, row_count):
    orders = shop.orders[shop.orders.ordered_at < str(get_date(50))]
    columns = ["order_id", "customer_id", "ordered_at", *COLUMNS]
    return orders.sample(row_count, random_state=0)[columns].reset_index(drop=True)


def score_training_rows(shop, rows):
    """Return the scores of the rows' training values, which pass through no cast."""
    features = shop.load_project(60).features().set_index("order_id").loc[rows.order_id]
    return Model.load(get_model_path(shop)).predictor.predict(features)


def to_records(rows):
    """Return the rows as a JSON client sends them: a float32 0.1 is written 0.1."""
    rows = rows.assign(ratio=rows.ratio.astype(str).astype(float)).astype(object)
    return json.loads(json.dumps(rows.where(rows.notna(), None).to_dict("records"), default=str))


def load_pyfunc(shop, directory, **config):
    path = get_model_path(shop)
    save_pyfunc(Model.load(path), path, directory)
    return mlflow.pyfunc.load_model(str(directory), model_config=config or None)


def remove_stored_schemas(shop):
    """Rewrite the model as release 0.2.0 stored it."""
    data = json.loads(get_model_path(shop).read_text())
    del data["schemas"]
    get_model_path(shop).write_text(json.dumps(data))


@pytest.mark.parametrize("has_stored_schemas", [True, False])
def test_every_interface_gives_the_trained_score(typed_shop, start_server, tmp_path, has_stored_schemas):
    shop, random = typed_shop, np.random.default_rng(1)
    rows = sample_rows(shop, 40)
    expected = score_training_rows(shop, rows)
    if not has_stored_schemas:
        remove_stored_schemas(shop)
    project, server = shop.load_project(60), start_server(shop)
    registered = load_pyfunc(shop, tmp_path / "pyfunc", project=str(shop.path))

    def score_file(name, write):
        write(tmp_path / name)
        return project.score(tmp_path / name).score

    def write_json_lines(batch, path):
        path.write_text("\n".join(map(json.dumps, to_records(batch))))

    def convert_to_text(batch):
        return pd.DataFrame(to_records(batch), dtype=object).astype("str")

    def parse_booleans(batch):
        answers = {"True": True, "False": False}
        return [record | {"answer": answers.get(record["answer"], "unsure")} for record in to_records(batch)]

    interfaces = {
        "frame": lambda batch: project.score(batch).score,
        "text frame": lambda batch: project.score(convert_to_text(batch)).score,
        "csv": lambda batch: score_file("rows.csv", lambda path: batch.to_csv(path, index=False)),
        "parquet": lambda batch: score_file("rows.parquet", batch.to_parquet),
        "json lines": lambda batch: score_file("rows.jsonl", lambda path: write_json_lines(batch, path)),
        "http": lambda batch: [row["score"] for row in server.score(parse_booleans(batch))["rows"]],
        "explain": lambda batch: [project.explain(record)["score"] for record in to_records(batch)[:1]],
        "pyfunc": lambda batch: registered.predict(convert_to_text(batch)),
    }
    # One batch per value, in which a column's own values suggest another type; single rows; all rows.
    batches = [group.index for _, group in rows.groupby("postcode")]
    batches += [rows.index[rows.support.isin(["Yes", "No"])], *random.choice(rows.index, (2, 1)), rows.index]
    for name, score in interfaces.items():
        for indices in batches if has_stored_schemas else batches[-1:]:
            scores = np.asarray(score(rows.loc[indices]))
            np.testing.assert_allclose(scores, expected[indices][: len(scores)], rtol=1e-12, err_msg=name)
            assert len(scores) == len(indices) or name == "explain"


@pytest.mark.parametrize("has_stored_schemas", [True, False])
def test_source_with_another_inferred_type_gives_the_trained_values(typed_shop, caplog, has_stored_schemas):
    shop = typed_shop
    rows = sample_rows(shop, 40)
    if not has_stored_schemas:
        remove_stored_schemas(shop)
    expected = shop.load_project(60).score(rows).score
    shop.config["tables"]["crm"]["may_shrink"] = True
    shop.write_config()

    for tiers in (["Yes", "No"], ["1"]):
        crm = shop.crm[shop.crm.tier.isin(tiers)].assign(vip=lambda crm: (crm.vip == "Yes").astype(int))
        crm.to_csv(shop.directory / "crm.csv", index=False)
        is_retained = rows.customer_id.isin(crm.customer_id)
        project = shop.load_project(60)

        assert project.score(rows).score[is_retained].tolist() == expected[is_retained].tolist()
        assert set(project.features(rows[is_retained]).tier) == set(tiers)
        from_frame = project.score(rows, tables={"crm": pd.read_csv(shop.directory / "crm.csv")}).score
        assert from_frame[is_retained].tolist() == expected[is_retained].tolist()
    assert not caplog.text
    shop.write_files(61)
    with open_run(shop.path, clock=lambda: get_timestamp(61)) as run:
        assert run_steps(run.context)["tables/crm"].report.passed


def test_feature_values_are_cast_for_the_registered_model(typed_shop, tmp_path):
    rows = sample_rows(typed_shop, 40)
    rows = rows[(rows.customer_id % len(TIERS) == TIERS.index("1")) & (rows.answer != "unsure")]
    features = typed_shop.load_project(60).features(rows)
    registered = load_pyfunc(typed_shop, tmp_path / "pyfunc")
    features.to_csv(tmp_path / "features.csv", index=False)
    reread = pd.read_csv(tmp_path / "features.csv")

    assert (reread.tier.dtype, reread.answer_text.dtype) == (np.int64, bool)
    np.testing.assert_array_equal(registered.predict(reread), registered.predict(features))


def test_result_keeps_the_input_values_and_unused_columns(typed_shop, tmp_path):
    rows, project = sample_rows(typed_shop, 3), typed_shop.load_project(60)
    expected = project.score(rows).score.tolist()
    rows = rows.assign(tags=[[1], [], None], image=[b"\xff", b"", None], extra=[{"a": 1}, {"a": 2}, None])
    rows.to_parquet(tmp_path / "rows.parquet")

    scored = project.score(rows.assign(mixed=[b"\xff", "a", [1]], customer_id=rows.customer_id.astype(str)))

    assert scored.score.tolist() == project.score(tmp_path / "rows.parquet").score.tolist() == expected
    assert scored.customer_id.tolist() == rows.customer_id.astype(str).tolist()
    features = project.features(rows.assign(member=["Yes", "No", None]))
    assert features.member[:2].tolist() == ["Yes", "No"] and features.member_rank[:2].tolist() == [1, 0]


def test_value_outside_the_type_is_an_error_in_every_interface(typed_shop, start_server):
    rows = sample_rows(typed_shop, 2).assign(member=["Yes", "Maybe"])

    with pytest.raises(FeatureproofError, match=r'rows\.member, row 2: "Maybe" is not a boolean'):
        typed_shop.load_project(60).score(rows)
    status, body = start_server(typed_shop).send_request("/score", to_records(rows))
    assert (status, body["field"], body["row"]) == (422, "member", 1)


def test_declaring_a_trained_column_as_text_warns_until_the_refit(typed_shop, caplog):
    shop = typed_shop
    shop.crm.assign(vip=shop.crm.vip.mask(shop.crm.index == 0, "Pending")).to_csv(
        shop.directory / "crm.csv", index=False
    )
    shop.config["tables"]["crm"]["types"] = {"vip": "text"}
    shop.write_config()

    shop.load_project(60).score(sample_rows(shop, 1))
    assert "crm.vip is declared as text, but was boolean in training" in caplog.text

    shop.run_night(61)
    caplog.clear()
    assert shop.load_project(61).score(sample_rows(shop, 1)).model_version[0] == 2 and not caplog.text
