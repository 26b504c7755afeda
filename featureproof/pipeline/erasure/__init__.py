"""Erasing an entity from the state directory, and keeping it out of later snapshots."""
