"""A settlement run. Each slice of merchants commits alone, so a run that is cut short is just run again."""

import asyncio
import time
from collections import Counter
from datetime import datetime
from uuid import uuid4

import msgspec
from asyncpg import Record
from msgspec import Struct
from msgspec.structs import astuple

from holds.commands import Bookkeeping, Posting
from holds.db.connections import Connection
from holds.outcomes import Code, Refusal
from holds.profiles import BankAccount, Merchant, PainVersion
from holds.queries.paging import Page, Window, fetch_page, horizon
from holds.settlement import pain001
from holds.settlement.calendar import due_before
from holds.settlement.desk import Desk
from holds.settlement.period import Figures, Obstacle, Period, Reserve, payable, paying_account

SLICE_MERCHANTS = 100
SHARED_SLICE_MERCHANTS = 20  # In a process that is also deciding authorisations.

_BANKS = "SELECT id, profile FROM ledger_account WHERE name > 'bank:' AND name < 'bank;'"
_COUNT = "SELECT count(*) FROM ledger_account WHERE name > 'merchant:' AND name < 'merchant;'"
_MERCHANTS = """
SELECT a.id, a.name, a.profile, coalesce(p.sequence, 0) AS sequence, coalesce(p.next_from_id, 0) AS from_id,
       coalesce(p.below_id, 0) AS below_id, coalesce(p.carried_forward, 0) AS carried_forward,
       ARRAY(SELECT creditor FROM payout WHERE account_id = a.id AND returned_by IS NOT NULL AND NOT resumed)
           AS returned_from,
       ARRAY(SELECT (amount, release_at, held_by) FROM reserve
             WHERE account_id = a.id AND released_by IS NULL AND release_at <= $2) AS released
FROM ledger_account a
LEFT JOIN LATERAL (SELECT * FROM settlement_period WHERE account_id = a.id ORDER BY sequence DESC LIMIT 1) p
    ON true
WHERE a.name > $1 AND a.name < 'merchant;' ORDER BY a.name LIMIT $3
"""
_SUMS = """
SELECT m.id, s.*
FROM unnest($1::bigint[], $2::integer[], $3::bigint[], $4::bigint[], $5::timestamptz[])
    m (id, sequence, from_id, below_id, cutoff),
LATERAL (
    SELECT due, category, min(transaction_id), sum(amount), sum(fee), sum(reserve), max(release_at)
    FROM merchant_lines(m.id, m.sequence, m.from_id, m.below_id, m.cutoff, $6)
    GROUP BY due, category, CASE WHEN reserve > 0 THEN release_at::date END
) s
"""
_START = "INSERT INTO settlement (until, actor, pain_version) VALUES ($1, $2, $3) RETURNING id"
_FINISH = "UPDATE settlement SET finished_at = clock_timestamp(), carried_forward = $2 WHERE id = $1"
_ADD_PERIODS = "INSERT INTO settlement_period SELECT * FROM unnest($1::settlement_period[])"
_ADD_PAYOUTS = """
INSERT INTO payout (id, account_id, settlement_id, bank_account_id, amount, uetr, creditor)
SELECT id, account_id, settlement_id, bank_account_id, amount, uetr, creditor FROM unnest($1::payout[])
"""
_SAVE_RESERVES = """
INSERT INTO reserve SELECT * FROM unnest($1::reserve[])
ON CONFLICT (account_id, held_by, release_at) DO UPDATE SET released_by = excluded.released_by
"""
_PAID = """
SELECT p.id::text, substr(a.name, 10), p.amount, a.currency, p.uetr
FROM payout p JOIN ledger_account a ON a.id = p.account_id WHERE p.settlement_id = $1 ORDER BY p.id
"""


class Payment(Struct, gc=False):
    id: str | None  # The payout's. A dry run makes none.
    merchant: str
    amount: int
    currency: str
    end_to_end_id: str | None


class Carried(Struct, gc=False):
    merchant: str
    amount: int
    currency: str
    reason: Obstacle


class Run(Struct):
    id: str | None
    until: datetime
    actor: str
    started_at: datetime
    finished_at: datetime | None  # None while it runs, and for good if it was cut short.


class Settlement(Run):
    dry_run: bool
    totals: dict[str, int]
    payouts: list[Payment]
    carried_forward: list[Carried]


async def bank_accounts(connection: Connection) -> dict[int, BankAccount]:
    """By the id of their ledger account."""
    return {id: msgspec.json.decode(text, type=BankAccount) for id, text in await connection.fetch(_BANKS)}


async def settle(
    desk: Desk, until: datetime | None = None, *, dry_run: bool = False, version: PainVersion | None = None
) -> Settlement:
    """Pays every merchant what is due at `until`, which is now unless it is given."""
    connection = desk.connection
    now: datetime = await connection.fetchval("SELECT clock_timestamp()")
    until = until or now
    below_id = await horizon(connection)
    banks, total = await bank_accounts(connection), await connection.fetchval(_COUNT)
    id = 0
    if not dry_run:
        async with desk.transaction():
            id = await connection.fetchval(_START, until, desk.actor, version)

    payments, carried, done, after = list[Payment](), list[Carried](), 0, "merchant:"
    while True:
        shared, began = desk.node.engine.is_serving, time.monotonic()
        size = SHARED_SLICE_MERCHANTS if shared else SLICE_MERCHANTS
        if not (rows := await connection.fetch(_MERCHANTS, after, until, size)):
            break
        work = Bookkeeping()
        for period in await _periods(connection, rows, until, below_id):
            merchant, bank = period.merchant, paying_account(period.merchant, banks)
            amount, obstacle = payable(period, bank)
            if amount:
                payments.append(Payment(None, merchant.id, amount, merchant.currency, None))
            if obstacle:
                carried.append(
                    Carried(merchant.id, period.figures.owed - amount, merchant.currency, obstacle)
                )
            if amount or period.has_entries or period.released:
                _close(work, period, id, until, amount, bank)
        if not dry_run:
            await desk.book(work)
        done, after = done + len(rows), rows[-1]["name"]
        desk.progress("Settling merchants", done, total)
        if shared:
            await asyncio.sleep(time.monotonic() - began)  # At least half of the time is theirs.

    if dry_run:
        return Settlement(None, until, desk.actor, now, None, True, _totals(payments), payments, carried)
    async with desk.transaction():
        await connection.execute(_FINISH, id, msgspec.json.encode(carried).decode())
    return await read_settlement(connection, id)


