"""Algorithms behind the text feature kinds."""
