"""The design that holds is measured against, on the same stack.

Each request is one database transaction: lock the account, sum its entries, then insert a hold, a
ledger transaction with its idempotency key, and two entries.
"""

import hmac
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Annotated

import asyncpg
import msgspec
import uvicorn
from litestar import Litestar, get, post
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from litestar.params import Parameter

LOCK_ACCOUNT = """
    SELECT account.id FROM card JOIN account ON account.id = card.account_id
    WHERE card.token = $1 AND account.currency = $2 FOR NO KEY UPDATE OF account
"""
SUM_ENTRIES = "SELECT sum(amount) FROM ledger_entry WHERE account_id = $1 AND balance = 'available'"
INSERT_HOLD = "INSERT INTO hold VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"
INSERT_TRANSACTION = "INSERT INTO ledger_transaction (idempotency_key, hold_id) VALUES ($1, $2) RETURNING id"
INSERT_ENTRIES = """
    INSERT INTO ledger_entry (transaction_id, account_id, balance, amount)
    VALUES ($1, $2, 'available', -$3::bigint), ($1, $2, 'held', $3)
"""
FIND_HOLD = "SELECT hold.* FROM ledger_transaction JOIN hold ON hold.id = hold_id WHERE idempotency_key = $1"


class Merchant(msgspec.Struct):
    id: str
    mcc: str


class Purchase(msgspec.Struct):
    card: str
    amount: Annotated[int, msgspec.Meta(ge=0)]
    currency: str
    merchant: Merchant


class Hold(msgspec.Struct):
    """A row of the table `hold`."""

    id: str
    account: str
    card: str
    amount: int
    currency: str
    merchant_id: str
    mcc: str
    expires_at: datetime


@post("/v1/holds")
async def authorize(
    data: Purchase,
    state: State,
    key: Annotated[str, Parameter(header="Idempotency-Key")],
    authorization: Annotated[str, Parameter(header="Authorization")],
) -> Hold:
    if not hmac.compare_digest(authorization, state.authorization):
        raise HTTPException(status_code=401)
    async with state.pool.acquire() as connection:
        try:
            async with connection.transaction():
                account = await connection.fetchval(LOCK_ACCOUNT, data.card, data.currency)
                if account is None:
                    raise HTTPException(status_code=404)
                if await connection.fetchval(SUM_ENTRIES, account) < data.amount:
                    raise HTTPException(status_code=402)
                hold = new_hold(account, data)
                await connection.execute(INSERT_HOLD, *msgspec.structs.astuple(hold))
                transaction = await connection.fetchval(INSERT_TRANSACTION, key, hold.id)
                await connection.execute(INSERT_ENTRIES, transaction, account, data.amount)
                return hold
        except asyncpg.UniqueViolationError:
            first_id, *rest = await connection.fetchrow(FIND_HOLD, key)
            return Hold(str(first_id), *rest)


def new_hold(account: str, purchase: Purchase) -> Hold:
    return Hold(
        id=str(uuid.uuid4()),
        account=account,
        card=purchase.card,
        amount=purchase.amount,
        currency=purchase.currency,
        merchant_id=purchase.merchant.id,
        mcc=purchase.merchant.mcc,
        expires_at=datetime.now(UTC) + timedelta(days=7),
    )


@get("/health")
async def health() -> str:
    return "ok"


@asynccontextmanager
async def connected(app: Litestar) -> AsyncIterator[None]:
    size = int(os.environ["TEXTBOOK_POOL_SIZE"])
    app.state.authorization = f"Bearer {os.environ['TEXTBOOK_API_KEY']}"
    async with asyncpg.create_pool(
        os.environ["TEXTBOOK_DATABASE_URL"],
        min_size=size,
        max_size=size,
        max_inactive_connection_lifetime=0,
        # So that a plan made while the tables were small does not handicap the baseline.
        server_settings={"jit": "off", "enable_seqscan": "off"},
    ) as app.state.pool:
        yield


if __name__ == "__main__":
    uvicorn.run(
        Litestar([authorize, health], lifespan=[connected], openapi_config=None),
        host="127.0.0.1",
        port=int(os.environ["TEXTBOOK_PORT"]),
        loop="uvloop",
        http="httptools",
        access_log=False,
        log_level="warning",
    )
