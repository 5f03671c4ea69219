"""The vocabulary (state, action, outcome, event), the ledger, and the protocols."""
