"""Stores a file's statements or report as lines, in one database transaction. It moves no money."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from itertools import batched
from typing import Any

import asyncpg
import msgspec
from msgspec.structs import replace

from holds.db.connections import Connection
from holds.ledger.money import BALANCE_MAX, to_major
from holds.profiles import BankAccount
from holds.reconciliation import processors, repeats
from holds.reconciliation.formats import Contents, FileError, ReadOptions, Report, ReportRow, Statement
from holds.reconciliation.formats.errors import quoted
from holds.reconciliation.formats.values import account_number
from holds.settlement.desk import Desk

_COPY_LINES = 5_000  # Within one block of ids.

_EARLIER = """
SELECT digest = $2 AS is_copy, file_name, imported_at FROM bank_statement
WHERE account_id = $1 AND (
    digest = $2
    OR reference = $3 AND page = $4 AND format = 'camt053' AND ends_on IS NOT DISTINCT FROM $5
) ORDER BY 1 DESC LIMIT 1
"""
_ADD_STATEMENT = """
INSERT INTO bank_statement
VALUES (nextval('id_block'), $1, $2, $3, $4, $5, $6, DEFAULT, $7, $8, $9, $10, $11, $12, $13, $14)
RETURNING id
"""
_KNOWN_ROWS = """
SELECT n.account, n.id, -l.amount, l.interchange, l.fees FROM unnest($1::text[], $2::text[]) n (account, id)
JOIN external_line l ON (l.account, l.row_id) = (n.account, n.id)
"""
_KNOWN_TOTALS = """
SELECT n.account, n.id, t.gross, t.interchange, t.fees FROM unnest($1::text[], $2::text[]) n (account, id)
JOIN report_total t ON (t.account, t.row_id) = (n.account, n.id)
"""
_ADD_TOTALS = "INSERT INTO report_total SELECT * FROM unnest($1::report_total[])"


class Importer:
    """Imports one file, or raises FileError. The caller's transaction makes that whole or not at all."""

    def __init__(
        self, desk: Desk, banks: dict[int, BankAccount], name: str | None, options: ReadOptions
    ) -> None:
        self.lines = 0
        self.statements: list[tuple[int, int]] = []  # The ids of each new one's account, and its own.
        self.warnings: list[str] = []
        self._desk, self._banks, self._name, self._options = desk, banks, name, options

    async def store(self, contents: Contents) -> None:
        _check_range(contents)
        try:
            for statement in contents.statements:
                await self._store_statement(statement, contents.format)
            if contents.report:
                await self._store_report(contents.report)
        except (asyncpg.DataError, asyncpg.ProgramLimitExceededError, UnicodeError):
            raise FileError("an id is far too long, or has characters that are not text") from None

    async def _store_statement(self, statement: Statement, format: str) -> None:
        connection, name = self._desk.connection, f"statement {quoted(statement.id)}"
        account_id = our_account(statement, self._banks, self._options)
        account, digest = f"bank:{self._banks[account_id].id}", repeats.digest(statement)
        earlier = await connection.fetchrow(
            _EARLIER, account_id, digest, statement.id, statement.page, statement.ends_on
        )
        if earlier:
            source = f"{earlier['file_name'] or 'an upload'} on {earlier['imported_at']:%Y-%m-%d}"
            if not earlier["is_copy"]:
                raise FileError(f"{name} was imported from {source} with other contents")
            self.warnings.append(f"{name} was already imported, from {source}")
            return
        if (fault := arithmetic_fault(statement)) and not self._options.accept_gap:
            raise FileError(f"{fault}; ask the bank for a correct one, or set the option accept_gap")
        statement = replace(
            statement, entries=tuple(e for e in statement.entries if e.currency == statement.currency)
        )
        if not self._options.keep_repeats:
            count = len(statement.entries)
            statement = await repeats.without_repeats(connection, account_id, account, statement, format)
            if left_out := count - len(statement.entries):
                self.warnings.append(
                    f"{name}: {left_out} of {count} entries were already imported from another file, and were"
                    " left out; if they are different payments, set the option keep_repeats"
                )
                if not statement.entries:
                    return
        if not statement.is_last_page:
            self.warnings.append(f"{name} goes on after this page")
        id = await connection.fetchval(
            _ADD_STATEMENT,
            *(account_id, statement.opening, statement.closing, statement.net, statement.sequence),
            *(statement.page, digest, statement.starts_on, statement.ends_on, len(statement.entries)),
            *(statement.id, format, self._name, self._desk.actor),
        )
        self.statements.append((account_id, id))
        await self._copy(_statement_lines(statement, id, account), len(statement.entries))

    async def _store_report(self, report: Report) -> None:
        if report.is_test and self._desk.node.live:
            raise FileError("this report is of test payments, and HOLDS_PROCESSOR_MODE is live")
        if not report.is_complete:
            self.warnings.append(
                "the report has more pages or its day is still open, so its totals were left out;"
                " import it again when it is complete"
            )
        connection = self._desk.connection
        rows = await _new_rows(connection, _KNOWN_ROWS, report, report.rows)
        totals = await _new_rows(
            connection, _KNOWN_TOTALS, report, report.totals if report.is_complete else ()
        )
        if known := len(report.rows) - len(rows):
            self.warnings.append(f"{known} of {len(report.rows)} rows were already imported")
        lines = (
            (None, -r.gross, None, r.interchange, r.fees, r.report_date, account, r.currency, r.id, _json(r))
            for account, r in rows
        )
        await self._copy(lines, len(rows))
        await connection.execute(
            _ADD_TOTALS,
            [(r.gross, r.interchange, r.fees, r.report_date, account, r.id) for account, r in totals],
        )
        if days := {(account, row.report_date) for account, row in rows + totals}:
            self.warnings += await processors.add_versions(connection, days)

    async def _copy(self, lines: Iterable[tuple[Any, ...]], count: int) -> None:
        connection, done = self._desk.connection, 0
        for some in batched(lines, _COPY_LINES):
            first_id = await connection.fetchval("SELECT nextval('id_block')")
            records = [(id, *line) for id, line in enumerate(some, first_id)]
            await connection.copy_records_to_table("external_line", records=records)
            done += len(some)
            self._desk.progress("Storing", min(done, count), count)
        self.lines += done


