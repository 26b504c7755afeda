"""Great Expectations suites for source tables and feature matrices, and their runner."""
