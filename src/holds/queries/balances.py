"""Balances and the trial balance, from running totals and snapshots."""

from datetime import datetime

from msgspec import Struct

from holds.db.connections import Connection
from holds.ledger.accounts import Account, built_in_currency, internal_currency, is_customer
from holds.queries.snapshots import Sums, account_sums, line_sums

_CURRENT = """
SELECT available_after + held_after AS posted, held_after AS held FROM ledger_entry
WHERE account_id = $1 AND available_after IS NOT NULL ORDER BY sequence DESC LIMIT 1
"""

# An account's entries, with each one's place in its history and the balances after its transaction.
CUSTOMER_ENTRIES = """
SELECT e.transaction_id, e.leg, e.amount, e.held, last.sequence AS place,
       last.available_after, last.held_after
FROM ledger_entry last
JOIN ledger_entry e ON e.transaction_id = last.transaction_id AND e.account_id = last.account_id
WHERE last.account_id = $1 AND last.available_after IS NOT NULL
"""
PROGRAMME_ENTRIES = """
SELECT transaction_id, leg, amount, held, transaction_id AS place, available_after, held_after
FROM ledger_entry WHERE account_id = $1 AND sequence IS NULL
"""

_PAST = f"""
SELECT coalesce(sum(e.amount), 0) AS posted, coalesce(sum(e.amount) FILTER (WHERE e.held), 0) AS held
FROM ({CUSTOMER_ENTRIES}) e LEFT JOIN ledger_transaction t ON t.id = e.transaction_id
WHERE ($2::timestamptz IS NULL OR t.occurred_at <= $2) AND ($3::timestamptz IS NULL OR t.recorded_at <= $3)
"""

_RESERVE = """
SELECT coalesce(-sum(CASE t.id WHEN p.held_id THEN p.reserve_held ELSE p.reserve_released END), 0)
FROM settlement_period p JOIN ledger_transaction t ON t.id IN (p.held_id, p.released_id)
WHERE p.account_id = $1
  AND ($2::timestamptz IS NULL OR t.occurred_at <= $2) AND ($3::timestamptz IS NULL OR t.recorded_at <= $3)
"""


class Balance(Struct):
    account: str
    currency: str
    posted: int
    held: int
    available: int

    @classmethod
    def of(cls, account: str, sums: Sums) -> "Balance":
        return cls(account, sums.currency, sums.posted, sums.held, sums.posted - sums.held)


class MerchantBalance(Struct):
    merchant: str
    currency: str
    payable: int
    reserve: int


class TrialBalance(Struct):
    accounts: list[Balance]
    totals: dict[str, int]  # By currency. Each is zero.
    balanced: bool


async def find_account(connection: Connection, name: str) -> Account | None:
    row = await connection.fetchrow(
        "SELECT id, name, currency, status, credit_limit FROM ledger_account WHERE name = $1", name
    )
    if not row and (currency := built_in_currency(name) or internal_currency(name)):
        return Account(0, name, currency)  # It has had no entry yet.
    return Account(*row) if row else None


async def balance(
    connection: Connection, account: Account, at: datetime | None = None, known_at: datetime | None = None
) -> Balance:
    """Counts what had occurred by `at` and been recorded by `known_at`."""
    if not is_customer(account.name):
        return Balance.of(account.name, await account_sums(connection, account, at, known_at))
    if at is None and known_at is None:
        row = await connection.fetchrow(_CURRENT, account.id)
    else:
        row = await connection.fetchrow(_PAST, account.id, at, known_at)
    posted, held = map(int, row) if row else (0, 0)
    return Balance(account.name, account.currency, posted, held, posted - held)


async def merchant_balance(
    connection: Connection, id: str, at: datetime | None, known_at: datetime | None
) -> MerchantBalance | None:
    if not (account := await find_account(connection, f"merchant:{id}")):
        return None
    owed = await balance(connection, account, at, known_at)
    return MerchantBalance(id, owed.currency, owed.posted, await reserve(connection, account, at, known_at))


async def reserve(
    connection: Connection, merchant: Account, at: datetime | None = None, known_at: datetime | None = None
) -> int:
    return int(await connection.fetchval(_RESERVE, merchant.id, at, known_at))


async def trial_balance(
    connection: Connection, at: datetime | None, known_at: datetime | None
) -> TrialBalance:
    """Customers are added up by currency, and so are merchants: there may be millions."""
    accounts, totals = [], dict[str, int]()
    for subject, sums in (await line_sums(connection, at, known_at)).items():
        accounts.append(Balance.of(subject.partition(":")[0] if is_customer(subject) else subject, sums))
    accounts.sort(key=lambda line: (line.currency, line.account))
    for line in accounts:
        totals[line.currency] = totals.get(line.currency, 0) + line.posted
    return TrialBalance(accounts, totals, not any(totals.values()))
