"""Algorithms shared by the categorical feature kinds."""
