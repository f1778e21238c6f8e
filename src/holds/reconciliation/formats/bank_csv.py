"""Reads a bank's CSV export as one statement for each account and currency in it."""

import re
from collections import defaultdict
from datetime import date

from msgspec import Struct
from schwifty import IBAN

from . import bank_headings as words
from . import spelling, values
from .errors import FileError, quoted
from .options import ReadOptions
from .records import Contents, Entry, EntryKind, Statement
from .table import Row, Table, from_csv, simplify

_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3}|[A-Z0-9]{1,3})?\b")


class _Line(Struct, gc=False):
    entry: Entry
    balance: int | None  # After the entry.


class _Account(Struct):
    lines: list[_Line] = []
    openings: list[int] = []
    closings: list[int] = []


def read(text: str, options: ReadOptions) -> Contents:
    table = from_csv(text, words.LAYOUT, options)
    warnings: list[str] = []
    _find_status(table)
    table.rows = [row for row in table.rows if _is_booked(table, row, warnings)]
    labels = _take_balance_labels(table)
    _find_direction(table)
    own_account = _own_account(table, options)
    money = table.money("amount", "debit", "credit", "balance")
    amounts = _signed_amounts(table, [figures[:3] for _, figures in money])
    accounts: dict[tuple[str | None, str], _Account] = defaultdict(_Account)
    for row, (currency, figures), amount, (booked_on, value_on) in zip(
        table.rows, money, amounts, table.dates("date", "value_date"), strict=True
    ):
        account = accounts[values.account_number(table.text(row, "account")) or own_account, currency]
        balance = figures[3]
        if row.place in labels:
            stated = account.openings if labels[row.place] in words.OPENING else account.closings
            stated += [figure for figure in (balance, amount) if figure is not None][:1]
        elif amount is None:
            raise FileError(f"{row.place}: there is no amount")
        elif not (booked_on or value_on):
            raise FileError(f"{row.place}: there is no date; if the row is a total, remove it")
        else:
            entry = _entry(table, row, amount, currency, booked_on or value_on, value_on)
            account.lines.append(_Line(entry, balance))
    statements = [_statement(*key, account, options, warnings) for key, account in accounts.items()]
    if not statements:
        raise FileError("the file has a header but no booked entries")
    return Contents(format="bank-csv", statements=tuple(statements), warnings=tuple(warnings))


def _find_status(table: Table) -> None:
    """A column named Info is the status only if it holds one."""
    if table.rows and simplify(table.text(table.rows[0], "info")) in words.BOOKED | words.NOT_BOOKED:
        table.columns.setdefault("status", table.columns["info"])


def _is_booked(table: Table, row: Row, warnings: list[str]) -> bool:
    status = table.text(row, "status")
    if table.is_note(row):
        warnings.append(f"{row.place} is a note or a total and was left out")
    elif not status or simplify(status) in words.BOOKED:
        return True
    elif simplify(status) in words.NOT_BOOKED:
        warnings.append(f"{row.place} has status {quoted(status)} and was left out")
    else:
        raise FileError(
            f"{row.place}: it is not clear whether status {quoted(status)} means booked; "
            "to count every row, set the option columns=status="
        )
    return False


def _take_balance_labels(table: Table) -> dict[str, str]:
    """Finds the rows that state the opening or closing balance, and blanks their labels."""
    labels = {}
    wanted = words.OPENING | words.CLOSING
    columns = {0, *table.columns.get("date", ()), *table.columns.get("text", ())}
    for row in table.rows:
        for index in columns:
            if (label := simplify(row.cells[index])) in wanted:
                labels[row.place], row.cells[index] = label, ""
    return labels


def _own_account(table: Table, options: ReadOptions) -> str | None:
    """The account of rows that name none. A bare "IBAN" column is ours only if it never changes."""
    named, bare = ([table.text(row, field) for row in table.rows] for field in ("account", "iban"))
    in_title = [
        text
        for cell in table.title
        for text in _IBAN.findall(cell)
        if IBAN(text, allow_invalid=True).is_valid
    ]
    for texts in (named,) if options.account else (named, in_title, bare):
        if len(numbers := set(map(values.account_number, texts)) - {None}) == 1:
            return numbers.pop()
    return values.account_number(options.account)


def _find_direction(table: Table) -> None:
    """Amounts that are all unsigned may have their direction under a heading that does not say so."""
    if "direction" in table.columns or "amount" not in table.columns or table.options.debit_sign:
        return
    if any(spelling.is_negative(table.text(row, "amount")) for row in table.rows):
        return
    for index, heading in enumerate(table.header):
        debit = next((row for row in table.rows if simplify(row.cells[index]) in words.DEBIT), None)
        if debit and index in table.columns.get("type", ()):
            table.columns["direction"] = [index]
            return
        if debit and not any(index in found for found in table.columns.values()):
            raise FileError(
                f"{debit.place}: {quoted(debit.cells[index])} may mark a debit; set the option "
                f"columns=direction={heading}, or debit_sign=negative if the amounts have their own signs"
            )


