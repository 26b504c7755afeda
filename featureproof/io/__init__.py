"""Readers and writers for files, lake tables and SQL databases."""
