"""Scoring and explaining rows, in process and over HTTP."""
