"""Table loading, prediction rows, labels and the feature cache."""
