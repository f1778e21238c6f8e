"""Transactions with their entries, and an account's statement."""

from collections.abc import Iterable
from datetime import datetime

from asyncpg import Record
from msgspec import Struct

from holds.db.connections import Connection
from holds.ledger.accounts import Account, is_customer
from holds.ledger.postings import Transaction
from holds.outcomes import EntryView, TransactionView, raw
from holds.queries.balances import CUSTOMER_ENTRIES, PROGRAMME_ENTRIES
from holds.queries.paging import Page, Window, fetch_page, horizons

_TRANSACTIONS = """
SELECT t, ARRAY(
    SELECT (a.name, e.held, e.amount, e.currency)
    FROM ledger_entry e JOIN ledger_account a ON a.id = e.account_id
    WHERE e.transaction_id = t.id ORDER BY e.leg
) FROM ledger_transaction t
WHERE t.id = ANY ($1::bigint[] || ARRAY(SELECT linked_id FROM ledger_transaction WHERE id = ANY ($1)))
"""

_STATEMENT = """
SELECT e.*, t.type, t.occurred_at, t.recorded_at, t.external_ref, r.hold_id
FROM ({entries}) e
JOIN ledger_transaction t ON t.id = e.transaction_id
LEFT JOIN reservation r ON r.id = e.transaction_id
WHERE e.place >= $2 AND (e.place, e.leg) > ($2, $3) AND e.transaction_id < $4
ORDER BY e.place, e.leg LIMIT $5
"""
_RECENT = """
SELECT e.*, t.type, t.occurred_at, t.recorded_at, t.external_ref, r.hold_id
FROM (SELECT * FROM ({entries}) e ORDER BY place DESC, leg DESC LIMIT $2) e
JOIN ledger_transaction t ON t.id = e.transaction_id
LEFT JOIN reservation r ON r.id = e.transaction_id
ORDER BY e.place DESC, e.leg DESC
"""


class StatementLine(Struct):
    transaction: str
    type: str
    hold: str | None
    external_ref: str | None
    occurred_at: datetime
    recorded_at: datetime
    balance: str
    amount: int
    currency: str
    # After the whole transaction. The programme's own accounts keep no running totals.
    posted: int | None
    available: int | None


def entry_view(account: str, held: bool, amount: int, currency: str) -> EntryView:
    return EntryView(account, "held" if held else "available", amount, currency)


def transaction_view(
    transaction: Transaction, entries: list[EntryView], linked: TransactionView | None = None
) -> TransactionView:
    return TransactionView(
        str(transaction.id),
        transaction.type,
        transaction.occurred_at,
        transaction.recorded_at,
        transaction.actor,
        str(transaction.reverses_id) if transaction.reverses_id else None,
        transaction.external_ref,
        transaction.end_to_end_id,
        transaction.uetr,
        raw(transaction.metadata),
        entries,
        transaction.rate,
        linked,
    )


async def read_transactions(connection: Connection, ids: Iterable[int]) -> dict[int, TransactionView]:
    found = {
        row["id"]: (Transaction(*row), [entry_view(*entry) for entry in entries])
        for row, entries in await connection.fetch(_TRANSACTIONS, list(ids))
    }
    return {
        id: transaction_view(row, entries, transaction_view(*found[row.linked_id]) if row.linked_id else None)
        for id, (row, entries) in found.items()
    }


async def list_transactions(
    connection: Connection,
    window: Window,
    external_ref: str | None,
    end_to_end_id: str | None,
    uetr: str | None,
) -> Page[TransactionView]:
    rows, cursor = await fetch_page(
        connection,
        window,
        "SELECT id FROM ledger_transaction WHERE ($1::text IS NULL OR external_ref = $1)"
        " AND ($2::text IS NULL OR end_to_end_id = $2) AND ($3::text IS NULL OR uetr = lower($3))",
        external_ref,
        end_to_end_id,
        uetr,
    )
    views = await read_transactions(connection, (row["id"] for row in rows))
    return Page([views[row["id"]] for row in rows], cursor)


async def statement(connection: Connection, account: Account, window: Window) -> Page[StatementLine]:
    customer = is_customer(account.name)
    # A customer's entries commit in order.
    settled, taken = (2**63 - 1, 2**63 - 1) if customer else await horizons(connection)
    rows = await connection.fetch(
        _STATEMENT.format(entries=CUSTOMER_ENTRIES if customer else PROGRAMME_ENTRIES),
        account.id,
        window.after,
        window.leg,
        taken,
        window.limit + 1,
    )
    page = [row for row in rows[: window.limit] if row["transaction_id"] < settled]
    lines = [_line(row, account) for row in page]
    place, leg = (page[-1]["place"], page[-1]["leg"]) if page else (window.after, window.leg)
    return Page(lines, f"{place}.{leg}" if len(rows) > len(page) else None)


async def recent_lines(connection: Connection, account: Account, count: int) -> list[StatementLine]:
    """The end of the statement, newest first."""
    entries = CUSTOMER_ENTRIES if is_customer(account.name) else PROGRAMME_ENTRIES
    rows = await connection.fetch(_RECENT.format(entries=entries), account.id, count)
    return [_line(row, account) for row in rows]


def _line(row: Record, account: Account) -> StatementLine:
    return StatementLine(
        str(row["transaction_id"]),
        row["type"],
        row["hold_id"],
        row["external_ref"],
        row["occurred_at"],
        row["recorded_at"],
        "held" if row["held"] else "available",
        row["amount"],
        account.currency,
        row["available_after"] + row["held_after"] if is_customer(account.name) else None,
        row["available_after"],
    )
