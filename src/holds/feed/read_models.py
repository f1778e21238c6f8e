"""The read models: built from PostgreSQL, and kept in Redis if there is one."""

from datetime import datetime

from msgspec import Raw, Struct
from msgspec.structs import astuple

from holds.db.connections import Connection
from holds.feed.cache import TOTALS, Cache, Model
from holds.ledger.accounts import Account, is_customer
from holds.outcomes import Code, HoldView, Refusal
from holds.queries.balances import Balance, balance, find_account, reserve
from holds.queries.holds import read_holds
from holds.queries.snapshots import Sums, Turnover, account_sums, line_sums
from holds.queries.transactions import StatementLine, recent_lines

OPEN_HOLDS_MAX = 50
RECENT_LINES = 20

_OPEN_HOLDS = """
SELECT (SELECT hold_id FROM reservation WHERE id = o.id) FROM open_hold o
WHERE account_id = $1 ORDER BY id DESC LIMIT $2
"""


class OpenHold(HoldView):
    metadata: Raw  # msgspec can write `Raw | None`, but cannot read it back.


class AccountSummary(Model):
    account: str
    balance: Balance
    open_holds: list[OpenHold]  # Newest first, as is `recent`.
    more_open_holds: bool
    recent: list[StatementLine]

    def changes_at(self) -> datetime | None:
        return min((hold.expires_at for hold in self.open_holds), default=None)


class MerchantTotals(Model):
    merchant: str
    currency: str
    payable: int
    reserve: int
    by_type: dict[str, Turnover]


class CurrencyTotals(Struct):
    customers: Balance
    merchants: Balance
    programme: list[Balance]
    by_type: dict[str, Turnover]  # Of the customers' accounts.


class Totals(Model):
    currencies: dict[str, CurrencyTotals]


async def account_summary(cache: Cache, name: str) -> AccountSummary:
    async def build(connection: Connection, now: datetime) -> AccountSummary:
        # One snapshot, so that the balance, the holds and the statement agree.
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            account = await _account(connection, name, "account")
            ids = [row[0] for row in await connection.fetch(_OPEN_HOLDS, account.id, OPEN_HOLDS_MAX + 1)]
            holds = await read_holds(connection, ids[:OPEN_HOLDS_MAX]) if ids else {}
            views = (holds[id].view() for id in ids[:OPEN_HOLDS_MAX])
            return AccountSummary(
                name,
                await balance(connection, account),
                [OpenHold(*astuple(view)) for view in views if view.status == "open"],
                len(ids) > OPEN_HOLDS_MAX,
                await recent_lines(connection, account, RECENT_LINES),
                as_of=now,
            )

    return await cache.read(name, AccountSummary, build)


async def merchant_totals(cache: Cache, id: str) -> MerchantTotals:
    async def build(connection: Connection, now: datetime) -> MerchantTotals:
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            account = await _account(connection, f"merchant:{id}", "merchant")
            sums, kept = await account_sums(connection, account), await reserve(connection, account)
        return MerchantTotals(id, sums.currency, sums.posted, kept, sums.by_type, as_of=now)

    return await cache.read(f"merchant:{id}", MerchantTotals, build)


async def totals(cache: Cache) -> Totals:
    async def build(connection: Connection, now: datetime) -> Totals:
        lines = await line_sums(connection)
        currencies = sorted({sums.currency for sums in lines.values()})
        return Totals({currency: _in_currency(currency, lines) for currency in currencies}, as_of=now)

    return await cache.read(TOTALS, Totals, build)


def _in_currency(currency: str, lines: dict[str, Sums]) -> CurrencyTotals:
    customers = lines.get(f"customers:{currency}") or Sums(currency)
    merchants = lines.get(f"merchants:{currency}") or Sums(currency)
    programme = [
        Balance.of(name, sums)
        for name, sums in sorted(lines.items())
        if sums.currency == currency and not is_customer(name)
    ]
    return CurrencyTotals(
        Balance.of("customers", customers), Balance.of("merchants", merchants), programme, customers.by_type
    )


async def _account(connection: Connection, name: str, what: str) -> Account:
    if account := await find_account(connection, name):
        return account
    raise Refusal(Code.NOT_FOUND, f"There is no such {what}.")
