"""The read models, with a real Redis that is flushed, frozen, killed and restored."""

import asyncio
import os
import signal
import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import redis
from holds.db import private
from holds.db.private.process import supervised
from holds.feed import cache
from holds.feed.read_models import account_summary, merchant_totals, totals
from holds.node import open_node
from holds.settings import Settings

from tests.feed.support import catch_up, do, open_account
from tests.support import environment, eventually, expect, fresh, sql


class Redis:
    """A server that keeps its port and its dump from one start to the next."""

    def __init__(self, folder):
        self._folder, self._port, self._running = folder, private.free_port(), ExitStack()
        self.url = f"redis://127.0.0.1:{self._port}"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = [
            private.find_redis(),
            "--bind",
            "127.0.0.1",
            "--port",
            str(self._port),
            "--save",
            "",
            "--logfile",
            "redis.log",
        ]
        self.process = self._running.enter_context(supervised(command, cwd=self._folder))
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self._running.close()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.RedisError:
            return False


@pytest.fixture
def server(tmp_path):
    server = Redis(tmp_path)
    server.start()
    yield server
    server.kill()


@asynccontextmanager
async def cached_node(database, server):
    async with open_node(Settings(environment(database, REDIS_URL=server.url))) as node:
        yield node


@pytest.fixture
async def node(database, server, monkeypatch):
    # The tests say when it is behind, however slow the machine is.
    for name, value in {
        "BEHIND_MAX_S": 60,
        "READ_TIMEOUT_S": 10,
        "PUBLISH_TIMEOUT_S": 10,
        "REST_S": 0,
    }.items():
        monkeypatch.setattr(cache, name, value)
    async with cached_node(database, server) as node:
        await open_account(node, "ann", 1_000)
        await publish(node)
        yield node


async def publish(node):
    await catch_up(node)
    await node.cache.publish()


async def summary(node):
    found = await account_summary(node.cache, "ann")
    return found.source, found.balance.posted


async def deposit(node, amount):
    return await do(node, "deposit", account="ann", amount=amount, currency="USD")


async def test_each_model_is_cached_until_a_commit_touches_it(node):
    await do(node, "create_merchant", id="shop", currency="USD")
    await do(
        node,
        "authorize",
        id="h",
        account="ann",
        amount=300,
        currency="USD",
        merchant={"id": "shop"},
        metadata={"a": 1},
    )

    async def models():
        return (
            await account_summary(node.cache, "ann"),
            await merchant_totals(node.cache, "shop"),
            await totals(node.cache),
            await account_summary(node.cache, "merchant:shop"),
        )

    await publish(node)
    built, cached = await models(), await models()
    assert [model.source for model in built + cached] == ["postgresql"] * 4 + ["redis"] * 4
    assert cached[0].open_holds[0].held == 300 and bytes(cached[0].open_holds[0].metadata) == b'{"a":1}'
    assert cached[0].recent == built[0].recent and cached[2].currencies == built[2].currencies
    assert [line.type for line in cached[0].recent] == ["authorize", "authorize", "deposit"]

    later = (datetime.now(UTC) + timedelta(20)).replace(microsecond=0)
    await do(node, "increment", "h", amount=0, expires_at=later.isoformat())  # Moves no money.
    await publish(node)
    account, merchant, *_ = await models()
    assert (account.open_holds[0].expires_at, merchant.source) == (later, "redis")

    await do(node, "capture", "h")
    await publish(node)
    account, merchant, overall, _ = await models()
    assert (account.balance.posted, account.open_holds, merchant.payable) == (700, [], 300)
    assert overall.currencies["USD"].merchants.posted == 300


async def test_as_of_never_claims_a_commit_that_is_missing(node, monkeypatch):
    await summary(node)
    unsealed = await deposit(node, 1)
    await node.cache.publish()
    stale = await account_summary(node.cache, "ann")
    assert (stale.source, stale.balance.posted) == ("redis", 1_000)
    assert stale.as_of <= unsealed.recorded_at
    monkeypatch.setattr(cache, "BEHIND_MAX_S", 0)
    assert await summary(node) == ("postgresql", 1_001)


@pytest.mark.parametrize("published", [True, False])
async def test_an_older_write_never_replaces_a_newer_one(node, published):
    old = await account_summary(node.cache, "ann")
    await node.cache.clear()
    await publish(node)

    async def slow_build(connection, now):
        await deposit(node, 1)
        await (publish(node) if published else summary(node))
        return old

    await node.cache.read("ann", type(old), slow_build)
    assert await summary(node) == ("postgresql" if published else "redis", 1_001)