async def _periods(
    connection: Connection, rows: list[Record], until: datetime, below_id: int
) -> list[Period]:
    periods = {row["id"]: _period(row, until, max(below_id, row["below_id"])) for row in rows}
    bounds = [(p.account_id, p.sequence, p.from_id, p.below_id, p.cutoff) for p in periods.values()]
    sums = await connection.fetch(_SUMS, *zip(*bounds, strict=True), until)
    for account_id, due, category, first_id, amount, fees, reserve, release_at in sums:
        period = periods[account_id]
        if not due:
            period.next_from_id = min(period.next_from_id, first_id)
            continue
        period.has_entries, figures = True, period.figures
        setattr(figures, category, getattr(figures, category) + int(amount))
        figures.fees -= int(fees)
        if reserve:
            period.held.append(Reserve(int(reserve), release_at, period.sequence))
    for period in periods.values():
        period.released += [reserve for reserve in period.held if reserve.release_at <= until]
        period.figures.reserve_held = -sum(reserve.amount for reserve in period.held)
        period.figures.reserve_released = sum(reserve.amount for reserve in period.released)
    return list(periods.values())


def _period(row: Record, until: datetime, below_id: int) -> Period:
    merchant = msgspec.json.decode(row["profile"], type=Merchant)
    return Period(
        account_id=row["id"],
        merchant=merchant,
        sequence=row["sequence"] + 1,
        from_id=row["from_id"],
        below_id=below_id,
        next_from_id=below_id,
        cutoff=due_before(until, merchant.currency, merchant.delay_days, merchant.cutoff, merchant.time_zone),
        figures=Figures(brought_forward=row["carried_forward"]),
        returned_from=[msgspec.json.decode(text, type=pain001.Party) for text in row["returned_from"]],
        released=[Reserve(*reserve) for reserve in row["released"]],
    )


def _close(
    work: Bookkeeping, period: Period, run: int, until: datetime, amount: int, bank: int | None
) -> None:
    merchant, figures, account_id = period.merchant, period.figures, period.account_id

    def post(type: str, counter: str, change: int) -> Posting | None:
        legs = [(f"merchant:{merchant.id}", change), (f"system:{counter}:{merchant.currency}", -change)]
        return work.post(type, merchant.currency, legs)

    fees = post("merchant_fees", "fees", figures.fees)
    held = post("reserve_held", "reserve", figures.reserve_held)
    released = post("reserve_released", "reserve", figures.reserve_released)
    if payout := post("payout", "payouts", -amount):
        uetr = uuid4()
        payout.uetr, payout.end_to_end_id = str(uetr), pain001.end_to_end_id(uetr)
        creditor = msgspec.json.encode(pain001.party_of(merchant)).decode()
        work.add(_ADD_PAYOUTS, (payout, account_id, run, bank, amount, uetr, creditor, *[None] * 7))
    bounds = period.from_id, period.below_id, period.next_from_id, period.cutoff, until
    amounts = *astuple(figures), -amount, figures.owed - amount
    work.add(
        _ADD_PERIODS, (account_id, run, *bounds, *amounts, fees, held, released, payout, period.sequence)
    )
    for reserve in period.released:
        work.add(_SAVE_RESERVES, (account_id, *astuple(reserve), period.sequence))
    for reserve in period.held:
        if reserve.release_at > until:
            work.add(_SAVE_RESERVES, (account_id, *astuple(reserve), None))


def _totals(payments: list[Payment]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for payment in payments:
        totals[payment.currency] += payment.amount
    return dict(totals)


def _run(row: Record) -> Run:
    return Run(str(row["id"]), row["until"], row["actor"], row["started_at"], row["finished_at"])


async def read_settlement(connection: Connection, id: int | None) -> Settlement:
    if not (row := await connection.fetchrow("SELECT * FROM settlement WHERE id = $1", id)):
        raise Refusal(Code.NOT_FOUND, "There is no such settlement.")
    payments = [
        Payment(payout, merchant, amount, currency, pain001.end_to_end_id(uetr))
        for payout, merchant, amount, currency, uetr in await connection.fetch(_PAID, id)
    ]
    carried = msgspec.json.decode(row["carried_forward"] or "[]", type=list[Carried])
    return Settlement(
        **msgspec.structs.asdict(_run(row)),
        dry_run=False,
        totals=_totals(payments),
        payouts=payments,
        carried_forward=carried,
    )


async def list_settlements(connection: Connection, window: Window) -> Page[Run]:
    query = "SELECT id, until, actor, started_at, finished_at FROM settlement"
    rows, cursor = await fetch_page(connection, window, query)
    return Page([_run(row) for row in rows], cursor)
