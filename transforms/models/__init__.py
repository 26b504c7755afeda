"""Tasks, metrics and learners."""
