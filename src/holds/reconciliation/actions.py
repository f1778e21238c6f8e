"""What an operator can do with an item. Each action records who did it, and why."""

from msgspec import Struct

from holds.commands import Bookkeeping
from holds.db.connections import Connection
from holds.fields import AccountName, Reference, record_id
from holds.ledger.accounts import internal_currency
from holds.ledger.money import to_major
from holds.outcomes import Code, Refusal
from holds.parsing import invalid
from holds.queries.transactions import read_transactions
from holds.reconciliation import candidates
from holds.reconciliation.candidates import EXPECTED, OWED, Expected, Owed
from holds.reconciliation.lines import Line, Match, clear, get_line, reopen
from holds.reconciliation.matching import payouts_in_files
from holds.reconciliation.suspense import Item, item_of
from holds.settlement.desk import Desk
from holds.settlement.payouts import SAVE_EVENTS, find_payouts, get_payout

_TRANSACTION = EXPECTED.format(key="''", source="ledger_transaction t") + "AND t.id = $1"
# What was claimed may lie before the report's start.
_DROP_CLAIMS = """
WITH dropped AS (DELETE FROM claim c USING unnest($1::claim[]) g WHERE c.line_id = g.line_id RETURNING 1)
DELETE FROM report_start WHERE EXISTS (SELECT FROM dropped)
"""


class Action(Struct, kw_only=True, forbid_unknown_fields=True):
    reason: Reference


class Assignment(Action, kw_only=True):
    account: AccountName
    force: bool = False  # Debit a customer who cannot afford it, or whose account is frozen or closed.


class Matching(Action, kw_only=True):
    payout: Reference | None = None
    file: Reference | None = None
    transaction: Reference | None = None
    processor_day: Reference | None = None
    write_off_difference: bool = False

    def __post_init__(self) -> None:
        if sum(map(bool, (self.payout, self.file, self.transaction, self.processor_day))) != 1:
            raise ValueError("Give one of `payout`, `file`, `transaction` and `processor_day`")


async def match(desk: Desk, id: int | None, request: Matching) -> Item:
    """Match an open item with a payout, a payment file, a transaction or a processor's day."""
    line = await _open_line(desk, id)
    found = await _target(desk.connection, line, request)
    if isinstance(found, str):
        raise Refusal(Code.WRONG_STATUS, found)
    if difference := line.amount - found.amount:
        if not request.write_off_difference or line.amount * found.amount < 0:
            amounts = (
                f"{to_major(amount, line.currency)} {line.currency}" for amount in (line.amount, found.amount)
            )
            raise Refusal(
                Code.AMOUNT_MISMATCH, "The item is for {}, and its match is for {}.".format(*amounts)
            )
        found.legs.append((f"system:losses:{line.currency}", difference))
    return await _clear(desk, line, found, request.reason)


async def assign(desk: Desk, id: int | None, request: Assignment) -> Item:
    """Give an open item's money to an account or, for a debit, take it from there."""
    if request.account.startswith("bank:") or internal_currency(request.account):
        raise invalid("`account` cannot be a bank account, suspense, the reserve or payouts in transit.")
    line = await _open_line(desk, id)
    found = Match("suspense_assigned", f"account {request.account}", [(request.account, line.amount)])
    found.status = "assigned"
    return await _clear(desk, line, found, request.reason, force=request.force)


async def write_off(desk: Desk, id: int | None, request: Action) -> Item:
    """Write an open item off to `system:losses`."""
    line = await _open_line(desk, id)
    losses = f"system:losses:{line.currency}"
    found = Match("suspense_written_off", f"account {losses}", [(losses, line.amount)], status="written_off")
    return await _clear(desk, line, found, request.reason)


async def unmatch(desk: Desk, id: int | None, request: Action) -> Item:
    """Reverse a match, an assignment or a write-off. The item is open again, and is left to operators."""
    line = await get_line(desk.connection, id)
    if line.status in (None, "open") or not line.amount:
        raise Refusal(Code.WRONG_STATUS, "Nothing has been done with this item that could be undone.")
    work = Bookkeeping()
    booked = await read_transactions(desk.connection, filter(None, [line.transaction_id]))
    legs = [(entry.account, entry.amount) for each in booked.values() for entry in each.entries]
    reopen(work, line, legs, desk.actor, request.reason)
    work.add(_DROP_CLAIMS, (line.id, None, None))
    for payout in await find_payouts(desk.connection, "p.paid_by = $1 OR p.returned_by = $1", line.id):
        if payout.paid_by == line.id:
            payout.paid_by = None
        else:
            payout.returned_by, payout.resumed = None, False
        work.add(SAVE_EVENTS, payout.event("unmatched", desk.actor, request.reason))
    await desk.book(work, item := item_of(line))
    return item


async def _open_line(desk: Desk, id: int | None) -> Line:
    line = await get_line(desk.connection, id)
    if line.status != "open":
        raise Refusal(Code.WRONG_STATUS, "This item is not open.")
    return line


async def _clear(desk: Desk, line: Line, found: Match, reason: str, *, force: bool = False) -> Item:
    work = Bookkeeping()
    if posting := clear(work, line, found, desk.actor, reason):
        posting.force = force
    await desk.book(work, item := item_of(line))
    return item


async def _target(connection: Connection, line: Line, request: Matching) -> Match | str:
    if request.payout:
        return candidates.of_payout(line, await get_payout(connection, record_id(request.payout)))
    if request.file:
        name = request.file.removesuffix(".xml")
        if not (files := await payouts_in_files(connection, [name])):
            raise Refusal(Code.NOT_FOUND, "There is no such file.")
        return candidates.of_batch(line, f"file {name}", files[name])
    if request.processor_day:
        if not (row := await connection.fetchrow(OWED + "AND reference = $1", request.processor_day)):
            raise Refusal(Code.NOT_FOUND, "There is no such processor day that has yet to be paid.")
        return candidates.of_processor_day(line, Owed(*row))
    id = record_id(request.transaction or "")
    if not (id and await read_transactions(connection, [id])):
        raise Refusal(Code.NOT_FOUND, "There is no such transaction.")
    legs = [Expected(*row) for row in await connection.fetch(_TRANSACTION, id)]
    if not (legs := [leg for leg in legs if leg.account in line.stand_ins]):
        return f"This transaction is matched or reversed, or has no leg on {' or '.join(line.stand_ins)}."
    return candidates.of_transactions(line, legs)
