"""MLflow's copy of the ledger. The ledger is the truth, and MLflow is brought up to date from it."""
