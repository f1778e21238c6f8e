"""Re-derives everything from the ledger's rows."""
