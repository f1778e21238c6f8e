"""Matching bank statements and processor reports to the ledger."""
