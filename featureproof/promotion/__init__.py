"""The candidate state machine, rollback and retry."""
