"""A card authorisation hold engine on an append-only, double-entry PostgreSQL ledger."""