@pytest.mark.parametrize("replay_max", [0, 100])
async def test_an_old_dump_is_not_believed_and_heals(node, server, monkeypatch, replay_max):
    monkeypatch.setattr(cache, "REPLAY_RECORDS_MAX", replay_max)
    await summary(node)
    server.client.save()
    saved = asyncio.get_running_loop().time()
    await deposit(node, 1)
    await publish(node)
    server.kill()
    server.start()
    assert server.client.dbsize() == 2
    with monkeypatch.context() as patch:
        await asyncio.sleep(0.2)
        patch.setattr(cache, "BEHIND_MAX_S", (asyncio.get_running_loop().time() - saved) / 2)
        assert [await summary(node) for _ in range(3)] == [("postgresql", 1_001)] * 3
    await publish(node)
    assert [await summary(node) for _ in range(2)] == [("postgresql", 1_001), ("redis", 1_001)]


async def test_a_copy_of_a_ledger_does_not_share_its_models(node, cluster, server, database):
    with cluster.new_ledger() as copy:
        assert sql(copy, "SELECT ledger FROM feed_head") == sql(database, "SELECT ledger FROM feed_head")
        async with cached_node(copy, server) as other:
            await open_account(other, "ann", 5)
            await publish(other)
            for source in ("postgresql", "redis"):
                assert [await summary(node), await summary(other)] == [(source, 1_000), (source, 5)]


@contextmanager
def load(api):
    """Spends one account down again and again, checking each decision, balance and replay."""
    stop, rounds, failures = threading.Event(), [], []

    def spend():
        try:
            while not stop.is_set():
                account, key = api.account(1_000), fresh("key")
                first = api.authorize(account, 600, key=key)
                expect(first, 201)
                assert expect(api.get(f"/v1/accounts/{account}/summary"), 200)["balance"]["held"] == 600
                expect(api.authorize(account, 600), 402)
                expect(api.authorize(account, 400), 201)
                assert api.authorize(account, 600, key=key).content == first.content
                assert api.balance(account) == (1_000, 1_000)
                rounds.append(account)
        except Exception as error:
            failures.append(error)

    def some_more():
        target = len(rounds) + 6
        eventually(lambda: bool(failures) or len(rounds) >= target)
        assert not failures

    threads = [threading.Thread(target=spend) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield some_more
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not failures


def test_nothing_that_happens_to_redis_changes_a_decision(serve, server):
    api = serve(REDIS_URL=server.url)
    account, posted = api.account(), 0

    def shows(source):
        body = expect(api.get(f"/v1/accounts/{account}/summary"), 200, source=source)
        assert body["balance"]["posted"] == posted

    memory = server.client.config_set
    with load(api) as some_more:
        for harm, mend in (
            (server.client.flushall, None),
            (lambda: memory("min-replicas-to-write", 1), lambda: memory("min-replicas-to-write", 0)),
            (
                lambda: os.kill(server.process.pid, signal.SIGSTOP),
                lambda: os.kill(server.process.pid, signal.SIGCONT),
            ),
            (server.kill, server.start),
        ):
            eventually(lambda: shows("redis"))
            harm()
            posted += expect(api.do("/v1/deposits", account=account, amount=1, currency="USD"), 201) and 1
            some_more()
            if mend:
                eventually(lambda: shows("postgresql"))
                mend()
        eventually(lambda: shows("redis"))
        assert "read models" in api.run("rebuild").stdout
        assert (
            sum(each["subject"].endswith("rebuild") for each in api.all("/v1/audit", action="command")) == 1
        )
        verdict = api.run("verify")
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def test_without_redis_every_model_comes_from_postgresql(api):
    account, merchant = api.account(900), fresh("merchant")
    expect(api.do("/v1/merchants", id=merchant, currency="USD"), 201)
    expect(api.authorize(account, 200, merchant={"id": merchant}, capture=True), 201)
    hold = expect(api.authorize(account, 50), 201)
    body = expect(api.get(f"/v1/accounts/{account}/summary"), 200, source="postgresql", open_holds=[hold])
    assert body["balance"] == api.get(f"/v1/accounts/{account}/balance").json()
    assert body["recent"] == api.all(f"/v1/accounts/{account}/entries")[::-1]
    by_type = {"capture": {"count": 1, "posted": 200, "held": 0}}
    expect(api.get(f"/v1/merchants/{merchant}/totals"), 200, payable=200, by_type=by_type)
    usd = expect(api.get("/v1/totals"), 200)["currencies"]["USD"]
    assert sum(line["posted"] for line in (usd["customers"], usd["merchants"], *usd["programme"])) == 0
    for path in ("/v1/accounts/nobody/summary", "/v1/accounts/*/summary", "/v1/merchants/nobody/totals"):
        expect(api.get(path), 404)
