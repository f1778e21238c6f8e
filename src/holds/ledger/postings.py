"""Transactions and their entries. Fields are in the order of the tables' columns."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from holds.ledger.accounts import Account, is_customer


class Leg(Struct, gc=False):
    account: Account
    amount: int
    held: bool = False


class Transaction(Struct, gc=False):
    id: int
    occurred_at: datetime
    recorded_at: datetime
    reverses_id: int | None
    linked_id: int | None
    legs: int
    type: str
    actor: str
    rate: str | None = None
    external_ref: str | None = None
    end_to_end_id: str | None = None
    uetr: str | None = None
    metadata: str | None = None


class Entry(Struct, gc=False):
    transaction_id: int
    account_id: int
    amount: int
    sequence: int | None
    available_after: int | None
    held_after: int | None
    leg: int
    held: bool
    currency: str


class Change(NamedTuple):
    """The net effect of some legs on one customer's available balance."""

    account: Account
    available: int


def post(transaction_id: int, legs: list[Leg]) -> list[Entry]:
    """Makes the entries of a transaction, and moves its customers' running totals on."""
    assert sum([leg.amount for leg in legs]) == 0
    entries = []
    last: dict[int, tuple[Account, Entry]] = {}
    for number, leg in enumerate(legs, 1):
        account = leg.account
        entry = Entry(
            transaction_id, account.id, leg.amount, None, None, None, number, leg.held, account.currency
        )
        entries.append(entry)
        if is_customer(account.name):
            entry.sequence = account.sequence + 1
            last[account.id] = account, entry
            if leg.held:
                account.held += leg.amount
            else:
                account.available += leg.amount
    for account, entry in last.values():
        account.sequence += 1
        entry.available_after, entry.held_after = account.available, account.held
    return entries


def net_changes(legs: list[Leg]) -> list[Change]:
    """What legs on the available balance come to, for each customer."""
    changes: dict[int, Change] = {}
    for leg in legs:
        if is_customer(leg.account.name):
            earlier = changes.get(leg.account.id)
            changes[leg.account.id] = Change(leg.account, leg.amount + (earlier.available if earlier else 0))
    return list(changes.values())
