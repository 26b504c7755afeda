"""Built-in feature kinds, one class per module. `registry` discovers every module in this package."""
