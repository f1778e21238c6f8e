"""Money, accounts and postings. Knows nothing of cards."""
