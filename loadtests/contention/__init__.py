"""Contention tests with Locust, each of which ends by checking the money. See docs/load-tests.md.

scenarios    the list, and the accounts that each needs
books        what the clients were told, and its comparison with the ledger
client       a Locust user that retries until it has an answer, and writes it down
users        what the users do
locustfile   how a run ends, and workers hand their books in
__main__     runs it all. It does not import Locust, which patches the whole process.
"""