def _signed_amounts(table: Table, figures: list[list[int | None]]) -> list[int | None]:
    """Each row's amount, with money in positive. `figures` holds the amount, debit and credit cells."""
    sign = table.options.debit_sign
    if "direction" not in table.columns and not {"debit", "credit"} <= table.columns.keys():
        return [amount and (-amount if sign == "positive" else amount) for amount, *_ in figures]
    sides = [_sides(table, row, *cells) for row, cells in zip(table.rows, figures, strict=True)]
    if not sign:
        # Banks write debits with a minus or without. One against the rest could be either way.
        first_debit = next((debit for debit, _ in sides if debit), 0)
        sign = "negative" if first_debit < 0 else "positive"
        for row, (debit, credit) in zip(table.rows, sides, strict=True):
            if (debit or 0) * first_debit < 0 or (credit or 0) < 0:
                raise FileError(
                    f"{row.place}: the sign does not fit the other debits and credits; if the row is a "
                    "reversal, set the option debit_sign to the sign of an ordinary debit"
                )
    factor = 1 if sign == "negative" else -1
    return [
        None if debit is credit is None else (credit or 0) + factor * (debit or 0) for debit, credit in sides
    ]


def _sides(
    table: Table, row: Row, amount: int | None, debit: int | None, credit: int | None
) -> tuple[int | None, int | None]:
    """A row's debit and credit, as written."""
    if debit and credit:
        raise FileError(f"{row.place}: there is both a debit and a credit; if the row is a total, remove it")
    if amount is None or "direction" not in table.columns:
        return debit, credit
    direction = row.cells[table.columns["direction"][0]]
    if direction == "-" or simplify(direction) in words.DEBIT:
        return amount, None
    if direction == "+" or simplify(direction) in words.CREDIT:
        return None, amount
    raise FileError(
        f"{row.place}: {quoted(direction)} is neither debit nor credit; if the amounts have their own signs, "
        "set the options columns=direction= and debit_sign=negative"
    )


def _entry(
    table: Table, row: Row, amount: int, currency: str, booked_on: date | None, value_on: date | None
) -> Entry:
    def reference(field: str) -> str | None:
        return values.reference(table.text(row, field))

    text = values.free_text(table.text(row, "text"))
    return Entry(
        amount=amount,
        currency=currency,
        booked_on=booked_on,
        value_on=value_on,
        kind="return" if reference("return_reason") else _kind(simplify(table.text(row, "type"))),
        code=reference("type"),
        return_reason=reference("return_reason"),
        uetr=values.uetr(reference("uetr")),
        end_to_end_id=reference("end_to_end_id") or values.packed_end_to_end_id(text),
        batch_id=reference("batch_id") or values.packed_batch_id(text),
        reference=reference("reference"),
        bank_reference=reference("bank_reference"),
        counterparty=reference("counterparty"),
        counterparty_account=values.account_number(reference("counterparty_account")),
        text=text,
    )


def _kind(type_: str) -> EntryKind:
    if type_ in words.RETURN:
        return "return"
    if type_ in words.FEE:
        return "fee"
    return "interest" if type_ in words.INTEREST else "payment"


def _statement(
    number: str | None, currency: str, account: _Account, options: ReadOptions, warnings: list[str]
) -> Statement:
    if not account.lines:
        raise FileError(f"the file has a balance in {currency} but no booked entries to go with it")
    orders = _possible_orders(account.lines)
    lines = orders[0]
    opening, closing = _balances(lines)
    if any(_balances(other) != (opening, closing) for other in orders[1:]):
        warnings.append("the running balance fits the rows in either order, so it was left out")
        opening = closing = None
    step = 1 if lines[0] is account.lines[0] else -1
    starts_on, ends_on = lines[0].entry.booked_on, lines[-1].entry.booked_on
    return Statement(
        account=number,
        id=options.statement_id or f"csv-{currency}-{starts_on}-{ends_on}",
        currency=currency,
        starts_on=starts_on,
        ends_on=ends_on,
        opening=account.openings[::step][0] if account.openings else opening,
        closing=account.closings[::step][-1] if account.closings else closing,
        entries=tuple(line.entry for line in lines),
    )


def _possible_orders(lines: list[_Line]) -> list[list[_Line]]:
    """The lines oldest first. Within a day, only the running balance shows which way a file runs."""

    def day(line: _Line) -> date:
        return line.entry.booked_on or date.min

    orders = [sorted(lines, key=day), sorted(reversed(lines), key=day)]  # noqa: C414 (it orders ties)
    if day(lines[0]) > day(lines[-1]):
        orders.reverse()
    return [order for order in orders if len(set(_implied_openings(order))) == 1] or orders[:1]


def _implied_openings(lines: list[_Line]) -> list[int]:
    """The opening balance according to each running balance. They are all the same in a sound file."""
    openings, net = [], 0
    for line in lines:
        net += line.entry.amount
        if line.balance is not None:
            openings.append(line.balance - net)
    return openings


def _balances(lines: list[_Line]) -> tuple[int | None, int | None]:
    openings = _implied_openings(lines)
    if not openings:
        return None, None
    return openings[0], openings[-1] + sum(line.entry.amount for line in lines)