def _check_range(contents: Contents) -> None:
    """A line that could not be booked would hold up every line after it."""
    entries = [entry for statement in contents.statements for entry in statement.entries]
    rows = contents.report.rows + contents.report.totals if contents.report else ()
    amounts = [part.amount for entry in entries for part in entry.parts or (entry,)]
    amounts += [amount for row in rows for amount in (row.gross, row.interchange, row.fees)]
    if sum(map(abs, amounts)) > BALANCE_MAX:
        raise FileError(f"the amounts add up to more than {BALANCE_MAX:,} minor units")


def our_account(statement: Statement, banks: dict[int, BankAccount], options: ReadOptions) -> int:
    """The id of the ledger account that a statement is of."""
    named = statement.account
    fitting = [
        id
        for id, bank in banks.items()
        if bank.currency == statement.currency and (not named or named in _names(bank))
    ]
    fitting = [id for id in fitting if banks[id].id == options.account] or fitting
    if len(fitting) == 1:
        return fitting[0]
    name = f"statement {quoted(statement.id)}"
    if fitting:
        raise FileError(f"{name} could be of several of our bank accounts; name one with the option account")
    account = f"the account {quoted(named)}" if named else "an account"
    raise FileError(
        f"{name} is of {account} in {statement.currency}, which is not one of our bank accounts;"
        " if it is ours, register it with POST /v1/bank-accounts, or add it to one as its number"
    )


def _names(bank: BankAccount) -> tuple[str | None, ...]:
    """Some banks give only the domestic number, which is the IBAN without its first four characters."""
    iban = account_number(bank.iban)
    return iban, iban and iban[4:], account_number(bank.number), account_number(bank.id)


def arithmetic_fault(statement: Statement) -> str | None:
    name = f"statement {quoted(statement.id)}"
    if statement.gap:
        opening, net, closing, gap = (
            to_major(amount or 0, statement.currency)
            for amount in (statement.opening, statement.net, statement.closing, statement.gap)
        )
        return (
            f"{name} does not add up: it opens at {opening} and its entries come to {net},"
            f" but it closes at {closing}, a gap of {gap} {statement.currency}"
        )
    if any(entry.currency != statement.currency for entry in statement.entries):
        return f"{name} does not add up: it is in {statement.currency}, and has an entry in another currency"
    return None


def _statement_lines(statement: Statement, id: int, account: str) -> Iterator[tuple[Any, ...]]:
    last_day: date = statement.ends_on or datetime.now(UTC).date()
    for entry in statement.entries:
        day = entry.booked_on or entry.value_on or last_day
        for number, part in enumerate(entry.parts or (entry,)):
            whole = None if number else entry.amount
            yield id, part.amount, whole, None, None, day, account, part.currency, None, _json(part)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


async def _new_rows(
    connection: Connection, query: str, report: Report, rows: tuple[ReportRow, ...]
) -> list[tuple[str, ReportRow]]:
    """Those that are not here yet, each with its account."""
    new = {(processors.payable_account(report.processor, row.currency), row.id): row for row in rows}
    for account, id, *amounts in await connection.fetch(query, *zip(*new, strict=True)) if new else ():
        row = new.pop((account, id))
        if amounts != [row.gross, row.interchange, row.fees]:
            raise FileError(f"{quoted(id)} was imported before with other amounts")
    return [(account, row) for (account, _), row in new.items()]
