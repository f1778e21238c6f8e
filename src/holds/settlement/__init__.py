"""Paying merchants what they are owed.

desk        the turn that settlement and reconciliation take, and how they commit
calendar    cut-offs and business days
period      what one run comes to for one merchant
run         the run over all merchants
payouts     payouts, and what happens to them afterwards
files       payment files, which pain001 writes
statements  a payout from gross to net
"""
