"""Reconciles files: reads each, stores it, books its lines, and says what came of it."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from holds.node import Node
from holds.profiles import BankAccount
from holds.reconciliation import continuity
from holds.reconciliation.formats import Contents, FileError, ReadOptions, read_file
from holds.reconciliation.importing import Importer, arithmetic_fault, our_account
from holds.reconciliation.report import move_start
from holds.reconciliation.run import Tally, match_lines
from holds.reconciliation.suspense import Suspense, suspense_summary
from holds.settlement.desk import Desk
from holds.settlement.run import bank_accounts


class File(NamedTuple):
    name: str | None
    load: Callable[[], bytes]  # So that only one file of many is in memory at a time.


class StatementSummary(Struct):
    id: str
    currency: str
    opening: int | None
    closing: int | None
    entries: int
    net: int


class ReportSummary(Struct):
    """Positive amounts are owed by the programme."""

    processor: str
    currency: str
    rows: int
    gross: int
    interchange: int
    fees: int
    net: int


class Reading(Struct):
    """What some files hold."""

    statements: list[StatementSummary] = []
    reports: list[ReportSummary] = []
    warnings: list[str] = []
    errors: list[str] = []  # One for each file that was refused. Nothing of such a file is kept.

    @property
    def is_refused(self) -> bool:
        """Whether every file was. Then nothing at all changes."""
        return bool(self.errors) and not (self.statements or self.reports)


class Reconciliation(Reading, kw_only=True):
    imported: int  # New lines.
    matched: int
    unmatched: int
    cleared: int
    suspense: Suspense


async def preview(
    node: Node | None, files: Iterable[File], options: ReadOptions, token_map: bytes | None
) -> Reading:
    """Reads files and writes nothing. Without a ledger, it cannot tell whose accounts they are of."""
    reading, banks = Reading(), {}
    if node:
        async with node.pool.acquire() as connection:
            banks = await bank_accounts(connection)
    for file in files:
        try:
            contents = await _read(file, options, token_map, banks)
        except FileError as error:
            reading.errors.append(_about(file, error))
            continue
        _summarise(reading, file, contents)
        for statement in contents.statements:
            if fault := arithmetic_fault(statement):
                reading.warnings.append(_about(file, fault))
            try:
                if node:
                    our_account(statement, banks, options)
            except FileError as error:
                reading.warnings.append(_about(file, error))
    return reading


async def reconcile(
    desk: Desk, files: Iterable[File], options: ReadOptions, token_map: bytes | None
) -> Reconciliation:
    """With no files, it only tries the open items again and finishes what an earlier run left."""
    banks = await bank_accounts(desk.connection)
    reading, lines, stored = Reading(), 0, list[tuple[int, int]]()
    for file in files:
        importer = Importer(desk, banks, file.name, options)
        try:
            desk.progress("Reading", 0, 1)
            contents = await _read(file, options, token_map, banks)
            desk.progress("Reading", 1, 1)
            async with desk.transaction():
                await importer.store(contents)
        except FileError as error:
            reading.errors.append(_about(file, error))
            continue
        _summarise(reading, file, contents)
        del contents
        reading.warnings += [_about(file, warning) for warning in importer.warnings]
        lines, stored = lines + importer.lines, stored + importer.statements

    tally = Tally() if reading.is_refused else await match_lines(desk)
    new_ids = {str(id) for _, id in stored}
    await move_start(desk, account_ids := sorted({account_id for account_id, _ in stored}))
    for account_id in account_ids:
        gaps = (await continuity.follow(desk.connection, account_id, banks[account_id])).gaps
        reading.warnings += [gap.detail for gap in gaps if new_ids.intersection(gap.statements)]
    return Reconciliation(
        **asdict(reading), imported=lines, **asdict(tally), suspense=await suspense_summary(desk.connection)
    )


async def _read(
    file: File, options: ReadOptions, token_map: bytes | None, banks: dict[int, BankAccount]
) -> Contents:
    """A bank's CSV need not state its currency if the account that it is of settles that."""
    if not (options.currency or options.processor):
        named = [
            bank for bank in banks.values() if options.account in (None, bank.id, bank.iban, bank.number)
        ]
        if len(currencies := {bank.currency for bank in named}) == 1:
            options = replace(options, currency=currencies.pop())
    return await asyncio.to_thread(lambda: read_file(file.load(), options, token_map))


def _about(file: File, message: object) -> str:
    return f"{file.name}: {message}" if file.name else str(message)


def _summarise(reading: Reading, file: File, contents: Contents) -> None:
    reading.warnings += [_about(file, warning) for warning in contents.warnings]
    reading.statements += [
        StatementSummary(each.id, each.currency, each.opening, each.closing, len(each.entries), each.net)
        for each in contents.statements
    ]
    if report := contents.report:
        for currency in sorted({row.currency for row in report.rows + report.totals}):
            rows, totals = (
                [row for row in some if row.currency == currency] for some in (report.rows, report.totals)
            )
            totalled = {total.report_date for total in totals}
            counted = totals + [row for row in rows if row.report_date not in totalled]
            sums = (
                sum(getattr(row, field) for row in counted)
                for field in ("gross", "interchange", "fees", "net")
            )
            reading.reports.append(ReportSummary(report.processor, currency, len(rows), *sums))
