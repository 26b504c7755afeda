"""Algorithms behind the numeric feature kinds."""
