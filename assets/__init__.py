"""The pipeline's steps as Dagster assets. Each executes one step, and attaches metadata about its output."""
