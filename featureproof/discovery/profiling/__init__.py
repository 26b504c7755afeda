"""Table profiling: column roles and foreign keys, inferred from names and values."""
