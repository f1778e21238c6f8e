"""Which commands share a commit, what waits for what, and what the engine leaves behind."""

import asyncio

from holds.engine.scheduler import SLICE_ALONE, SLICED_JOBS_MAX
from holds.parsing import parse

from tests.support import fresh, locked, sql
from tests.test_failures import on_insert

SESSIONS = """SELECT state, wait_event, query FROM pg_stat_activity
              WHERE datname = current_database() AND application_name = 'holds'"""


def request(op, account, amount, **fields):
    return parse(
        op, {"account": account, "amount": amount, "currency": "USD"} | fields, None, fresh(), "test"
    )


async def open_accounts(node, *ids):
    """Sends no single request, which would make the next slices small."""
    requests = [parse("create_account", {"id": id, "currency": "USD"}, None, None, "test") for id in ids]
    assert statuses(await node.engine.submit_in_order(requests)) == [201] * len(ids)


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


async def sessions(url):
    return await asyncio.to_thread(sql, url, SESSIONS)


async def test_no_connection_stays_in_a_transaction_when_traffic_stops(node, database):
    accounts = [f"a{n}" for n in range(8)]
    await open_accounts(node, *accounts)

    async def client(account, count):
        return [await node.engine.submit(request("deposit", account, 1)) for _ in range(count)]

    for clients, count in ((2, 1), (8, 5), (400, 2)):  # The last keeps two batches in flight.
        answers = await asyncio.gather(*(client(accounts[n % 8], count) for n in range(clients)))
        assert {outcome.status for outcomes in answers for outcome in outcomes} == {201}
        async with asyncio.timeout(2):  # Sooner than the server would end such a session.
            while any(row["state"].startswith("idle in") for row in await sessions(database)):
                await asyncio.sleep(0.02)
        if clients == 2:  # So there was a chained transaction to end.
            assert "ROLLBACK" in [row["query"] for row in await sessions(database)]


async def test_a_lone_request_does_not_wait_for_a_slow_batch(node, database, monkeypatch):
    monkeypatch.setattr("holds.engine.scheduler.SECOND_BATCH_AFTER_S", 0.1)
    await open_accounts(node, "slow", "other")
    await node.engine.submit(request("deposit", "slow", 1))  # Opens the system account that both will use.
    on_insert(database, "ledger_entry", "NEW.amount = 13", "PERFORM pg_sleep(2)")
    slow = asyncio.create_task(node.engine.submit_in_order([request("deposit", "slow", n) for n in (13, 1)]))
    await asyncio.sleep(0.01)
    assert (await node.engine.submit(request("deposit", "other", 1))).status == 201
    assert not slow.done()
    assert statuses(await slow) == [201, 201]


async def test_a_command_that_cannot_be_written_does_not_make_a_long_list_late(node, database):
    await open_accounts(node, "a")
    on_insert(database, "feed_queue", "true", "PERFORM pg_sleep(0.01)")  # As with a distant standby.
    sql(database, "ALTER TABLE reservation ADD CHECK (amount <> 13)")
    # Each authorisation needs the deposit before it.
    requests = [request(op, "a", 1) for _ in range(SLICE_ALONE // 2) for op in ("deposit", "authorize")]
    requests[100:102] = request("deposit", "a", 13), request("authorize", "a", 13)
    outcomes = await node.engine.submit_in_order(requests)
    assert statuses(outcomes) == [201] * 101 + [500] + [201] * (SLICE_ALONE - 102)
    history = sql(database, "SELECT available_after FROM ledger_entry WHERE held ORDER BY sequence")
    assert [row[0] for row in history] == [0] * 50 + [13] * (SLICE_ALONE // 2 - 51)


async def test_a_list_that_is_split_keeps_its_order_behind_a_locked_account(node, database):
    await open_accounts(node, "free", "stuck", "next")
    sql(database, "ALTER TABLE reservation ADD CHECK (amount <> 13)")
    transfer = {"source": "stuck", "destination": "next", "amount": 5, "currency": "USD"}
    requests = [
        *(request("deposit", "free", 1) for _ in range(39)),
        request("authorize", "free", 13),
        *(request("deposit", "free", 1) for _ in range(30)),
        request("deposit", "stuck", 5),
        parse("transfer", transfer, None, fresh(), "test"),
        *(request("deposit", "free", 1) for _ in range(60)),
        request("authorize", "next", 5),
    ]
    with locked(database, "stuck"):
        answers = asyncio.create_task(node.engine.submit_in_order(requests))
        async with asyncio.timeout(4):
            while not any(row["wait_event"] == "transactionid" for row in await sessions(database)):
                await asyncio.sleep(0.02)
    assert statuses(await answers) == [201] * 39 + [500] + [201] * 93


async def test_many_long_lists_leave_room_for_a_single_request(node):
    accounts = [f"a{n}" for n in range(SLICED_JOBS_MAX // SLICE_ALONE)]
    await open_accounts(node, "single", *accounts)
    lists = [[request("deposit", account, 1) for _ in range(SLICE_ALONE)] for account in accounts]
    *answers, single = await asyncio.gather(
        *map(node.engine.submit_in_order, lists), node.engine.submit(request("deposit", "single", 1))
    )
    assert (single.status, single.code) == (201, None)
    assert {outcome.status for outcomes in answers for outcome in outcomes} == {201}


async def test_a_single_request_goes_before_a_flood_of_lists(node, database, monkeypatch):
    accounts = [f"a{n}" for n in range(50)]
    await open_accounts(node, "single", *accounts)
    monkeypatch.setattr("holds.engine.scheduler.SLICED_JOBS_MAX", 2_000)
    await node.engine.submit(request("deposit", "single", 1))
    lists = [[request("deposit", account, 1) for _ in range(100)] for account in accounts]
    *answers, single = await asyncio.gather(
        *map(node.engine.submit_in_order, lists), node.engine.submit(request("deposit", "single", 13))
    )
    assert single.status == 201
    assert "overloaded" in {outcome.code for outcomes in answers for outcome in outcomes}
    [(earlier,)] = sql(database, "SELECT count(*) FROM ledger_transaction WHERE id < $1", int(single.body.id))
    assert earlier < 1_000


async def test_a_list_that_never_gets_room_is_refused_at_its_deadline(node, monkeypatch):
    await open_accounts(node, "a")
    monkeypatch.setattr("holds.engine.scheduler.BATCH_REQUESTS_MAX", 1)
    monkeypatch.setattr("holds.engine.scheduler.DEADLINE_S", 0.2)

    async def client():
        while not answer.done():
            await node.engine.submit(request("authorize", fresh(), 1))

    clients = [asyncio.create_task(client()) for _ in range(100)]
    answer = asyncio.create_task(node.engine.submit_in_order([request("deposit", "a", 1)]))
    async with asyncio.timeout(20):
        await asyncio.gather(*clients)
    assert statuses(await answer) == [503]
