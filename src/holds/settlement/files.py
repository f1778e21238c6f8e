"""Payment files. One is made when it is first asked for, and from then on never changes."""

import asyncio
import os
import secrets
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from holds.db.connections import Connection
from holds.outcomes import Code, Refusal
from holds.profiles import BankAccount, PainVersion
from holds.settlement import pain001
from holds.settlement.calendar import roll
from holds.settlement.desk import Desk
from holds.settlement.payouts import SAVE_EVENTS, Payout, find_payouts
from holds.settlement.run import bank_accounts

FILE_PAYOUTS_MAX = 20_000

_EXISTS = "SELECT true FROM settlement WHERE id = $1"
_UNFILED = "p.paid_by IS NULL AND NOT p.rejected AND p.file_id IS NULL AND p.returned_by IS NULL"
_WAITING = f"""
SELECT DISTINCT s.id, p.bank_account_id, s.pain_version
FROM payout p JOIN settlement s ON s.id = p.settlement_id
WHERE {_UNFILED} AND ($1::bigint IS NULL OR s.id = $1) ORDER BY 1, 2
"""
_ADD = """
INSERT INTO payout_file VALUES (nextval('id_block'), $1, $2, $3, $4, NULL, $5, $6, $7) RETURNING id
"""
_FILES = """
SELECT f.message_id || '.xml', f.settlement_id::text, substr(b.name, 6), b.currency, f.payouts, f.total,
       f.created_at, f.collected_at
FROM payout_file f JOIN ledger_account b ON b.id = f.bank_account_id
WHERE f.settlement_id = $1 OR $1 IS NULL AND f.collected_at IS NULL ORDER BY f.id
"""
_CONTENT = "SELECT content FROM payout_file WHERE message_id = $1"
_COLLECT = "UPDATE payout_file SET collected_at = now() WHERE message_id = $1 AND collected_at IS NULL"


class PaymentFile(Struct):
    name: str
    settlement: str
    bank_account: str
    currency: str
    payouts: int
    total: int
    created_at: datetime
    collected_at: datetime | None  # When it had first been handed out, if it had.
    content: str | msgspec.UnsetType = msgspec.UNSET


async def prepare_files(desk: Desk, settlement: int | None) -> list[PaymentFile]:
    """A settlement's files or, for None, every file that nobody has collected. They are durable."""
    connection = desk.connection
    if settlement is not None and not await connection.fetchval(_EXISTS, settlement):
        raise Refusal(Code.NOT_FOUND, "There is no such settlement.")
    banks = await bank_accounts(connection)
    for run, bank, version in await connection.fetch(_WAITING, settlement):
        condition = f"{_UNFILED} AND p.settlement_id = $1 AND p.bank_account_id = $2 ORDER BY p.id LIMIT $3"
        while payouts := await find_payouts(connection, condition, run, bank, FILE_PAYOUTS_MAX):
            await _make_file(desk, payouts, bank, banks[bank], version or banks[bank].pain_version)
    # Without this barrier, a failover could forget a file that the bank has, and pay its merchants again.
    async with desk.transaction():
        return await list_files(connection, settlement)


async def list_files(connection: Connection, settlement: int | None) -> list[PaymentFile]:
    """Those that have been made. To hand one out, take it from prepare_files."""
    return [PaymentFile(*row) for row in await connection.fetch(_FILES, settlement)]


async def _make_file(
    desk: Desk, payouts: list[Payout], bank_id: int, bank: BankAccount, version: PainVersion
) -> None:
    now = datetime.now(UTC)
    order = pain001.PaymentOrder(
        id=f"HOLDS-{now:%Y%m%d}-{secrets.token_hex(8).upper()}",
        created_at=now,
        execute_on=roll(now.date(), bank.currency),
        currency=bank.currency,
        debtor=pain001.party_of(bank),
        transfers=tuple(map(_transfer, payouts)),
    )
    content = await asyncio.to_thread(pain001.write, order, version)
    total = sum(payout.amount for payout in payouts)
    async with desk.transaction():
        file_id = await desk.connection.fetchval(
            _ADD, payouts[0].settlement_id, bank_id, total, now, len(payouts), order.id, content
        )
        for payout in payouts:
            payout.file_id = file_id
        await desk.connection.execute(SAVE_EVENTS, [each.event("exported", desk.actor) for each in payouts])


def _transfer(payout: Payout) -> pain001.Transfer:
    return pain001.Transfer(
        uetr=payout.uetr,
        amount=payout.amount,
        creditor=msgspec.json.decode(payout.creditor, type=pain001.Party),
        # A bank's CSV may keep nothing of a transfer but its text.
        text=f"Payout {pain001.end_to_end_id(payout.uetr)}",
    )


async def _content(connection: Connection, file: PaymentFile) -> bytes:
    content: bytes = await connection.fetchval(_CONTENT, file.name.removesuffix(".xml"))
    return content


async def _mark_collected(desk: Desk, file: PaymentFile) -> None:
    async with desk.transaction():
        await desk.connection.execute(_COLLECT, file.name.removesuffix(".xml"))


async def download(desk: Desk, file: PaymentFile) -> bytes:
    """Hands out one of the files that prepare_files gave."""
    await _mark_collected(desk, file)
    return await _content(desk.connection, file)


async def write_files(desk: Desk, folder: Path, settlement: int | None = None) -> list[PaymentFile]:
    """Writes what prepare_files gives. A file is whole on the disk before it has its name."""
    files = await prepare_files(desk, settlement)
    for file in files:
        partial = folder / f".{file.name}.part"
        with partial.open("wb") as stream:
            stream.write(await _content(desk.connection, file))
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(folder / file.name)
        await _mark_collected(desk, file)
    return files
