"""A reader that followed ids would skip a transaction that commits after those with higher ids."""

import asyncio

from holds.db.connections import SERVICE, connect
from holds.feed.delivery import Courier
from holds.feed.endpoints import create_endpoint
from holds.feed.events import list_events
from holds.feed.proofs import prove
from holds.node import open_node
from holds.queries.balances import balance, find_account

from tests.feed.receiver import receiver
from tests.feed.support import catch_up, deposit_many, do, hold_commits_open, open_account, verdict
from tests.support import sql

STALLED = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 1 AND objid = 1 AND NOT granted"


async def delivered(node, hook, count):
    courier = Courier(node.pool, replicated=False)
    async with asyncio.timeout(30):
        while len(hook.requests) < count or sql(node.settings.database_url, BEHIND):
            await courier.dispatch()
            await asyncio.sleep(0.02)
    await courier.close()
    return sorted(request.event["data"]["id"] for request in hook.requests)


BEHIND = "SELECT FROM webhook_endpoint, feed_head WHERE cursor < size * 10000"


async def funding(node):
    async with node.pool.acquire() as connection:
        return -(await balance(connection, await find_account(connection, "system:funding:USD"))).posted


async def test_it_is_sealed_delivered_and_counted_once(node, database, monkeypatch):
    await open_account(node, "slow")
    await open_account(node, "quick")
    with receiver() as hook:
        async with node.transaction() as connection:
            await create_endpoint(connection, {"url": hook.url})
        ids = [each.id for each in await deposit_many(node, "quick", 4)]
        gate = await hold_commits_open(database, monkeypatch, "late")
        async with open_node(node.settings) as other:
            late = asyncio.create_task(
                do(other, "deposit", account="slow", amount=1_000, currency="USD", external_ref="late")
            )
            while not await gate.fetch(STALLED):
                await asyncio.sleep(0.01)
            ids += [each.id for each in await deposit_many(node, "quick", 4)]
            await catch_up(node, stretch=1)
            assert await delivered(node, hook, 8) == sorted(ids)
            assert await funding(node) == 20
            assert (await verdict(node)).ok
            await gate.close()
            ids.append((await late).id)

        assert int(ids[3]) < int(ids[-1]) < int(ids[4])
        assert await funding(node) == 1_020
        ids += [each.id for each in await deposit_many(node, "quick", 1)]
        await catch_up(node, stretch=1)
        assert await delivered(node, hook, 10) == sorted(ids)

    async with node.pool.acquire() as connection:
        assert [event.data.id for event in (await list_events(connection, 0, 99, None, False)).data] == ids
    assert (await prove(node.pool, int(ids[8]), False)).position == 8
    assert sql(database, "SELECT max(posted) FROM balance_snapshot")[0][0] == 1_020
    assert await funding(node) == 1_021
    result = await verdict(node)
    assert (result.ok, result.checkpoint.size) == (True, 10)


async def test_an_unrelated_long_transaction_stalls_nothing(node, database):
    other = await connect(database, SERVICE | {"idle_in_transaction_session_timeout": "0"})
    await other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
    await open_account(node, "ann")
    await deposit_many(node, "ann", 3)
    await catch_up(node, stretch=2)
    assert (await verdict(node)).checkpoint.size == 3
    assert sql(database, "SELECT max(posted) FROM balance_snapshot")[0][0] == 3
    await other.close()


async def test_two_sealers_at_once_make_one_history(node):
    await open_account(node, "ann")
    for _ in range(5):
        await asyncio.gather(deposit_many(node, "ann", 30), catch_up(node), catch_up(node))
    await catch_up(node)
    result = await verdict(node)
    assert (result.ok, result.checkpoint.size) == (True, 150)
