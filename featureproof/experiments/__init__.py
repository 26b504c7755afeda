"""Arm assignment, live test analysis and `abtest`."""
