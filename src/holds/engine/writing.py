"""Writes a decided batch: its money in one statement, and anything rarer in a statement each."""

from typing import Any

from msgspec.structs import astuple

from holds.db.connections import Connection
from holds.engine.book import Book
from holds.ledger.accounts import is_customer

# A fact's transaction is made from the fact and its number of legs, which is cheaper than sending it.
# Keys go in sorted, so that two batches with the same ones queue instead of deadlocking.
_MONEY = """
WITH transactions AS (
         INSERT INTO ledger_transaction SELECT * FROM unnest($2::ledger_transaction[])
         UNION ALL
         SELECT id, occurred_at, recorded_at, NULL, NULL, unnest, kind, actor, NULL, external_ref, NULL, NULL,
                metadata
         FROM unnest($4::reservation[], $9::smallint[]) WHERE posted
     ),
     entries AS (INSERT INTO ledger_entry SELECT * FROM unnest($3::ledger_entry[])),
     facts AS (INSERT INTO reservation SELECT * FROM unnest($4::reservation[])),
     opened AS (INSERT INTO open_hold SELECT * FROM unnest($5::open_hold[])),
     closed AS (
         DELETE FROM open_hold WHERE ctid = ANY (ARRAY(
             SELECT (SELECT ctid FROM open_hold WHERE account_id = c.account_id AND id = c.id)
             FROM unnest($6::open_hold[]) c
         ))
     ),
     feed AS (INSERT INTO feed_queue SELECT $7, $8::integer WHERE $8 > 0)
INSERT INTO decision SELECT * FROM unnest($1::decision[])
"""
_NEW_ACCOUNTS = "INSERT INTO ledger_account SELECT * FROM unnest($1::ledger_account[]) ORDER BY name"
# Updates go row by row. A join that was planned on a small table would go on reading all of it.
_CHANGED_ACCOUNT = """
UPDATE ledger_account a
SET status = n.status, credit_limit = n.credit_limit, profile = n.profile, as_of = n.as_of
FROM (SELECT ($1::ledger_account).*) n WHERE a.id = n.id
"""
_NEW_MERCHANTS = "INSERT INTO new_merchant SELECT * FROM unnest($1::new_merchant[])"
_NEW_CARDS = "INSERT INTO card SELECT * FROM unnest($1::card[]) ORDER BY token"
_CHANGED_CARD = """
UPDATE card c SET account_id = n.account_id, status = n.status, controls = n.controls,
                  usage_zone = n.usage_zone, usage_currency = n.usage_currency
FROM (SELECT ($1::card).*) n WHERE c.token = n.token
"""
_PROFILE_CHANGES = "INSERT INTO profile_change SELECT * FROM unnest($1::profile_change[])"
_RESCHEDULED = """
INSERT INTO open_hold SELECT * FROM unnest($1::open_hold[])
ON CONFLICT (account_id, id) DO UPDATE SET due_at = excluded.due_at
"""
_ALIASES = "INSERT INTO hold_alias SELECT * FROM unnest($1::hold_alias[]) ORDER BY alias"
_USAGE = """
INSERT INTO card_usage SELECT family_id, sequence + 1, daily, monthly, day
FROM unnest($1::card_usage[]) ORDER BY 1
"""
_TOP_UPS = "INSERT INTO top_up SELECT * FROM unnest($1::top_up[]) ORDER BY payment, sequence"
_EXCEPTIONS = "INSERT INTO exception SELECT * FROM unnest($1::exception[])"
_MATCHED = """
DELETE FROM disputable WHERE id = ANY (ARRAY(
    SELECT id FROM exception WHERE hold_id = ANY ($1) AND reason = 'no_authorization'
))
"""


async def write(connection: Connection, book: Book) -> None:
    if book.profile_changes or book.new_accounts or book.changed_accounts:
        await _write_profiles(connection, book)
    opened, closed, rescheduled = list[Any](), list[Any](), list[Any]()
    for hold_id, due_at in book.due.items():
        hold = book.holds[hold_id]
        row = (hold.account.id, hold.facts[0].id, due_at)
        if due_at is None:
            closed.append(row)
        else:
            (rescheduled if hold.was_open else opened).append(row)
    if book.records or book.decisions or closed:
        await connection.execute(
            _MONEY,
            sorted(book.decisions),
            list(map(astuple, book.transactions)),
            list(map(astuple, book.entries)),
            list(map(astuple, book.facts)),
            opened,
            closed,
            book.first_id,
            book.records,
            book.legs,
        )
    aliases = [(alias, fact.hold_id) for fact in book.facts if fact.aliases for alias in fact.aliases]
    await _write_each(
        connection,
        {
            _RESCHEDULED: rescheduled,
            _ALIASES: aliases,
            _EXCEPTIONS: book.exceptions,
            _MATCHED: book.matched,
            _TOP_UPS: list(map(astuple, book.top_ups)),
            _USAGE: list(map(astuple, book.usage.values())),
            **book.rows,
        },
    )


async def _write_profiles(connection: Connection, book: Book) -> None:
    new, changed = (
        [
            (
                a.id,
                a.credit_limit,
                book.now,
                is_customer(name),
                name,
                a.currency,
                a.status,
                book.profiles.get(name),
                a.as_of,
            )
            for name, a in accounts.items()
        ]
        for accounts in (book.new_accounts, book.changed_accounts)
    )
    merchants = [name for name in book.new_accounts if name.startswith("merchant:")]
    await _write_each(
        connection,
        {
            _NEW_ACCOUNTS: new,
            _NEW_MERCHANTS: [(name.removeprefix("merchant:"), book.now) for name in merchants],
            _NEW_CARDS: list(map(astuple, book.new_cards.values())),
            _PROFILE_CHANGES: book.profile_changes,
        },
    )
    if changed:
        await connection.executemany(_CHANGED_ACCOUNT, [[row] for row in changed])
    if book.changed_cards:
        await connection.executemany(_CHANGED_CARD, [[astuple(card)] for card in book.changed_cards.values()])


async def _write_each(connection: Connection, statements: dict[str, list[Any]]) -> None:
    for statement, rows in statements.items():
        if rows:
            await connection.execute(statement, rows)
