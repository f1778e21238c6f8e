"""What is owed to each processor for each day. Interchange and fees are booked from its report."""

import re
from datetime import UTC, date, datetime, time
from itertools import batched

from msgspec import Struct

from holds.commands import Bookkeeping
from holds.db.connections import Connection
from holds.reconciliation.formats import FileError
from holds.settlement.desk import Desk

DAYS_LISTED = 31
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
# A day that has no report is shown from the card payments that no report has listed. Only those stretches
# of the ledger are read that may have entries of these days, and what follows the last snapshot.
_DAYS = f"""
WITH asked AS (
    SELECT coalesce($2::date, least($3::date, current_date) - {DAYS_LISTED - 1}) AS first_day,
           coalesce($3::date, 'infinity') AS last_day
), unreported AS (
    SELECT a.name AS account, e.day, sum(e.amount)::bigint AS gross
    FROM asked, ledger_account a, LATERAL (
        SELECT from_id, upto_id FROM balance_snapshot
        WHERE subject = a.name AND last_occurred >= first_day AND first_occurred::date <= last_day
        UNION ALL
        SELECT coalesce(max(upto_id), 0), {2**63 - 1} FROM balance_snapshot WHERE subject = a.name
    ) stretch, LATERAL (
        SELECT transaction_id AS id, amount,
               (SELECT occurred_at::date FROM ledger_transaction WHERE id = transaction_id) AS day
        FROM ledger_entry WHERE account_id = a.id AND sequence IS NULL
         AND transaction_id >= stretch.from_id AND transaction_id < stretch.upto_id OFFSET 0
    ) e
    WHERE a.name > 'processor:' AND a.name < 'processor;'
      AND ($1::text IS NULL OR split_part(a.name, ':', 2) = $1)
      AND EXISTS (SELECT FROM reservation WHERE id = e.id OFFSET 0)
      AND NOT EXISTS (SELECT FROM claim WHERE target = e.id::text COLLATE "C" OFFSET 0)
    GROUP BY 1, 2
)
SELECT account, day, d.reference, coalesce(d.gross, u.gross), coalesce(d.interchange, 0), coalesce(d.fees, 0),
       coalesce(u.gross, 0), coalesce(d.outstanding, u.gross)
FROM asked, latest_processor_day d FULL JOIN unreported u USING (account, day)
WHERE ($1::text IS NULL OR split_part(account, ':', 2) = $1) AND day BETWEEN first_day AND last_day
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
    outstanding: int  # The net, less what the bank has been seen to pay.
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
    for account, day, reference, gross, interchange, fees, unreported, outstanding in await connection.fetch(
        _DAYS, processor, first, last
    ):
        _, name, currency = account.split(":")
        source, net = "report" if reference else "ledger", gross + interchange + fees
        figures = gross, interchange, fees, net, unreported
        paid = bool(reference) and not outstanding
        days.append(ProcessorDay(name, day, currency, source, *figures, reference, outstanding, paid))
    return days
