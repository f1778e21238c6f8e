"""Reads of the ledger, in the shapes that the API shows. Nothing here writes."""
