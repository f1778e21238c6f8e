"""Holds, and the facts behind them."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Raw, Struct

from holds.cards.facts import Fact
from holds.cards.rule import evaluate
from holds.cards.views import hold_view
from holds.commands import Acceptor
from holds.db.connections import Connection
from holds.outcomes import HoldView, raw
from holds.queries.paging import Page, Window, fetch_page

_HOLDS = """
SELECT ARRAY(SELECT r FROM reservation r WHERE r.hold_id = wanted ORDER BY r.sequence),
       a.name, a.currency, clock_timestamp()
FROM unnest($1::text[]) wanted, LATERAL (
    SELECT name, currency FROM ledger_account
    WHERE id = (SELECT account_id FROM reservation WHERE hold_id = wanted LIMIT 1) OFFSET 0
) a
"""

# One row per hold, from whichever index is the narrowest.
_ALL = "SELECT id, hold_id, account_id FROM reservation WHERE sequence = 1"
_OPEN = "SELECT o.id, r.hold_id, o.account_id FROM open_hold o JOIN reservation r ON r.id = o.id"
_OF_MERCHANT = """
SELECT id, hold_id, account_id FROM reservation r WHERE merchant_id = $3 AND NOT EXISTS (
    SELECT FROM reservation e WHERE e.hold_id = r.hold_id AND e.sequence < r.sequence AND e.merchant_id = $3
)
"""
_ENDED = """
SELECT id, hold_id, account_id FROM reservation r
WHERE status = $2 AND status NOT IN ('open', 'captured') AND NOT EXISTS (
    SELECT FROM reservation WHERE hold_id = r.hold_id AND sequence < r.sequence AND status = $2 OFFSET 0
)
"""
_LIST = """
SELECT id, hold_id FROM ({holds}) h
WHERE ($1::text IS NULL OR account_id = (SELECT id FROM ledger_account WHERE name = $1))
  AND ($2::text IS NULL
       OR $2 = (SELECT status FROM reservation WHERE hold_id = h.hold_id ORDER BY sequence DESC LIMIT 1))
"""


class StoredHold(Struct):
    facts: list[Fact]
    account: str
    currency: str
    read_at: datetime

    def view(self) -> HoldView:
        posted = next((fact for fact in reversed(self.facts) if fact.posted), None)
        return hold_view(self.facts, evaluate(self.facts, self.read_at), self.account, self.currency, posted)


class HoldEvent(Struct):
    id: str
    type: str
    amount: int
    requested: int | None
    decline_reason: str | None
    final: bool
    forced: bool
    held: int
    status: str
    merchant: Acceptor | None
    ref: str | None
    external_ref: str | None
    metadata: Raw | None
    actor: str
    occurred_at: datetime
    recorded_at: datetime
    transaction: str | None


async def read_holds(connection: Connection, ids: Iterable[str]) -> dict[str, StoredHold]:
    rows = await connection.fetch(_HOLDS, list(ids))
    holds = (StoredHold([Fact(*fact) for fact in facts], *rest) for facts, *rest in rows)
    return {hold.facts[0].hold_id: hold for hold in holds}


async def list_holds(
    connection: Connection, window: Window, account: str | None, status: str | None, merchant: str | None
) -> Page[HoldView]:
    query, arguments = _ALL, [account, status]
    if merchant is not None:
        query, arguments = _OF_MERCHANT, [account, status, merchant]
    elif status == "open":
        query = _OPEN
    elif account is None and status not in (None, "captured"):
        query = _ENDED
    rows, cursor = await fetch_page(connection, window, _LIST.format(holds=query), *arguments)
    holds = await read_holds(connection, (row["hold_id"] for row in rows))
    views = (holds[row["hold_id"]].view() for row in rows)
    # A hold can have changed since it was picked, or have expired and not yet been released.
    return Page([view for view in views if status in (None, view.status)], cursor)


def hold_events(hold: StoredHold, window: Window) -> Page[HoldEvent]:
    facts = [fact for fact in hold.facts if fact.id > window.after]
    events = [hold_event(fact) for fact in facts[: window.limit]]
    return Page(events, events[-1].id if len(facts) > window.limit else None)


def hold_event(fact: Fact) -> HoldEvent:
    return HoldEvent(
        str(fact.id),
        fact.kind,
        fact.amount,
        fact.requested,
        fact.declined,
        fact.final,
        fact.forced,
        fact.held,
        fact.status,
        fact.merchant,
        fact.ref,
        fact.external_ref,
        raw(fact.metadata),
        fact.actor,
        fact.occurred_at,
        fact.recorded_at,
        str(fact.id) if fact.posted else None,
    )
