"""What is owed to each processor for each day. Interchange and fees are booked from its report."""

import re
from datetime import UTC, date, datetime, time
from itertools import batched

from msgspec import Struct

from holds.commands import Bookkeeping
from holds.db.connections import Connection
from holds.reconciliation.formats import FileError
from holds.settlement.desk import Desk

_SLICE_DAYS = 200

# The processor's own total stands for the day if there is one, and otherwise the sum of its rows.
_ADD_VERSIONS = """
INSERT INTO processor_day
SELECT coalesce(t.gross, r.gross), coalesce(t.interchange, r.interchange), coalesce(t.fees, r.fees), r.gross,
       d.day, 1 + (SELECT count(*) FROM processor_day WHERE reference = d.reference), d.account, d.reference
FROM unnest($1::text[], $2::date[], $3::text[]) d (account, day, reference),
LATERAL (
    SELECT sum(gross) AS gross, sum(interchange) AS interchange, sum(fees) AS fees FROM report_total
    WHERE account = d.account AND day = d.day
) t,
LATERAL (
    SELECT -sum(amount) AS gross, sum(interchange) AS interchange, sum(fees) AS fees FROM external_line
    WHERE account = d.account AND day = d.day
) r
RETURNING reference, gross, rows_gross
"""
_UNBOOKED = """
SELECT d.reference, d.version, d.account, d.day,
       d.interchange - coalesce(before.interchange, 0), d.fees - coalesce(before.fees, 0)
FROM processor_day d
LEFT JOIN processor_day before ON (before.reference, before.version) = (d.reference, d.version - 1)
WHERE NOT EXISTS (SELECT FROM processor_booking b WHERE (b.reference, b.version) = (d.reference, d.version))
"""
_ADD_BOOKINGS = "INSERT INTO processor_booking SELECT * FROM unnest($1::processor_booking[])"
# A day that has no report is shown from the card payments that no report has listed.
_DAYS = """
WITH unreported AS (
    SELECT a.name AS account, t.occurred_at::date AS day, sum(e.amount)::bigint AS gross
    FROM ledger_account a
    JOIN ledger_entry e ON e.account_id = a.id AND e.sequence IS NULL
    JOIN ledger_transaction t ON t.id = e.transaction_id
    WHERE a.name > 'processor:' AND a.name < 'processor;'
      AND EXISTS (SELECT FROM reservation r WHERE r.id = t.id)
      AND NOT EXISTS (SELECT FROM claim WHERE target = t.id::text COLLATE "C")
    GROUP BY 1, 2
)
SELECT account, day, d.reference, coalesce(d.gross, u.gross), coalesce(d.interchange, 0), coalesce(d.fees, 0),
       coalesce(u.gross, 0), EXISTS (SELECT FROM claim WHERE target = d.reference)
FROM latest_processor_day d FULL JOIN unreported u USING (account, day)
WHERE ($1::text IS NULL OR split_part(account, ':', 2) = $1)
  AND ($2::date IS NULL OR day >= $2) AND ($3::date IS NULL OR day <= $3)
ORDER BY day, account
"""


class ProcessorDay(Struct):
    """Positive amounts are owed by the programme."""

    processor: str
    day: date
    currency: str
    source: str  # "report", or "ledger" until there is one.
    gross: int
    interchange: int
    fees: int
    net: int
    unreported: int  # The ledger's card payments of that day, in UTC, that no report's row has matched.
    reference: str | None
    paid: bool


def payable_account(processor: str, currency: str) -> str:
    if not re.fullmatch("[a-z0-9_]{1,64}", processor):
        raise FileError("the option processor takes up to 64 letters, digits and underscores")
    return f"processor:{processor}:{currency}"


async def add_versions(connection: Connection, days: set[tuple[str, date]]) -> list[str]:
    """Adds up these days of these accounts again, and warns of any whose rows and total disagree."""
    columns = [
        (account, day, "{1}-{day:%Y%m%d}-{2}".format(*account.upper().split(":"), day=day))
        for account, day in sorted(days)
    ]
    return [
        f"{reference}: the processor's total is {gross} minor units, and its rows so far come to {rows}"
        for reference, gross, rows in await connection.fetch(_ADD_VERSIONS, *zip(*columns, strict=True))
        if rows not in (None, gross)
    ]


async def book_processor_days(desk: Desk) -> None:
    """Posts what each new version of a day changes in interchange and fees."""
    for days in batched(await desk.connection.fetch(_UNBOOKED), _SLICE_DAYS):
        work = Bookkeeping()
        for reference, version, account, day, interchange, fees in days:
            currency = account[-3:]
            legs = [
                (f"system:interchange:{currency}", -interchange),
                (f"system:network_fees:{currency}", -fees),
            ]
            if posting := work.post("processor_fees", currency, [(account, interchange + fees), *legs]):
                posting.external_ref = reference
                posting.occurred_at = min(datetime.combine(day, time(), UTC), datetime.now(UTC))
            work.add(_ADD_BOOKINGS, (posting, version, reference))
        await desk.book(work)


async def processor_days(
    connection: Connection, processor: str | None, first: date | None, last: date | None
) -> list[ProcessorDay]:
    days = []
    for account, day, reference, gross, interchange, fees, unreported, paid in await connection.fetch(
        _DAYS, processor, first, last
    ):
        _, name, currency = account.split(":")
        source, net = "report" if reference else "ledger", gross + interchange + fees
        days.append(
            ProcessorDay(
                name, day, currency, source, gross, interchange, fees, net, unreported, reference, paid
            )
        )
    return days
