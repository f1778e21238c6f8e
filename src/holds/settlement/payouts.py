"""Payouts, and what happens to one after it is made."""

from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Raw, Struct

from holds.commands import Bookkeeping, Posting
from holds.db.connections import Connection
from holds.outcomes import Code, Refusal
from holds.queries.paging import Page, Window, fetch_page
from holds.settlement.desk import Desk
from holds.settlement.pain001 import end_to_end_id

Status = Literal["created", "exported", "paid", "rejected", "returned"]

_PAYOUTS = """
SELECT p.id, substr(a.name, 10) AS merchant, substr(b.name, 6) AS bank_account, p.settlement_id, p.amount,
       a.currency, p.uetr, p.creditor, t.recorded_at, p.status, f.message_id,
       p.events, p.file_id, p.paid_by, p.returned_by, p.rejected, p.resumed
FROM payout p
JOIN ledger_account a ON a.id = p.account_id
JOIN ledger_account b ON b.id = p.bank_account_id
JOIN ledger_transaction t ON t.id = p.id
LEFT JOIN payout_file f ON f.id = p.file_id
WHERE
"""
_FILTER = """
    ($1::text IS NULL OR a.name = 'merchant:' || $1) AND ($2::bigint IS NULL OR p.settlement_id = $2)
AND ($3::text IS NULL OR p.status = $3)
"""
SAVE_EVENTS = """
WITH logged AS (INSERT INTO payout_event SELECT * FROM unnest($1::payout_event[]) RETURNING *)
UPDATE payout p
SET (events, file_id, paid_by, returned_by, rejected, resumed)
  = (e.sequence, e.file_id, e.paid_by, e.returned_by, e.rejected, e.resumed)
FROM (SELECT DISTINCT ON (payout_id) * FROM logged ORDER BY payout_id DESC, sequence DESC) e
WHERE p.id = e.payout_id
"""
_UNCOLLECTED = "SELECT collected_at IS NULL FROM payout_file WHERE id = $1"
_HISTORY = (
    "SELECT action, recorded_at, actor, reason FROM payout_event WHERE payout_id = $1 ORDER BY sequence"
)


class PayoutView(Struct, gc=False):
    id: str
    merchant: str
    amount: int
    currency: str
    status: Status
    end_to_end_id: str
    uetr: UUID
    creditor: Raw
    bank_account: str
    settlement: str
    file: str | None
    created_at: datetime


class PayoutEvent(Struct):
    action: str
    recorded_at: datetime
    actor: str
    reason: str | None


class Payout(Struct, gc=False):
    id: int
    merchant: str
    bank_account: str
    settlement_id: int
    amount: int
    currency: str
    uetr: UUID
    creditor: str
    created_at: datetime
    status: Status  # As it was read.
    message_id: str | None
    events: int
    file_id: int | None
    paid_by: int | None
    returned_by: int | None
    rejected: bool
    resumed: bool

    def event(self, action: str, actor: str, reason: str | None = None) -> tuple[Any, ...]:
        """A row for SAVE_EVENTS, with the state that the payout has just been given."""
        self.events += 1
        links = self.file_id, self.paid_by, self.returned_by
        return (
            self.id,
            *links,
            datetime.now(UTC),
            self.events,
            self.rejected,
            self.resumed,
            action,
            actor,
            reason,
        )

    def stamp(self, posting: Posting | None) -> None:
        if posting:
            posting.uetr, posting.end_to_end_id = str(self.uetr), end_to_end_id(self.uetr)

    def view(self) -> PayoutView:
        return PayoutView(
            str(self.id),
            self.merchant,
            self.amount,
            self.currency,
            self.status,
            end_to_end_id(self.uetr),
            UUID(bytes=self.uetr.bytes),
            Raw(self.creditor),
            self.bank_account,
            str(self.settlement_id),
            self.message_id and f"{self.message_id}.xml",
            self.created_at,
        )


async def find_payouts(connection: Connection, condition: str, *arguments: Any) -> list[Payout]:
    """`condition` is SQL on the payout `p`."""
    return [Payout(*row) for row in await connection.fetch(_PAYOUTS + condition, *arguments)]


async def get_payout(connection: Connection, id: int | None) -> Payout:
    if not (found := await find_payouts(connection, "p.id = $1", id)):
        raise Refusal(Code.NOT_FOUND, "There is no such payout.")
    return found[0]


async def list_payouts(
    connection: Connection, window: Window, merchant: str | None, settlement: int | None, status: str | None
) -> Page[PayoutView]:
    rows, cursor = await fetch_page(connection, window, _PAYOUTS + _FILTER, merchant, settlement, status)
    return Page([Payout(*row).view() for row in rows], cursor)


async def payout_history(connection: Connection, id: int | None) -> list[PayoutEvent]:
    payout = await get_payout(connection, id)
    return [PayoutEvent(*row) for row in await connection.fetch(_HISTORY, payout.id)]


async def reject(desk: Desk, id: int | None, reason: str | None) -> PayoutView:
    """The bank refused the payout, and debited nothing. The next run pays the merchant again."""
    payout = await get_payout(desk.connection, id)
    if payout.status not in ("created", "exported"):
        raise Refusal(Code.WRONG_STATUS, f"This payout is {payout.status}, so it cannot be rejected.")
    if await desk.connection.fetchval(_UNCOLLECTED, payout.file_id):
        raise Refusal(Code.WRONG_STATUS, "This payout is in a file that has yet to be collected and sent.")
    payout.rejected, payout.status = True, "rejected"
    work = Bookkeeping()
    legs = [
        (f"system:payouts:{payout.currency}", -payout.amount),
        (f"merchant:{payout.merchant}", payout.amount),
    ]
    payout.stamp(work.post("payout_rejected", payout.currency, legs))
    work.add(SAVE_EVENTS, payout.event("rejected", desk.actor, reason))
    await desk.book(work, view := payout.view())
    return view


async def resume(desk: Desk, id: int | None, reason: str | None) -> PayoutView:
    """Lets the next run pay again into the account that returned this payout."""
    payout = await get_payout(desk.connection, id)
    if payout.status != "returned" or payout.resumed:
        raise Refusal(Code.WRONG_STATUS, "This payout is not holding up its merchant's payouts.")
    payout.resumed = True
    work = Bookkeeping()
    work.add(SAVE_EVENTS, payout.event("resumed", desk.actor, reason))
    await desk.book(work, view := payout.view())
    return view
