"""Errors, keys, timestamps, SQL expressions and compiled kernels."""
