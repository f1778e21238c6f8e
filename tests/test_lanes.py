"""What waits for a locked account, and what does not."""

import asyncio

import pytest
from holds.engine.batch import WRITING
from holds.engine.scheduler import LANE_CONNECTIONS
from holds.parsing import parse, parse_patch
from holds.profiles import CardProfile

from tests.support import fresh, locked, sql
from tests.test_scheduler import open_accounts, request, statuses

WAITS = """SELECT query_start FROM pg_stat_activity
           WHERE datname = current_database() AND wait_event = 'transactionid'"""


@pytest.fixture
def patient(monkeypatch):
    """A wait for a lock then lasts until the test ends it."""
    monkeypatch.setitem(WRITING, "lock_timeout", "3s")


def waits(database):
    """When each of the statements that wait for a lock began."""
    return sorted(row[0] for row in sql(database, WAITS))


async def until_waiting(database, count):
    async with asyncio.timeout(2):
        while len(waits(database)) < count:
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("order", [("payer", "stuck"), ("stuck", "payer")])
async def test_a_transfer_to_a_locked_account_leaves_the_payer_unlocked(patient, node, database, order):
    await open_accounts(node, *order)
    await node.engine.submit(request("deposit", "payer", 10))
    fields = {"source": "payer", "destination": "stuck", "amount": 1, "currency": "USD"}
    with locked(database, "stuck"):
        with locked(database, "payer"):  # For a moment, as any other batch would.
            transfer = asyncio.create_task(node.engine.submit(parse("transfer", fields, None, fresh(), "t")))
            await until_waiting(database, 1)
        await asyncio.sleep(0.2)
        assert sql(database, "SELECT FROM ledger_account WHERE name = 'payer' FOR NO KEY UPDATE SKIP LOCKED")
    assert (await transfer).status == 201


async def test_many_locked_accounts_do_not_hold_up_one_that_is_briefly_busy(patient, node, database):
    stuck = [f"s{n}" for n in range(LANE_CONNECTIONS)]
    await open_accounts(node, "free", *stuck)
    with locked(database, *stuck):
        waiting = asyncio.gather(*(node.engine.submit(request("deposit", id, 1)) for id in stuck))
        await until_waiting(database, LANE_CONNECTIONS)
        before = waits(database)
        with locked(database, "free"):
            one = asyncio.create_task(node.engine.submit(request("deposit", "free", 1)))
            await asyncio.sleep(0.1)
        assert (await one).status == 201
        assert waits(database) == before  # No stuck lane has had to give its connection up.
    assert statuses(await waiting) == [201] * len(stuck)


async def test_a_single_request_goes_before_lists_on_its_own_account(patient, node, database):
    await open_accounts(node, "a")
    await node.engine.submit(request("deposit", "a", 1))
    lists = [[request("deposit", "a", 1) for _ in range(50)] for _ in range(40)]
    with locked(database, "a"):
        flood = asyncio.gather(*map(node.engine.submit_in_order, lists))
        await asyncio.sleep(0.5)
        single = asyncio.create_task(node.engine.submit(request("deposit", "a", 13)))
        await asyncio.sleep(0.2)
    assert {outcome.status for outcomes in await flood for outcome in outcomes} == {201}
    id = int((await single).body.id)
    assert sql(database, "SELECT count(*) FROM ledger_transaction WHERE id < $1", id)[0][0] < 1_000


async def test_a_command_that_times_out_on_a_lock_does_not_get_its_neighbours_declined(node, database):
    await open_accounts(node, "old", "new", "other")
    submit = node.engine.submit
    await submit(parse("create_card", {"token": "c", "account": "old"}, None, None, "test"))
    await submit(parse_patch(CardProfile, "c", {"account": "new"}, "test"))
    with locked(database, "old"):  # A new limit must count what was spent there.
        outcomes = await asyncio.gather(
            submit(parse_patch(CardProfile, "c", {"controls": {"daily": 100}}, "test")),
            submit(request("deposit", "other", 1), within_s=1.0),
        )
    assert statuses(outcomes) == [503, 201]
