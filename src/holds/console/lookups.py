"""The reads that only the console needs. Each follows an index, however large the ledger."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec
from asyncpg import Record
from msgspec import Struct

from holds.cards.facts import Fact
from holds.db.connections import Connection
from holds.ledger.accounts import Account, is_customer
from holds.outcomes import HoldView
from holds.queries.holds import list_holds, read_holds
from holds.queries.paging import Page, Window, fetch_page
from holds.queries.profiles import ProfileChange

# An account's transactions, each with its place in the account's history as `id`.
_CUSTOMER_STEPS = """
SELECT sequence AS id, transaction_id, available_after, held_after FROM ledger_entry e
WHERE account_id = $1 AND available_after IS NOT NULL
  AND ($2::timestamptz IS NULL
       OR (SELECT occurred_at FROM ledger_transaction WHERE id = e.transaction_id) <= $2)
  AND ($3::timestamptz IS NULL
       OR (SELECT recorded_at FROM ledger_transaction WHERE id = e.transaction_id) <= $3)
"""
# Not GROUP BY, under which PostgreSQL reads all of the account's entries to give the newest.
_PROGRAMME_STEPS = """
SELECT transaction_id AS id, transaction_id, NULL AS available_after, NULL AS held_after
FROM ledger_entry e WHERE account_id = $1 AND sequence IS NULL AND (
    SELECT true FROM ledger_entry WHERE transaction_id = e.transaction_id AND leg < e.leg AND account_id = $1
    LIMIT 1
) IS NULL
"""
_MOVEMENTS = """
SELECT t.id, t.type, t.occurred_at, t.recorded_at, t.external_ref, r.hold_id,
       (SELECT coalesce(max(merchant_name), max(merchant_id)) FROM reservation WHERE hold_id = r.hold_id),
       ARRAY(
           SELECT (SELECT name FROM ledger_account WHERE id = account_id) FROM ledger_entry
           WHERE transaction_id = wanted.id AND account_id <> $1 GROUP BY account_id ORDER BY min(leg) LIMIT 3
       ), e.*
FROM unnest($2::bigint[]) WITH ORDINALITY wanted (id, place),
     LATERAL (SELECT * FROM ledger_transaction WHERE id = wanted.id OFFSET 0) t,
     LATERAL (SELECT (SELECT hold_id FROM reservation WHERE id = wanted.id) OFFSET 0) r,
     LATERAL (
         SELECT coalesce(sum(amount) FILTER (WHERE account_id = $1 AND NOT held), 0)::bigint AS available,
                coalesce(sum(amount) FILTER (WHERE account_id = $1 AND held), 0)::bigint AS held
         FROM ledger_entry WHERE transaction_id = wanted.id
     ) e
ORDER BY place
"""

# A processor's report of a decline that we made is not another one.
_DECLINES = """
SELECT id, hold_id FROM reservation r WHERE declined IS NOT NULL AND NOT (forced AND coalesce((
    SELECT true FROM reservation WHERE hold_id = r.hold_id AND sequence < r.sequence AND declined IS NOT NULL
    LIMIT 1
), false))
"""
_ASKED_FOR = """
SELECT hold_id, max(amount) FROM reservation WHERE hold_id = ANY ($1) AND declined IS NOT NULL GROUP BY 1
"""

# Ids rise along an account's history, so halving its sequence finds the last entry before a record.
_BALANCE_BEFORE = """
WITH RECURSIVE search (low, high) AS (
    SELECT 0::bigint, coalesce(max(sequence), 0) + 1 FROM ledger_entry
    WHERE account_id = $1 AND available_after IS NOT NULL
    UNION ALL
    SELECT CASE WHEN earlier THEN (low + high) / 2 ELSE low END,
           CASE WHEN earlier THEN high ELSE (low + high) / 2 END
    FROM search, LATERAL (
        SELECT transaction_id < $2 AS earlier FROM ledger_entry
        WHERE account_id = $1 AND sequence = (low + high) / 2 AND available_after IS NOT NULL OFFSET 0
    ) middle WHERE high - low > 1
)
SELECT available_after, held_after FROM ledger_entry
WHERE account_id = $1 AND sequence = (SELECT max(low) FROM search) AND available_after IS NOT NULL
"""
_PROFILE_THEN = """
SELECT profile FROM profile_change WHERE kind = $1 AND subject = $2 AND recorded_at <= $3
ORDER BY id DESC LIMIT 1
"""


class Movement(Struct):
    """What one transaction did to one account."""

    transaction: int
    type: str
    occurred_at: datetime
    recorded_at: datetime
    external_ref: str | None
    hold: str | None
    merchant: str | None
    others: list[str]  # The first few of the other accounts that it touched.
    available: int
    held: int
    available_after: int | None
    held_after: int | None


class Payment(Struct):
    hold: HoldView
    amount: int  # What it costs the account; failing that, what was authorised, refunded or asked for.


class Circumstances(Struct):
    """How things stood when a decision was made."""

    available: int
    held: int
    credit_limit: int
    controls: dict[str, Any]


async def movements(
    connection: Connection, account: Account, window: Window, at: datetime | None, known_at: datetime | None
) -> Page[Movement]:
    """The two clocks narrow a customer's statement only."""
    if is_customer(account.name):
        steps, cursor = await fetch_page(connection, window, _CUSTOMER_STEPS, account.id, at, known_at)
    else:
        steps, cursor = await fetch_page(connection, window, _PROGRAMME_STEPS, account.id)
    rows = await connection.fetch(_MOVEMENTS, account.id, [step["transaction_id"] for step in steps])
    return Page([Movement(*row, *step[2:]) for row, step in zip(rows, steps, strict=True)], cursor)


