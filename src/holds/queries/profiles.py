"""Accounts, cards and merchants, and the history of their changes."""

from datetime import datetime

import msgspec
from asyncpg import Record
from msgspec import Raw, Struct

from holds.db.connections import Connection
from holds.profiles import AccountProfile, CardProfile, Controls, Profile
from holds.queries.paging import Page, Window, fetch_page

_CARDS = """
SELECT c.id, c.token, a.name, c.status, c.controls, c.replaces
FROM card c JOIN ledger_account a ON a.id = c.account_id
"""


class ProfileChange(Struct):
    recorded_at: datetime
    actor: str
    profile: Raw


def card_profile(
    token: str, account: str, status: str, controls: str | None, replaces: str | None
) -> CardProfile:
    limits = msgspec.json.decode(controls, type=Controls) if controls else None
    return CardProfile(token, account, "blocked" if status == "blocked" else "active", limits, replaces)


def _card(row: Record) -> CardProfile:
    return card_profile(*tuple(row)[1:])


async def read_profile(connection: Connection, type: type[Profile], id: str) -> Profile | None:
    if not issubclass(type, AccountProfile):
        row = await connection.fetchrow(_CARDS + "WHERE c.token = $1", id)
        return _card(row) if row else None
    stored = await connection.fetchval(
        "SELECT profile FROM ledger_account WHERE name = $1 AND customer = $2",
        type.prefix + id,
        not type.prefix,
    )
    return msgspec.json.decode(stored, type=type) if stored else None


async def list_cards(connection: Connection, window: Window, account: str | None) -> Page[CardProfile]:
    rows, cursor = await fetch_page(
        connection, window, _CARDS + "WHERE $1::text IS NULL OR a.name = $1", account
    )
    return Page([_card(row) for row in rows], cursor)


async def list_accounts(
    connection: Connection, window: Window, type: type[AccountProfile]
) -> Page[AccountProfile]:
    rows, cursor = await fetch_page(
        connection,
        window,
        "SELECT id, profile FROM ledger_account WHERE customer = ($1 = '') AND starts_with(name, $1)",
        type.prefix,
    )
    return Page([msgspec.json.decode(row["profile"], type=type) for row in rows], cursor)


async def history(
    connection: Connection, window: Window, type: type[Profile], id: str
) -> Page[ProfileChange]:
    rows, cursor = await fetch_page(
        connection, window, "SELECT * FROM profile_change WHERE kind = $1 AND subject = $2", type.kind, id
    )
    return Page(
        [ProfileChange(row["recorded_at"], row["actor"], Raw(row["profile"])) for row in rows], cursor
    )
