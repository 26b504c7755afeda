"""LightGBM's parameters: the defaults, and validation of `model.params`."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

from featureproof.transforms.core.errors import suggest_correction

ParameterValue = bool | int | float

DEFAULT_PARAMS: dict[str, ParameterValue] = {
    "learning_rate": 0.1,
    "num_leaves": 31,
    "min_data_in_leaf": 20,
    "lambda_l2": 10.0,
    "bin_construct_sample_cnt": 50_000,
    # A categorical split can select any subset of the values, which overfits without regularisation.
    "cat_smooth": 50.0,
    "cat_l2": 50.0,
    "min_data_per_group": 100,
    "max_cat_threshold": 16,
}

FIXED_PARAMS: dict[str, ParameterValue] = {
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class ParameterRange:
    is_integer: bool
    minimum: float
    maximum: float = inf

    def __str__(self) -> str:
        upper_bound = f" to {self.maximum:,.10g}" if isfinite(self.maximum) else " up"
        return f"a {'whole ' if self.is_integer else ''}number from {self.minimum:g}{upper_bound}"

    def contains(self, value: ParameterValue) -> bool:
        has_valid_type = type(value) is int or (type(value) is float and not self.is_integer)
        return has_valid_type and self.minimum <= value <= self.maximum and isfinite(value)


MAX_INT32 = 2**31 - 1
NON_NEGATIVE, FRACTION, POSITIVE_INTEGER = (
    ParameterRange(False, 0),
    ParameterRange(False, 1e-6, 1),
    ParameterRange(True, 1, MAX_INT32),
)

PARAMETER_RANGES: dict[str, ParameterRange | None] = {
    "learning_rate": FRACTION,
    "num_leaves": ParameterRange(True, 2, 131_072),
    "max_depth": ParameterRange(True, -1, MAX_INT32),
    "min_data_in_leaf": POSITIVE_INTEGER,
    "min_sum_hessian_in_leaf": NON_NEGATIVE,
    "min_gain_to_split": NON_NEGATIVE,
    "max_delta_step": NON_NEGATIVE,
    "lambda_l1": NON_NEGATIVE,
    "lambda_l2": NON_NEGATIVE,
    "path_smooth": NON_NEGATIVE,
    "bagging_fraction": FRACTION,
    "bagging_freq": ParameterRange(True, 0, MAX_INT32),
    "feature_fraction": FRACTION,
    "feature_fraction_bynode": FRACTION,
    "extra_trees": None,
    "max_bin": ParameterRange(True, 2, 65_535),
    "min_data_in_bin": POSITIVE_INTEGER,
    "bin_construct_sample_cnt": POSITIVE_INTEGER,
    "cat_smooth": NON_NEGATIVE,
    "cat_l2": NON_NEGATIVE,
    "min_data_per_group": POSITIVE_INTEGER,
    "max_cat_threshold": POSITIVE_INTEGER,
    "max_cat_to_onehot": POSITIVE_INTEGER,
    "scale_pos_weight": ParameterRange(False, 1e-6, 1e9),
    "is_unbalance": None,
}
"""The parameters that can be set, each with its range, or None for a boolean.

The others name files, hosts or column indices, or change the objective.
"""

REPLACEMENTS = {
    "n_estimators": "model.max_rounds",
    "num_iterations": "model.max_rounds",
    "num_boost_round": "model.max_rounds",
    "early_stopping_round": "model.patience",
    "early_stopping_rounds": "model.patience",
    "seed": "model.seed",
    "random_state": "model.seed",
    "objective": "question.metric (log_loss, auc, rmse or mae)",
    "metric": "question.metric (log_loss, auc, rmse or mae)",
    "class_weight": "scale_pos_weight or is_unbalance",
    "eta": "learning_rate",
    "min_child_samples": "min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "min_gain_to_split",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2",
    "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq",
    "colsample_bytree": "feature_fraction",
}
"""For each alias or reserved parameter, the option to set instead."""


def validate_params(params: dict[str, Any]) -> dict[str, ParameterValue]:
    """Return `params`, or raise ValueError. LightGBM itself silently ignores an unknown name."""
    for name, value in params.items():
        if name in REPLACEMENTS:
            raise ValueError(f'"{name}" cannot be set here. Set {REPLACEMENTS[name]} instead')
        if name not in PARAMETER_RANGES:
            raise ValueError(
                f'"{name}" is not a parameter that can be set. {suggest_correction(name, PARAMETER_RANGES)}'
            )
        valid_range = PARAMETER_RANGES[name]
        if not (valid_range.contains(value) if valid_range else isinstance(value, bool)):
            raise ValueError(f"{name} is {value!r:.60}. Write {valid_range or 'true or false'}")
    if params.get("bagging_fraction", 1) < 1 and not params.get("bagging_freq"):
        raise ValueError("bagging_fraction does nothing by itself. Add bagging_freq: 1")
    if params.get("is_unbalance") and params.get("scale_pos_weight", 1) != 1:
        raise ValueError("is_unbalance and scale_pos_weight both set the class weights. Keep one")
    return params
