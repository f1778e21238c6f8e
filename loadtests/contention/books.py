"""What the clients were told, added up without the service's help, and its comparison with the ledger."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import httpx
from msgspec import Struct, field

from loadtests.contention.scenarios import FEE, Cast, Scenario, expect

EXPIRY_WAIT_S = 30.0
STATEMENTS_READ = 10  # Of so many accounts, whose running balances are checked too.


class Books(Struct):
    """Changes since seeding, in minor units."""

    posted: dict[str, int] = field(default_factory=Counter)  # By account.
    held: dict[str, int] = field(default_factory=Counter)
    owed: dict[str, int] = field(default_factory=Counter)  # By merchant, before fees.
    captures: dict[str, int] = field(default_factory=Counter)
    answers: int = 0
    faults: list[str] = []  # Answers that cannot be right, whatever the ledger says.

    def add(self, other: "Books") -> None:
        for name in ("posted", "held", "owed", "captures"):
            getattr(self, name).update(getattr(other, name))
        self.answers += other.answers
        self.faults += other.faults


def check(
    client: httpx.Client, scenario: Scenario, cast: Cast, books: Books, wait_s: float = EXPIRY_WAIT_S
) -> list[str]:
    """Every difference between the books and the ledger."""
    faults = list(books.faults)
    if not books.answers:
        faults.append("No request was answered.")
    deadline = time.monotonic() + wait_s
    for account in map(cast.account, range(cast.accounts)):
        told = scenario.funds + books.posted.get(account, 0), books.held.get(account, 0)
        # The release of a hold that has expired is posted a moment later.
        while (found := _balance(client, account))[1] > told[1] and time.monotonic() < deadline:
            time.sleep(0.1)
        if found != told:
            faults.append(f"{account}: the clients make posted and held {told}, and the ledger {found}.")
    for account in map(cast.account, range(min(cast.accounts, STATEMENTS_READ))):
        lines = _rows(client, f"/v1/accounts/{account}/entries")
        if (lowest := min(line["available"] for line in lines)) < 0:
            faults.append(f"{account} was overdrawn, to {lowest}.")
    faults += _merchant_faults(client, scenario, cast, books)
    return faults


def _balance(client: httpx.Client, account: str) -> tuple[int, int]:
    balance = expect(client.get(f"/v1/accounts/{account}/balance"))
    return balance["posted"], balance["held"]


def _merchant_faults(client: httpx.Client, scenario: Scenario, cast: Cast, books: Books) -> Iterator[str]:
    if scenario.settles:  # Once more, so that every capture has been charged its fee.
        expect(client.post("/v1/settlements", json={}, headers={"Idempotency-Key": cast.prefix}))
    paid_in_all = 0
    for merchant in map(cast.merchant, range(cast.merchants)):
        balance = expect(client.get(f"/v1/merchants/{merchant}/balance"))
        paid = sum(payout["amount"] for payout in _rows(client, "/v1/payouts", merchant=merchant))
        paid_in_all += paid
        told = books.owed.get(merchant, 0) - FEE * scenario.settles * books.captures.get(merchant, 0)
        if told != (found := balance["payable"] + balance["reserve"] + paid):
            yield f"{merchant}: the clients make it {told}, and the ledger has paid or owes {found}."
    if scenario.settles and not paid_in_all:
        yield "Settlement paid nobody."


def _rows(client: httpx.Client, path: str, **query: str) -> Iterator[Any]:
    while True:
        page = expect(client.get(path, params=query | {"limit": "1000"}))
        yield from page["data"]
        if not page["next"]:
            return
        query["after"] = page["next"]
