"""For each bank account: its balance at the bank and in the ledger, and what explains the difference."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from msgspec import Struct

from holds.db.connections import Connection
from holds.ledger.money import to_major
from holds.profiles import BankAccount
from holds.queries.balances import balance, find_account
from holds.queries.paging import Page, Window, fetch_page, horizon
from holds.reconciliation import continuity
from holds.reconciliation.candidates import UNCLAIMED
from holds.reconciliation.run import BOOKED_UP_TO
from holds.reconciliation.suspense import Suspense, Total, suspense_summary
from holds.settlement.calendar import DAY, roll
from holds.settlement.desk import Desk
from holds.settlement.run import bank_accounts
from holds.spreadsheet import Cell

OVERDUE_BUSINESS_DAYS = 3
OLD_HOLD_DAYS = 7
LISTED_MAX = 1_000

# A transaction and its reversal are both left out, unless the first had been matched.
_NOT_ON_A_STATEMENT = f"""
SELECT t.id::text, t.type, t.occurred_at::date, e.amount, (sum(e.amount) OVER ())::bigint AS total
FROM ledger_entry e JOIN ledger_transaction t ON t.id = e.transaction_id
WHERE e.account_id = $1 AND e.sequence IS NULL AND {UNCLAIMED}
  AND e.transaction_id >= coalesce((SELECT from_id FROM report_start WHERE account_id = $1), 0)
  AND (t.reverses_id IS NULL OR EXISTS (SELECT FROM claim WHERE target = t.reverses_id::text COLLATE "C"))
ORDER BY t.id LIMIT $2
"""
_MOVE_START = f"""
INSERT INTO report_start SELECT $1, least($3, (SELECT id::bigint FROM ({_NOT_ON_A_STATEMENT}) first))
ON CONFLICT (account_id) DO UPDATE SET from_id = excluded.from_id
"""
_NOT_BOOKED = f"""
SELECT count(*), sum(amount)::bigint FROM external_line WHERE id > ({BOOKED_UP_TO}) AND account = $1
"""
_IN_TRANSIT = """
SELECT t.recorded_at < $2, count(*), sum(p.amount)::bigint
FROM payout p JOIN ledger_transaction t ON t.id = p.id
WHERE p.bank_account_id = $1 AND p.paid_by IS NULL AND NOT p.rejected GROUP BY 1
"""
_OLD_HOLDS = f"""
SELECT r.hold_id, a.name,
       (SELECT held FROM reservation WHERE hold_id = r.hold_id ORDER BY sequence DESC LIMIT 1),
       a.currency, r.occurred_at::date, r.total
FROM (
    SELECT r.hold_id, r.account_id, r.occurred_at, count(*) OVER () AS total
    FROM open_hold o JOIN reservation r ON r.id = o.id
    WHERE r.occurred_at < now() - interval '{OLD_HOLD_DAYS} days' ORDER BY r.occurred_at LIMIT {LISTED_MAX}
) r JOIN ledger_account a ON a.id = r.account_id ORDER BY r.occurred_at
"""
_STATEMENTS = """
SELECT s.id, s.reference, substr(a.name, 6), a.currency, s.starts_on, s.ends_on, s.opening, s.closing,
       s.entries, s.net, s.format, s.file_name, s.imported_at, s.actor
FROM bank_statement s JOIN ledger_account a ON a.id = s.account_id
WHERE $1::text IS NULL OR a.name = 'bank:' || $1
"""
_OUTCOMES = f"""
SELECT l.statement_id,
       coalesce(s.status, CASE WHEN l.id <= ({BOOKED_UP_TO}) THEN 'matched' ELSE 'not_booked' END),
       count(*), sum(l.amount)::bigint
