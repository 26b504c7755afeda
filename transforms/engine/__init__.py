"""The feature graph, the `Kind` contract and the `Scope` that evaluates it."""
