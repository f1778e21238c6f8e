"""With no decision in time, each processor still gets its own explicit decline."""

import asyncio

import asyncpg
from holds.simulator import PAYMENTS, send, steps

from tests.processors.support import CREDENTIALS, Holder
from tests.support import sql

DECLINES = {
    "stripe": (200, '"approved":false'),
    "lithic": (200, '"result":"CARD_PAUSED"'),
    "marqeta": (402, '"jit_funding"'),
    "adyen": (200, '"status":"Refused"'),
    "generic": (503, '"code":"unavailable"'),
}


def assert_declined(holders):
    for holder in holders:
        response = send(holder.api, *holder.payment().deliveries(steps("ask 1000")))
        status, words = DECLINES[holder.processor]
        assert response.status_code == status and words in response.text, response.text


async def test_a_locked_account_and_a_lost_database_are_declines(serve, database):
    api = serve(**CREDENTIALS, **{f"{name.upper()}_LIMIT_MS": "300" for name in PAYMENTS})
    holders = [Holder(api, processor) for processor in PAYMENTS]
    connection = await asyncpg.connect(database)
    async with connection.transaction():
        await connection.execute("SELECT FROM ledger_account WHERE customer FOR UPDATE")
        await asyncio.to_thread(assert_declined, holders)
    await connection.close()

    server, _, name = database.rpartition("/")
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(
        f"{server}/postgres",
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1",
        name,
    )
    assert_declined(holders)
    for holder in holders:  # An event is not acknowledged, so it will come again.
        assert send(api, holder.payment().deliveries(steps("capture 100"))[0]).status_code == 503
