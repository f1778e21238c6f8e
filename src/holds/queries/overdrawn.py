"""Accounts that are past their credit limit. Only a forced command or a lower limit can take one there."""

from msgspec import Struct

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page


def overdrawn_among(accounts: str) -> str:
    """The query for those of `accounts`, a query for ids, that are overdrawn."""
    return f"""
        SELECT candidate.id, a.name, a.currency, a.status, a.credit_limit, last.available_after
        FROM ({accounts}) candidate (id),
        LATERAL (SELECT * FROM ledger_account WHERE id = candidate.id OFFSET 0) a,
        LATERAL (
            SELECT available_after FROM ledger_entry
            WHERE account_id = a.id AND available_after IS NOT NULL ORDER BY sequence DESC LIMIT 1
        ) last
        WHERE last.available_after + a.credit_limit < 0
    """


OVERDRAWN = overdrawn_among("SELECT DISTINCT account_id FROM overdraft")


class Overdrawn(Struct):
    account: str
    currency: str
    status: str
    credit_limit: int
    available: int


async def list_overdrawn(connection: Connection, window: Window) -> Page[Overdrawn]:
    rows, cursor = await fetch_page(connection, window, OVERDRAWN)
    return Page([Overdrawn(*row[1:]) for row in rows], cursor)
