"""Versioned tables, event indexes and window sweeps."""
