"""Project scaffolding (`init`), feature search (`suggest`) and the table profiling that both use."""
