"""Money, accounts, postings and balances. Knows nothing of cards."""
