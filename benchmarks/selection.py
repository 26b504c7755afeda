"""Every selection step on 20 columns, against a library that selects the same columns.

If a step samples the rows, the library gets the same sample. Peak memory includes the matrix.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from benchmarks._growth import MAX_PEER_ROWS, GrowthMeasurements, print_growth_header, print_growth_row
from benchmarks._measuring import create_size_parser, get_peak_memory_gb, measure_time, run_in_subprocess
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners import LightGBM
from featureproof.transforms.models.learners.boosting_params import DEFAULT_PARAMS
from featureproof.transforms.models.task import create_task
from featureproof.transforms.selection import STEPS, SelectionContext

SIGNAL_COUNT, NOISE_COUNT, MAX_SAMPLE_ROWS = 6, 10, 100_000
OPTIONS = {"gain": {"below": 0.03}, "mutual_information": {"below": 0.005}}
"""Thresholds that no column is close to, so that two estimators select the same columns."""


def generate_dataset(size: int) -> tuple[pd.DataFrame, SelectionContext]:
    """Signal and noise, then a constant, a column that is nearly all null, a near-copy and a near-sum."""
    generator = np.random.default_rng(0)
    names = [
        *(f"signal_{index}" for index in range(SIGNAL_COUNT)),
        *(f"noise_{index}" for index in range(NOISE_COUNT)),
    ]
    columns = {name: generator.standard_normal(size) for name in names}
    label = sum(columns[name] for name in names[:SIGNAL_COUNT]) + generator.logistic(size=size) > 0
    columns |= {
        "constant": np.ones(size),
        "rare": np.where(generator.random(size) < 0.02, generator.random(size), np.nan),
        "copy": columns["noise_0"] + 0.1 * generator.standard_normal(size),
        "sum": columns["noise_1"] + columns["noise_2"] + 0.1 * generator.standard_normal(size),
    }
    return pd.DataFrame(columns, copy=False), SelectionContext(
        label.astype(float), create_task("log_loss"), LightGBM()
    )


def find_constant_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    from sklearn.feature_selection import VarianceThreshold

    return matrix.columns[~VarianceThreshold().fit(matrix).get_support()]


def find_mostly_missing_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    return matrix.columns[matrix.isna().mean() > 0.95]


def find_correlated_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    rows, _ = _sample_and_impute(matrix, context)
    return matrix.columns[(np.triu(rows.corr().abs(), 1) > 0.98).any(axis=0)]


def find_uninformative_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    from sklearn.metrics import mutual_info_score

    rows, label = _sample_and_impute(matrix, context)
    bins = rows.apply(pd.qcut, q=16, labels=False, duplicates="drop").fillna(-1).astype(int)
    shares = bins.apply(partial(mutual_info_score, label)) / mutual_info_score(label, label)
    return matrix.columns[shares < OPTIONS["mutual_information"]["below"]]


def find_low_gain_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    import lightgbm

    rows, context = context.sample_rows(matrix, MAX_SAMPLE_ROWS)
    training_data, holdout_data = (
        lightgbm.Dataset(rows[mask], context.label[mask])
        for mask in (~context.holdout_mask, context.holdout_mask)
    )
    params = DEFAULT_PARAMS | {"objective": "binary", "verbose": -1, "early_stopping_round": 20}
    gains = lightgbm.train(params, training_data, 500, [holdout_data]).feature_importance("gain")
    return matrix.columns[gains / gains.sum() < OPTIONS["gain"]["below"]]


def find_zero_weight_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    rows, label = _sample_and_impute(matrix, context)
    lasso = LogisticRegression(alpha=2 * np.sqrt(len(label) * label.var()), l1_ratio=1, solver="saga")
    return matrix.columns[lasso.fit(scale(rows), label).coef_[0] == 0]


def find_collinear_columns(matrix: pd.DataFrame, context: SelectionContext) -> pd.Index:
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    rows, _ = _sample_and_impute(matrix, context)
    rows, dropped = (rows - rows.mean()).loc[:, rows.std() > 0], []
    while True:
        factors = np.array(
            [variance_inflation_factor(rows.to_numpy(), index) for index in range(rows.shape[1])]
        )
        if factors.max() <= 10:
            return pd.Index(dropped)
        dropped.append(rows.columns[factors > 10][-1])
        rows = rows.drop(columns=dropped[-1])


def _sample_and_impute(matrix: pd.DataFrame, context: SelectionContext) -> tuple[pd.DataFrame, np.ndarray]:
    mask = sample_rows(len(matrix), MAX_SAMPLE_ROWS)
    rows = matrix[mask]
    return rows.fillna(rows.mean()), context.label[mask]


PEERS: dict[str, tuple[str, Callable[[pd.DataFrame, SelectionContext], pd.Index]]] = {
    "constant": ("scikit-learn", find_constant_columns),
    "mostly_missing": ("pandas", find_mostly_missing_columns),
    "correlation": ("pandas", find_correlated_columns),
    "mutual_information": ("scikit-learn", find_uninformative_columns),
    "gain": ("LightGBM", find_low_gain_columns),
    "l1": ("scikit-learn", find_zero_weight_columns),
    "vif": ("statsmodels", find_collinear_columns),
}


def measure_step(name: str, sizes: list[int]) -> GrowthMeasurements:
    step, figures = STEPS[name](**OPTIONS.get(name, {})), GrowthMeasurements()
    step.find_columns_to_drop(*generate_dataset(1000))  # imports
    for size in sizes:
        figures.timings[size] = measure_time(
            partial(step.find_columns_to_drop, *generate_dataset(size)), repeats=3
        )
        figures.gigabytes[size] = get_peak_memory_gb()
    if name in PEERS:  # last, so that the peer's memory is not counted as ours
        figures.peer, peer = PEERS[name]
        peer(*generate_dataset(1000))
        for size in [size for size in sizes if size <= MAX_PEER_ROWS]:
            figures.peer_timings[size] = measure_time(partial(peer, *generate_dataset(size)), repeats=3)
            np.testing.assert_equal(
                sorted(figures.timings[size].value), sorted(figures.peer_timings[size].value)
            )
    return figures


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument("--steps", nargs="+", choices=list(STEPS), default=list(STEPS), metavar="STEP")
    options = parser.parse_args()
    sizes = sorted(options.sizes)
    print_growth_header("Each selection step", "Step", sizes)
    for name in options.steps:
        print_growth_row(f"`{name}`", run_in_subprocess(measure_step, name, sizes))


if __name__ == "__main__":
    main()
