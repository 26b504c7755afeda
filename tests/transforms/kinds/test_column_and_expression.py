import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from featureproof.testing.sample import generate_sample_data
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.kinds.column import Column
from featureproof.transforms.kinds.expression import Expression
from featureproof.transforms.kinds.scale import Scale
from featureproof.transforms.kinds.window import Window


@pytest.mark.parametrize("values", [["007", None], [1.5, np.nan], pd.array([2**60 + 1, None])])
def test_column_passes_values_through_unchanged(fit_feature, values):
    pd.testing.assert_series_equal(
        fit_feature(Column(of="row.x"), values).trained["f"], pd.Series(values, name="f")
    )


def test_misspelled_column_error_suggests_the_closest_name(fit_feature):
    with pytest.raises(FeatureproofError, match=r'f: the rows have no column "prise"\. Did you mean "price"'):
        fit_feature(Column(of="row.prise"), [1], price=[2])


def test_an_expression_reads_features_rows_and_tables_and_divides_by_zero_to_null():
    shop = generate_sample_data()
    features = {
        "orders": Window(of="orders", stats="count", over="3d"),
        "f": Expression(of="(customers.income - row.price) / orders_count_3d"),
    }
    scope = Scope(shop.build_inputs(features), shop.rows)
    counts = scope.column("orders_count_3d")
    expected = (scope.column("customers.income") - shop.rows.price) / counts.where(counts > 0)
    assert 0 < expected.count() < (counts > 0).sum() < len(counts)
    np.testing.assert_allclose(scope.compute_feature("f")["f"], expected)


def test_expression_uses_the_project_timezone(fit_feature):
    assert fit_feature(Expression(of="hour(as_of) + row.x"), [1], zone="Asia/Tokyo").trained["f"][0] == 1


def test_an_expression_of_a_fitted_feature_uses_its_frozen_state(fit_feature):
    doubled = fit_feature(Expression(of="2 * z"), [1, 3], others={"z": Scale(of="row.x")})
    assert doubled([5])["f"].tolist() == [6]


@pytest.mark.parametrize("sql", ["avg(row.x) OVER ()", "random()", "row.x +"])
def test_an_expression_must_depend_on_its_row_alone(sql):
    with pytest.raises(ValidationError):
        Expression(of=sql)


def test_dependency_cycle_is_reported(fit_feature):
    with pytest.raises(FeatureproofError, match="in a cycle: f -> g -> f"):
        fit_feature(Expression(of="g + 1"), [1], others={"g": Column(of="f")})
