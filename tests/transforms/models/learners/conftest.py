import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    """A matrix with nulls, a categorical and a sparse column; a numeric label; and a binary label."""
    generator, row_count = np.random.default_rng(0), 2000
    spend, visits, city = (
        generator.normal(size=row_count),
        generator.poisson(3, row_count),
        generator.integers(0, 6, row_count),
    )
    term = np.where(generator.random(row_count) < 0.2, generator.random(row_count), 0)
    matrix = pd.DataFrame(
        {
            "spend": pd.Series(spend).mask(generator.random(row_count) < 0.1),
            "visits": visits,
            "city": pd.Series(city).astype("str").mask(generator.random(row_count) < 0.1),
            "term": pd.arrays.SparseArray(term, fill_value=0.0),
            "noise": generator.normal(size=row_count),
        }
    )
    numeric_label = spend + 0.3 * visits + city % 3 + 2 * term - 2 + generator.normal(size=row_count)
    return matrix, numeric_label, (numeric_label > 0).astype(float)
