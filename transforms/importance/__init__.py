"""Feature importance by permutation, by refitting without a column, and by SHAP values."""

from featureproof.transforms.importance.measure import ImportanceOptions, measure_importance

__all__ = ["ImportanceOptions", "measure_importance"]
