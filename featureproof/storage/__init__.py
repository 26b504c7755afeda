"""The state directory: the ledger, the prediction log and artifacts."""
