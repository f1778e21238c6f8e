"""Whether each statement of an account follows on from the one before it."""

from collections.abc import Iterator
from datetime import date

from asyncpg import Record
from msgspec import Struct

from holds.db.connections import Connection
from holds.ledger.money import to_major
from holds.profiles import BankAccount
from holds.settlement.calendar import DAY, roll

_STATEMENTS = """
SELECT id, reference, opening, closing, net, sequence, starts_on, ends_on, format FROM bank_statement
WHERE account_id = $1
ORDER BY coalesce(starts_on, imported_at::date), ends_on, sequence, page, id
"""


class Gap(Struct):
    """Something that the bank's statements do not show."""

    statements: list[str]  # Our ids of those on either side of it.
    amount: int  # What it adds to the bank's balance.
    detail: str


class Continuity(Struct):
    balance: int  # At the bank, after its last statement.
    as_of: date | None
    gaps: list[Gap]


async def follow(connection: Connection, account_id: int, bank: BankAccount) -> Continuity:
    found, previous = Continuity(bank.opening_balance, None, []), None
    for statement in await connection.fetch(_STATEMENTS, account_id):
        opening, closing, net = statement["opening"], statement["closing"], statement["net"]
        if opening is None:
            opening = found.balance if closing is None else closing - net
        if details := list(_breaks(previous, statement, opening, found.balance, bank.currency)):
            ids = [str(each["id"]) for each in (previous, statement) if each]
            found.gaps.append(Gap(ids, opening - found.balance, f"{bank.id}: {'; '.join(details)}"))
        found.balance = opening + net if closing is None else closing
        if unexplained := found.balance - opening - net:
            amount = to_major(unexplained, bank.currency)
            detail = f"{bank.id}: statement {statement['reference']} does not add up, by {amount}"
            found.gaps.append(Gap([str(statement["id"])], unexplained, detail))
        found.as_of, previous = statement["ends_on"] or found.as_of, statement
    return found


def _breaks(
    previous: Record | None, statement: Record, opening: int, expected: int, currency: str
) -> Iterator[str]:
    name = statement["reference"]
    opens = f"statement {name} opens at {to_major(opening, currency)}"
    if not previous:
        if opening != expected:
            yield f"{opens}, but the account's opening_balance is {to_major(expected, currency)}"
        return
    numbers = previous["sequence"], statement["sequence"]
    skipped = None if None in numbers else numbers[1] - numbers[0] - 1
    missing = None
    if previous["ends_on"] and statement["starts_on"] and previous["ends_on"] < statement["starts_on"]:
        first, last = (
            roll(previous["ends_on"] + DAY, currency),
            roll(statement["starts_on"] - DAY, currency, -DAY),
        )
        missing = None if first > last else str(first) if first == last else f"{first} to {last}"
    # Some banks send nothing for a quiet day, and their numbering shows it. In CSV, only a balance can.
    is_quiet = skipped == 0 or (
        "bank-csv" in (previous["format"], statement["format"]) and statement["opening"] is not None
    )
    if missing and not (is_quiet and opening == expected):
        yield f"a statement is missing for {missing}"
    elif skipped and skipped > 0:
        yield f"a statement is missing between numbers {numbers[0]} and {numbers[1]}"
    elif opening != expected:
        yield f"a statement may be missing after {previous['reference']}"
    if opening != expected:
        yield f"{opens}, but the one before it closed at {to_major(expected, currency)}"
