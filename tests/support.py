"""Ledgers, services and a client for the tests."""

import asyncio
import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg
import httpx
import pytest
from holds.db import migrations
from holds.db.private import free_port
from holds.db.private.process import supervised, wait_until_ready

API_KEY = "a-key-for-the-tests-" + secrets.token_hex(8)
STRIPE_SECRET = "whsec_for_the_tests"
PAYSTACK_SECRET = "sk_test_for_the_tests"
SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample files are not here")


def fresh(prefix="x"):
    """An id that nothing else uses, and that never looks like a card number."""
    return f"{prefix}_{secrets.token_hex(6)}"


def wait(coroutine):
    """Runs a coroutine to its end, whether or not the test has an event loop running."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def sql(url, query, *arguments):
    """The rows of one statement, run as the database's owner."""

    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    return wait(fetch())


@contextmanager
def session(url):
    """One connection of the owner's, as a function from a statement to its rows."""
    with ThreadPoolExecutor(1) as thread:
        loop = asyncio.new_event_loop()

        def run(coroutine):
            return thread.submit(loop.run_until_complete, coroutine).result()

        connection = run(asyncpg.connect(url))
        try:
            yield lambda query, *arguments: run(connection.fetch(query, *arguments))
        finally:
            run(connection.close())
            loop.close()


@contextmanager
def locked(url, *accounts):
    """Keeps accounts locked, as a stalled writer would."""
    with session(url) as run:
        run("BEGIN")
        rows = run("SELECT FROM ledger_account WHERE name = ANY ($1) FOR NO KEY UPDATE", accounts)
        assert len(rows) == len(accounts)
        yield


def at_once(*calls):
    """Makes each call in a thread of its own, and returns their results."""
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))


def from_now(**offset):
    """A time as the API takes it. Keywords are timedelta's."""
    return (datetime.now(UTC) + timedelta(**offset)).isoformat().replace("+00:00", "Z")


def eventually(check, within_s=30):
    """Repeats `check` until it neither fails an assertion nor returns something false other than None."""
    deadline = time.monotonic() + within_s
    while time.monotonic() < deadline:
        with suppress(AssertionError):
            if (result := check()) or result is None:
                return result
        time.sleep(0.05)
    result = check()
    assert result or result is None
    return result


class Cluster:
    def __init__(self, url):
        self._server, _, self._template = url.rpartition("/")
        wait(migrations.migrate(url))

    @contextmanager
    def new_ledger(self):
        name = fresh("ledger")
        sql(f"{self._server}/postgres", f"CREATE DATABASE {name} TEMPLATE {self._template}")
        yield f"{self._server}/{name}"
        sql(f"{self._server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")


def environment(database, **settings):
    defaults = {
        "DATABASE_URL": database,
        "API_KEY": API_KEY,
        "DURABILITY": "single-node",
        "PROCESSOR_MODE": "test",
        "SETTLE_AT": "off",
        "STRIPE_SECRET": STRIPE_SECRET,
        "PAYSTACK_SECRET": PAYSTACK_SECRET,
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HOLDS_")}
    return inherited | {f"HOLDS_{name}": value for name, value in (defaults | settings).items()}


def run_holds(variables, *arguments, **options):
    command = [sys.executable, "-m", "holds", *map(str, arguments)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, **options)


@contextmanager
def serving(database, folder, *arguments, **settings):
    port = free_port()
    log, variables = folder / f"serve-{port}.log", environment(database, **settings)
    command = [sys.executable, "-m", "holds", "serve", "--port", str(port), *arguments]
    with (
        log.open("wb") as output,
        supervised(command, env=variables, stdout=output, stderr=output) as process,
        Api(f"http://127.0.0.1:{port}", variables, process, log) as api,
    ):
        wait_until_ready("holds serve", process, api.is_listening, log)
        yield api
    assert "Traceback" not in log.read_text(), log.read_text()


def expect(response, status, /, **fields):
    """The body of a response that has this status and these fields."""
    assert response.status_code == status, response.text
    body = response.json()
    assert {name: body.get(name) for name in fields} == fields, body
    return body


def refused(response, status, code, naming=""):
    """The body of an error that has this status and code, and `naming` in its detail."""
    body = expect(response, status, status=status, code=code)
    assert response.headers["content-type"] == "application/problem+json"
    assert naming in body["detail"], body
    return body


class Api(httpx.Client):
    """A client of one running service."""

    def __init__(self, url, variables, process, log):
        headers = {"Authorization": f"Bearer {API_KEY}"}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False)
        self.url, self.variables, self.process, self.log = url, variables, process, log
        self.database = variables["HOLDS_DATABASE_URL"]

    def is_listening(self):
        with suppress(httpx.TransportError):
            return bool(self.get("/health"))
        return False

    def run(self, *arguments, **options):
        """Runs a `holds` command with the service's settings."""
        return run_holds(self.variables, *arguments, **options)

    def do(self, path, key=None, **body):
        return self.post(path, json=body, headers={"Idempotency-Key": key or fresh("key")})

    def account(self, funds=0, currency="USD", **fields):
        id = expect(self.do("/v1/accounts", **{"id": fresh("account"), "currency": currency} | fields), 201)[
            "id"
        ]
        if funds:
            expect(self.do("/v1/deposits", account=id, amount=funds, currency=currency), 201)
        return id

    def card(self, account, **fields):
        return expect(self.do("/v1/cards", **{"token": fresh("card"), "account": account} | fields), 201)[
            "token"
        ]

    def merchant(self, currency="USD", **fields):
        body = {"id": fresh("merchant"), "currency": currency} | fields
        return expect(self.do("/v1/merchants", **body), 201)["id"]

    def payable(self, merchant, **query):
        return expect(self.get(f"/v1/merchants/{merchant}/balance", params=query), 200)["payable"]

    def batch(self, *commands):
        """The results of these commands, each of which gets a new key unless it has one."""
        keyed = [{"key": fresh("key")} | command for command in commands]
        return expect(self.post("/v1/batch", json={"commands": keyed}), 200)["results"]

    def authorize(self, account, amount, **fields):
        return self.do("/v1/holds", **{"account": account, "amount": amount, "currency": "USD"} | fields)

    def hold(self, account, amount, **fields):
        """The path of a new hold."""
        return "/v1/holds/" + expect(self.authorize(account, amount, **fields), 201)["id"]

    def balance(self, account, **query):
        """Posted and held."""
        body = expect(self.get(f"/v1/accounts/{account}/balance", params=query), 200)
        assert body["available"] == body["posted"] - body["held"]
        return body["posted"], body["held"]

    def all(self, path, **query):
        """Every row of a list."""
        page = expect(self.get(path, params=query), 200)
        return page["data"] + (self.all(path, **query | {"after": page["next"]}) if page["next"] else [])
