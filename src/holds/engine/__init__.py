"""Group commit and idempotency. The only writer of money.

scheduler   which jobs share a commit, and where those on busy accounts wait
batch       one commit: loading, deciding, writing
book        a batch's working copy of the ledger, and the rows it will write
"""
