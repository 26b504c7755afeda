"""One module per step: a function from a `RunContext` and stored upstream outputs to a typed output."""
