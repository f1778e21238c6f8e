"""Reading balances, statements and transactions."""

from litestar import get

from holds.api.routes.common import Clocks, Paging, found
from holds.fields import Reference, record_id
from holds.node import Node
from holds.outcomes import TransactionView
from holds.queries.balances import (
    Balance,
    MerchantBalance,
    TrialBalance,
    balance,
    find_account,
    merchant_balance,
    trial_balance,
)
from holds.queries.paging import Page
from holds.queries.transactions import StatementLine, list_transactions, read_transactions, statement


class TransactionFilter(Paging):
    external_ref: Reference | None = None
    end_to_end_id: Reference | None = None
    uetr: Reference | None = None


@get("/accounts/{id:str}/balance")
async def get_balance(node: Node, id: str, query: Clocks) -> Balance:
    """Read an account's exact balance, now or in the past."""
    async with node.pool.acquire() as db:
        account = found(await find_account(db, id), "account")
        return await balance(db, account, query.at, query.known_at)


@get("/accounts/{id:str}/entries")
async def get_entries(node: Node, id: str, query: Paging) -> Page[StatementLine]:
    """Read an account's statement, with running balances."""
    async with node.pool.acquire() as db:
        return await statement(db, found(await find_account(db, id), "account"), query.window)


@get("/merchants/{id:str}/balance")
async def get_merchant_balance(node: Node, id: str, query: Clocks) -> MerchantBalance:
    """Read what a merchant is owed."""
    async with node.pool.acquire() as db:
        return found(await merchant_balance(db, id, query.at, query.known_at), "merchant")


@get("/trial-balance")
async def get_trial_balance(node: Node, query: Clocks) -> TrialBalance:
    """Add the whole ledger up, by account and currency."""
    async with node.pool.acquire() as db:
        return await trial_balance(db, query.at, query.known_at)


@get("/transactions")
async def get_transactions(node: Node, query: TransactionFilter) -> Page[TransactionView]:
    """List transactions, or find them by a reference."""
    async with node.pool.acquire() as db:
        return await list_transactions(db, query.window, query.external_ref, query.end_to_end_id, query.uetr)


@get("/transactions/{id:str}")
async def get_transaction(node: Node, id: str) -> TransactionView:
    """Read a transaction."""
    async with node.pool.acquire() as db:
        number = found(record_id(id), "transaction")
        return found((await read_transactions(db, [number])).get(number), "transaction")


ROUTES = [
    get_balance,
    get_entries,
    get_merchant_balance,
    get_trial_balance,
    get_transactions,
    get_transaction,
]
