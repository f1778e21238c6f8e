"""Comparing the ledger with what banks and processors say.

formats     files into plain records
importing   a file into lines, whole or not at all; repeats leaves out what is already here
lines       a line, and how whatever is decided about it is booked
matching    what a bank's line or a processor's row stands for
run         books the new lines, and tries the open ones again
suspense    open items, and what an operator can do with them
processors  what is owed to each processor for each day
report      the bank's balance against the ledger's; continuity finds missing statements
"""