FROM external_line l LEFT JOIN suspense_item s ON s.line_id = l.id
WHERE l.statement_id = ANY ($1) GROUP BY 1, 2
"""


class Difference(Struct):
    kind: str  # statement_gap, not_booked or not_on_a_statement.
    amount: int  # What it adds to the bank's balance over the ledger's.
    detail: str
    transaction: str | None = None


class AccountReport(Struct):
    """Cash in the account is positive."""

    bank_account: str
    currency: str
    as_of: date | None
    bank_balance: int
    ledger_balance: int
    difference: int
    items: list[Difference]
    unexplained: int
    payouts_in_transit: Total  # In neither balance yet.
    payouts_overdue: Total


class OldHold(Struct):
    """Its capture or reversal may have been lost on the way."""

    id: str
    account: str
    held: int
    currency: str
    day: date


class OldHolds(Struct):
    count: int
    oldest: list[OldHold]


class Report(Struct):
    accounts: list[AccountReport]
    funding_in_transit: dict[str, int]  # Deposits less withdrawals that no statement has shown.
    suspense: Suspense
    old_holds: OldHolds


class StoredStatement(Struct):
    id: str
    reference: str
    bank_account: str
    currency: str
    starts_on: date | None
    ends_on: date | None
    opening: int | None
    closing: int | None
    entries: int
    net: int
    format: str
    file_name: str | None
    imported_at: datetime
    actor: str
    lines: dict[str, Total] = {}  # By status.


async def read_report(connection: Connection) -> Report:
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        banks = await bank_accounts(connection)
        accounts = [await _account_report(connection, id, bank) for id, bank in sorted(banks.items())]
        currencies = sorted({bank.currency for bank in banks.values()})
        funding = {code: await _cash(connection, f"system:funding:{code}") for code in currencies}
        rows = await connection.fetch(_OLD_HOLDS)
        old_holds = OldHolds(rows[0]["total"] if rows else 0, [OldHold(*row[:-1]) for row in rows])
        return Report(accounts, funding, await suspense_summary(connection), old_holds)


async def move_start(desk: Desk, account_ids: list[int]) -> None:
    """Lets later reports skip the part of these accounts' history that statements have shown."""
    for id in account_ids:
        below_id = await horizon(desk.connection)
        async with desk.transaction():
            await desk.connection.execute(_MOVE_START, id, 1, below_id)


async def _cash(connection: Connection, name: str) -> int:
    """Cash is an asset, so the ledger has it with the other sign."""
    account = await find_account(connection, name)
    assert account
    return -(await balance(connection, account)).posted


async def _account_report(connection: Connection, id: int, bank: BankAccount) -> AccountReport:
    shown = await continuity.follow(connection, id, bank)
    items = [Difference("statement_gap", gap.amount, gap.detail) for gap in shown.gaps]
    [(count, amount)] = await connection.fetch(_NOT_BOOKED, f"bank:{bank.id}")
    if count:
        items.append(Difference("not_booked", amount, f"{count} lines are imported, and not yet booked"))
    rows = await connection.fetch(_NOT_ON_A_STATEMENT, id, LISTED_MAX)
    items += [Difference("not_on_a_statement", row[3], f"{row[1]} of {row[2]}", row[0]) for row in rows]
    if rows and (rest := rows[0]["total"] - sum(row["amount"] for row in rows)):
        items.append(Difference("not_on_a_statement", rest, "later transactions"))

    due = datetime.now(UTC).date()
    for _ in range(OVERDUE_BUSINESS_DAYS):
        due = roll(due - DAY, bank.currency, -DAY)
    in_transit, overdue = Total(), Total()
    for is_overdue, count, amount in await connection.fetch(_IN_TRANSIT, id, due):
        for total in (in_transit, overdue) if is_overdue else (in_transit,):
            total.add(count, amount)

    ledger = await _cash(connection, f"bank:{bank.id}")
    difference = shown.balance - ledger
    unexplained = difference - sum(item.amount for item in items)
    return AccountReport(
        bank.id,
        bank.currency,
        shown.as_of,
        shown.balance,
        ledger,
        difference,
        items,
        unexplained,
        in_transit,
        overdue,
    )


def report_rows(report: Report) -> Iterator[tuple[Cell, ...]]:
    """A table in major units."""
    yield "bank_account", "currency", "item", "amount", "detail"
    for account in report.accounts:
        for item, amount, detail in (
            ("bank_balance", account.bank_balance, f"as of {account.as_of}" if account.as_of else None),
            ("ledger_balance", account.ledger_balance, None),
            *((item.kind, item.amount, item.detail) for item in account.items),
            ("unexplained", account.unexplained, None),
            ("payouts_in_transit", account.payouts_in_transit.amount, None),
            ("payouts_overdue", account.payouts_overdue.amount, None),
        ):
            yield account.bank_account, account.currency, item, to_major(amount, account.currency), detail
    for currency, amount in report.funding_in_transit.items():
        yield None, currency, "funding_in_transit", to_major(amount, currency), None
    for hold in report.old_holds.oldest:
        detail = f"hold {hold.id} on {hold.account}, open since {hold.day}"
        yield None, hold.currency, "old_hold", to_major(hold.held, hold.currency), detail
    for currency, bands in report.suspense.ages.items():
        for band, sides in bands.items():
            for side, total in (("credits", sides.credits), ("debits", sides.debits)):
                if total.count:
                    detail = f"{total.count} aged {band} days"
                    yield None, currency, f"suspense_{side}", to_major(total.amount, currency), detail


async def list_statements(
    connection: Connection, window: Window, bank_account: str | None
) -> Page[StoredStatement]:
    rows, cursor = await fetch_page(connection, window, _STATEMENTS, bank_account)
    statements = {id: StoredStatement(str(id), *rest) for id, *rest in rows}
    for id, status, count, amount in await connection.fetch(_OUTCOMES, list(statements)):
        statements[id].lines[status] = Total(count, amount)
    return Page(list(statements.values()), cursor)
