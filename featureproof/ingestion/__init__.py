"""Table snapshots and their change history."""
