"""Parsing of time columns from strings, numbers, dates and timestamps."""