async def payments(
    connection: Connection, window: Window, account: str | None, status: str | None, merchant: str | None
) -> Page[Payment]:
    page = await list_holds(connection, window, account, status, merchant)
    declined = [hold.id for hold in page.data if hold.status == "declined"]
    asked_for: dict[str, int] = dict(map(tuple, await connection.fetch(_ASKED_FOR, declined)))

    def amount(hold: HoldView) -> int:
        return hold.captured + hold.held or hold.authorized or -hold.refunded or asked_for.get(hold.id, 0)

    return Page([Payment(hold, amount(hold)) for hold in page.data], page.next)


async def declined_holds(connection: Connection, window: Window) -> Page[tuple[Fact, HoldView]]:
    """Each refusal, of an authorisation or of an addition to one, with its hold."""
    rows, cursor = await fetch_page(connection, window, _DECLINES)
    holds = await read_holds(connection, {row["hold_id"] for row in rows})
    return Page(
        [(fact, holds[hold].view()) for id, hold in rows for fact in holds[hold].facts if fact.id == id],
        cursor,
    )


async def circumstances(connection: Connection, fact: Fact, account: str, card: str | None) -> Circumstances:
    async def profile(kind: str, id: str | None) -> Any:
        return msgspec.json.decode(
            await connection.fetchval(_PROFILE_THEN, kind, id, fact.recorded_at) or "{}"
        )

    available, held = await connection.fetchrow(_BALANCE_BEFORE, fact.account_id, fact.id) or (0, 0)
    credit_limit = (await profile("account", account)).get("credit_limit", 0)
    return Circumstances(available, held, credit_limit, (await profile("card", card)).get("controls") or {})


async def accounts_by_name(connection: Connection, prefix: str, after: str, limit: int) -> Sequence[Record]:
    """Customers, or the programme's accounts with this prefix, in the order of their names."""
    query = """
    SELECT id, name, currency, status, credit_limit, profile ->> 'name' AS title FROM ledger_account
    WHERE name > $1 AND name < $2 AND customer = $3 ORDER BY name LIMIT $4
    """
    return await connection.fetch(query, max(after, prefix), prefix + "\x7f", not prefix, limit)


def account_of(row: Record) -> Account:
    return Account(*row[:5])


def changes(history: Page[ProfileChange]) -> list[tuple[ProfileChange, dict[str, Any] | None]]:
    """Newest first, each change with the fields that it set, or None if it made the profile."""
    profiles = [msgspec.json.decode(change.profile) for change in history.data]
    differences: list[dict[str, Any] | None] = [
        {name: new.get(name) for name in old | new if new.get(name) != old.get(name)}
        for new, old in pairwise(profiles)
    ]
    return list(zip(history.data, differences if history.next else [*differences, None], strict=False))
