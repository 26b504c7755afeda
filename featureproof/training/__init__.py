"""Training sets, forward folds and model fitting."""
