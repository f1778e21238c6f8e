"""A batch's working copy of the part of the ledger that it touches, and the rows that it will write."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from asyncpg import Record
from msgspec import Struct

from holds.cards.facts import Card, Fact
from holds.cards.networks import NetworkRules
from holds.cards.usage import Usage
from holds.commands import Movement
from holds.ledger.accounts import Account, built_in_currency, is_customer
from holds.ledger.postings import Entry, Leg, Transaction, post
from holds.outcomes import Code, Missing, Outcome, Refusal, TransactionView
from holds.queries.holds import StoredHold
from holds.queries.paging import ID_BLOCK
from holds.top_ups import TopUpFact


class Hold(Struct):
    id: str
    account: Account
    facts: list[Fact]
    paid: Counter[str] | None = None  # What the ledger shows it to have paid to each account.
    was_open: bool = False  # Whether it had a row in open_hold when the batch began.


class Answer(Struct, gc=False):
    """What a key was used for."""

    fingerprint: int
    outcome: Outcome


@dataclass
class Loaded:
    """What was read for a batch. It never changes, so the batch can be decided again from it."""

    state: Record  # From engine_load.
    built_in: dict[str, Account]
    rules: NetworkRules
    answers: dict[str, Answer] = field(default_factory=dict)
    profiles: dict[str, str] = field(default_factory=dict)
    transactions: dict[int, TransactionView] = field(default_factory=dict)
    reversed: set[int] = field(default_factory=set)
    top_ups: list[TopUpFact] = field(default_factory=list)
    usage: dict[int, Usage] = field(default_factory=dict)  # By family of cards.
    # Of the families whose totals start or stop: all their cards, their accounts, and this month's holds.
    relatives: list[Card] = field(default_factory=list)
    currencies: dict[int, str] = field(default_factory=dict)
    spending: dict[int, list[StoredHold]] = field(default_factory=dict)


class Book:
    def __init__(self, loaded: Loaded) -> None:
        state = loaded.state
        self.loaded = loaded
        self.now: datetime = state["now"]
        self.first_id: int = state["first_id"]
        self.records = 0  # Facts and transactions, which the feed will number.
        self.others = 0  # Rows of other tables that took an id.

        self.accounts_by_id = {row[0]: Account(*row) for row in state["accounts"]}
        self.accounts = {account.name: account for account in self.accounts_by_id.values()}
        self.cards = {row[2]: Card(*row) for row in state["cards"]}
        self.cards |= {card.token: card for card in loaded.relatives}
        self.unread_families: set[int] = set()  # If any, the batch is decided again once they are loaded.
        self.aliases: dict[str, str] = dict(state["aliases"])
        self.holds: dict[str, Hold] = {}
        for row in state["facts"]:
            fact = Fact(*row)
            if fact.sequence == 1:
                hold = self.holds[fact.hold_id] = Hold(fact.hold_id, self.accounts_by_id[fact.account_id], [])
            hold.facts.append(fact)
            hold.was_open = fact.held > 0
        for hold_id, payee, amount in state["payments"]:
            hold = self.holds[hold_id]
            hold.paid = hold.paid or Counter()
            hold.paid[payee] += amount
        self.answers = dict(loaded.answers)
        self.profiles = dict(loaded.profiles)
        self.reversed = set(loaded.reversed)

        # To be written.
        self.transactions: list[Transaction] = []
        self.entries: list[Entry] = []
        self.facts: list[Fact] = []
        self.legs: list[int] = []  # How many entries each of the facts has.
        self.due: dict[str, datetime | None] = {}  # By hold, where it changed. None leaves the queue.
        self.decisions: list[tuple[str, int, int | None, str | None, str | None]] = []
        self.exceptions: list[tuple[Any, ...]] = []
        self.matched: list[str] = []  # Holds whose captures no longer lack an authorisation.
        self.new_accounts: dict[str, Account] = {}
        self.changed_accounts: dict[str, Account] = {}
        self.new_cards: dict[str, Card] = {}
        self.changed_cards: dict[str, Card] = {}
        self.top_ups: list[TopUpFact] = []
        self.usage: dict[int, Usage] = {}
        self.profile_changes: list[tuple[Any, ...]] = []
        self.rows: dict[str, list[tuple[Any, ...]]] = {}  # The back office's own, by statement.

    @property
    def changes(self) -> int:
        """Grows whenever there is more to write."""
        return self.records + self.others + len(self.decisions) + len(self.due) + len(self.rows)

    def record_id(self) -> int:
        self.records += 1
        assert self.records <= ID_BLOCK
        return self.first_id + self.records - 1

    def other_id(self) -> int:
        self.others += 1
        assert self.others <= ID_BLOCK
        return self.first_id + self.others - 1

    def account(self, name: str) -> Account:
        """An account that a caller may name."""
        if currency := built_in_currency(name):
            account = self.accounts.get(name) or self.loaded.built_in.get(name)
            return account or self.open_account(name, currency)
        if name.startswith(("system:", "processor:")):
            raise Refusal(Code.INVALID_REQUEST, f"`{name}` is not an `account` that a request can name.")
        if name not in self.accounts:
            raise Refusal(Code.NOT_FOUND, f"There is no account `{name}`.", missing=Missing("account", name))
        return self.accounts[name]

    def customer(self, name: str) -> Account:
        if not is_customer(name):
            raise Refusal(Code.INVALID_REQUEST, "`account` must be a customer's account.")
        return self.accounts.get(name) or self.account(name)

    def card(self, token: str) -> Card:
        if token not in self.cards:
            raise Refusal(Code.NOT_FOUND, f"There is no card `{token}`.", missing=Missing("card", token))
        return self.cards[token]

    def open_account(self, name: str, currency: str) -> Account:
        account = Account(self.other_id(), name, currency)
        self.accounts[name] = self.accounts_by_id[account.id] = self.new_accounts[name] = account
        return account

    def post(self, id: int, type: str, actor: str, legs: list[Leg], details: Movement) -> Transaction:
        transaction = Transaction(
            id, details.occurred_at or self.now, self.now, None, None, len(legs), type, actor, None,
            details.external_ref, details.end_to_end_id, details.uetr, json_text(details.metadata),
        )  # fmt: skip
        self.transactions.append(transaction)
        self.entries += post(id, legs)
        return transaction

    def list_exception(
        self,
        record_id: int,
        account: Account,
        amount: int,
        hold_id: str | None,
        reason: str,
        detail: str,
        dispute: str | None = None,
    ) -> None:
        row = (self.other_id(), record_id, account.id, amount, self.now, hold_id, reason, detail, dispute)
        self.exceptions.append(row)


def json_text(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
