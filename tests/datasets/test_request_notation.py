"""A caller's value has one meaning, alone or in any batch."""

import pandas as pd
import pytest

from featureproof import FeatureproofError


@pytest.fixture
def load_orders(project):
    """Loads a project whose rows are orders with the column `x`, from the CSV text of its values."""

    def load_project(texts, features=None, **table):
        lines = [f'{index},7,2024-01-01 10:00,"{text}"' for index, text in enumerate(texts)]
        return project(
            {"orders": {"key": "order_id", "happened_at": "ordered_at", "delay": "0s"} | table},
            {"entity": "customer_id", "rows": {"table": "orders", "as_of": "ordered_at"}},
            features or {"value": {"kind": "expression", "of": "row.x"}},
            {"orders": "\n".join(["order_id,customer_id,ordered_at,x", *lines])},
        )

    return load_project


def build_rows(values):
    return pd.DataFrame({"customer_id": 7, "as_of": "2024-03-01", "x": values})


def test_a_fraction_does_not_change_the_other_rows_of_an_integer_column(load_orders):
    expressions = {
        "quotient": "row.x // 2",
        "text": "'n' || row.x",
        "doubled": "row.x * 2",
        "chained": "doubled // 4",
        "derived": "row.half // 2",
        "is_large": "row.x > 3",
    }
    features = {name: {"kind": "expression", "of": sql} for name, sql in expressions.items()}
    project = load_orders([1, 2], features, columns={"half": "x // 2"})
    rows = build_rows([7, 2.5, None, 11])

    batch = project.features(rows)[list(features)]

    assert batch.iloc[0].tolist() == [3, "n7", 14, 3, 1, True]
    assert batch.quotient[1] == 1.25 and batch.iloc[2].isna().all()
    for index in (0, 1, 3):
        assert (
            project.features(rows.iloc[[index]])[list(features)].iloc[0].tolist()
            == batch.iloc[index].tolist()
        )


@pytest.mark.parametrize(
    ("source_texts", "table", "text", "expected"),
    [
        (["1,200.50", "3"], {}, "1,234", 1234),
        (["1.200,50", "NA"], {}, "1,234", 1.234),
        (["1.200,50", "3"], {}, "1.234", 1234),
        (["1,200"], {"decimal": ","}, "1,234", 1.234),
        (["2.5"], {}, "1.234", 1.234),
        (["13/02/2024"], {}, "01/02/2024", "2024-02-01"),
        (["02/13/2024"], {"types": {"x": "time"}}, "01/02/2024", "2024-01-02"),
    ],
)
def test_an_ambiguous_value_takes_the_notation_of_its_table(
    load_orders, tmp_path, source_texts, table, text, expected
):
    project, path = load_orders(source_texts, **table), tmp_path / "rows.csv"
    build_rows([text]).to_csv(path, sep=";", index=False)
    is_plain = source_texts == ["2.5"]  # a semicolon-separated file leaves 1.234 ambiguous

    for rows in [build_rows([text]), build_rows([text, source_texts[0]]), *([] if is_plain else [path])]:
        value = project.features(rows).value[0]
        assert (str(value)[:10] if isinstance(expected, str) else value) == expected


@pytest.mark.parametrize(
    ("source_text", "texts", "expected"),
    [
        ("2.5", ["1,234", "1,5"], 1.234),
        ("2.5", ["1,234", "1,200.50"], 1234),
        ("2.5", ["1.234", "1,5"], 1234),
        ("2024-01-01", ["01/02/2024", "13/02/2024"], pd.Timestamp("2024-02-01").date()),
    ],
)
def test_other_rows_resolve_an_ambiguous_value_only_in_a_file(
    load_orders, tmp_path, source_text, texts, expected
):
    project = load_orders([source_text])
    build_rows(texts).to_csv(tmp_path / "rows.csv", index=False)

    with pytest.raises(FeatureproofError, match=rf'rows\.x, row 1: "{texts[0]}" is ambiguous.* on the table'):
        project.features(build_rows(texts))
    assert project.features(tmp_path / "rows.csv").value[0] == expected


def test_a_float_key_that_may_be_rounded_is_an_error(load_orders):
    project = load_orders([1])

    with pytest.raises(FeatureproofError, match=r"rows\.customer_id, row 1: .* rounded to another key"):
        project.features(build_rows([1, 2]).assign(customer_id=[2**53 + 1, None]))
    with pytest.raises(FeatureproofError, match=r"customer_id: .* rounded to another key"):
        project.explain({"customer_id": 9007199254740993.0, "x": 1})


def test_null_marks_match_64_bit_integers_exactly(load_orders, values):
    project = load_orders([1], null_marks=[str(2**63 - 1), "0.5"])

    assert values(project.features(build_rows([2**63 - 1, 2**63 - 2, 0])).value) == [None, 2**63 - 2, 0]
