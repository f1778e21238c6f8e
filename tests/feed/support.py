"""Drives the engine and the feed in the test's own process."""

from contextlib import asynccontextmanager

import asyncpg
from holds.engine import batch
from holds.feed.sealer import Sealer
from holds.feed.snapshots import take_snapshots
from holds.parsing import parse
from holds.verify.invariants import verify

from tests.support import fresh


def request(op, target=None, **fields):
    return parse(op, fields, target, fresh("key"), "test")


async def do(node, op, target=None, status=201, **fields):
    outcome = await node.engine.submit(request(op, target, **fields), 60)
    assert outcome.status == status, outcome
    return outcome.body


async def do_all(node, requests):
    outcomes = await node.engine.submit_in_order(list(requests))
    assert {outcome.status for outcome in outcomes} == {201}, outcomes
    return [outcome.body for outcome in outcomes]


async def open_account(node, id, funds=0, currency="USD"):
    await do(node, "create_account", id=id, currency=currency)
    if funds:
        await do(node, "deposit", account=id, amount=funds, currency=currency)


async def fill(node):
    """A little of every kind of record, and enough deposits to complete some tiles."""
    await open_account(node, "ann", 10_000)
    await open_account(node, "bob", 10_000)
    await open_account(node, "eve", 10_000, "EUR")
    await do(node, "create_merchant", id="shop", currency="USD")
    purchase = {"account": "ann", "currency": "USD", "merchant": {"id": "shop", "mcc": "5411"}}
    await do(node, "authorize", id="paid", amount=700, metadata={"note": "=1+1"}, **purchase)
    await do(node, "capture", "paid", amount=500)
    await do(node, "authorize", id="open", amount=300, **purchase)
    await do(node, "authorize", id="declined", amount=10**6, status=402, **purchase)
    transfer = await do(node, "transfer", source="ann", destination="bob", amount=40, currency="USD")
    await do(node, "reverse", transfer.id)
    await do(node, "exchange", source="bob", destination="eve", amount=100, rate="0.9")
    await deposit_many(node, "bob", 140)


async def deposit_many(node, account, count):
    return await do_all(
        node, (request("deposit", account=account, amount=n + 1, currency="USD") for n in range(count))
    )


async def catch_up(node, sealer=None, stretch=25):
    """Does what the feed's process would."""
    sealer = sealer or Sealer(None, replicated=False)
    async with node.pool.acquire() as connection:
        while await sealer.seal(connection):
            pass
        while await take_snapshots(connection, stretch):
            pass


async def verdict(node, **options):
    async with node.pool.acquire() as connection:
        return await verify(connection, **options)


@asynccontextmanager
async def superuser(database):
    """A connection on which no trigger fires."""
    connection = await asyncpg.connect(database, server_settings={"session_replication_role": "replica"})
    try:
        yield connection
    finally:
        await connection.close()


async def tamper(database, script):
    async with superuser(database) as connection:
        await connection.execute(script)


async def hold_commits_open(database, monkeypatch, external_ref):
    """Makes the transaction with this reference stop just before it commits, until the result is closed."""
    monkeypatch.setattr(batch, "BATCH_TIMEOUT_S", 60)
    gate = await asyncpg.connect(database)
    await gate.execute(f"""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
            AS $$ BEGIN PERFORM pg_advisory_xact_lock(1, 1); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON ledger_transaction INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.external_ref = '{external_ref}') EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(1, 1);
    """)
    return gate
