"""Moves an existing programme in from CSV files.

sheet      one file: its columns, amounts and faults
stored     what the ledger already has of what the files name
planning   checks every row, and works out the requests. It writes nothing.
applying   gives them to the engine, whose `opening` module keeps the past from being posted again
"""
