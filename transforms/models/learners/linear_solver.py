"""The solver for penalised linear models.

scikit-learn's iterative solvers (lbfgs, saga, sparse ridge) converge slowly on columns of very different
scales, and standardising the columns would change the penalty. Its Newton solver needs a dense Hessian, and
liblinear penalises the intercept. This solver rescales only the optimisation variables.
"""

import numpy as np

from featureproof.transforms.models.learners.design_matrix import DesignMatrix
from featureproof.transforms.models.task import Task

SOLVER_OPTIONS = {"maxiter": 1000, "maxcor": 20, "ftol": 1e-13, "gtol": 1e-7}


def fit_weights(
    design: DesignMatrix, label: np.ndarray, task: Task, penalty: str, strength: float | np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the weights and the intercept that minimise the summed loss plus `strength` times the penalty.

    The loss is that of `task.link`. The penalty is the sum of the absolute weights (`l1`) or half the sum of
    their squares (`l2`). `strength` is a scalar, or has one entry per input.
    """
    from scipy.optimize import Bounds, minimize

    row_count, input_count, label_mean = len(label), len(design.means), label.mean()
    link = task.link
    center, label_scale = task.compute_label_scaling(label)
    target = (label - center) / label_scale
    initial_intercept = link.to_margin((label_mean - center) / label_scale)
    curvature = link.compute_variance(label_mean)
    ridge, lasso = (
        (strength / row_count, 0.0) if penalty == "l2" else (0.0, strength / row_count / label_scale)
    )
    hessian_diagonal = design.variances * curvature + ridge
    weight_scales = np.divide(
        1, np.sqrt(hessian_diagonal), out=np.zeros(input_count), where=design.variances > 0
    )
    intercept_scale = curvature**-0.5
    # For L1, a weight is the difference of two non-negative parts, which makes the penalty smooth
    # (Schmidt, Fung and Rosales, ECML 2007).
    signs = np.array([[1.0], [-1.0]] if penalty == "l1" else [[1.0]])

    def unpack_parameters(parameters: np.ndarray) -> tuple[np.ndarray, float]:
        weights = (signs * parameters[1:].reshape(len(signs), input_count)).sum(axis=0) * weight_scales
        return weights, initial_intercept + parameters[0] * intercept_scale

    def evaluate_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercept = unpack_parameters(parameters)
        margin = design.multiply_weights(weights) + intercept
        residuals = link.to_scores(margin) - target
        losses = link.compute_losses(target, margin)
        magnitudes = parameters[1:].reshape(len(signs), input_count) * weight_scales
        value = losses.mean() + (ridge * weights**2).sum() / 2 + (lasso * magnitudes).sum()
        gradient = (
            signs * (design.multiply_transposed(residuals) / row_count + ridge * weights) + lasso
        ) * weight_scales
        return value, np.append(residuals.mean() * intercept_scale, gradient)

    initial_parameters = np.zeros(1 + len(signs) * input_count)
    bounds = Bounds(np.append(-np.inf, initial_parameters[1:]), np.inf) if penalty == "l1" else None
    result = minimize(
        evaluate_objective,
        initial_parameters,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=SOLVER_OPTIONS,
    )
    weights, intercept = unpack_parameters(result.x)
    weights, intercept = weights * label_scale, intercept * label_scale + center
    return weights, float(intercept - (weights * design.means).sum())
