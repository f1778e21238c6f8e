"""Cut connections, crashes and writes that fail half-way."""

import asyncio
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from holds.commands import HoldCommand, Kind, Request
from holds.parsing import parse

from tests.support import API_KEY, eventually, expect, fresh, from_now, session, sql

TABLES = ["ledger_transaction", "ledger_entry", "reservation", "open_hold", "decision", "exception"]


def counts(url):
    return sql(url, "SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in TABLES))


def on_insert(url, table, when, statement):
    sql(
        url,
        f"CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {statement}; RETURN NEW; END$$",
    )
    sql(
        url,
        f"CREATE TRIGGER fault AFTER INSERT ON {table} FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION fault()",
    )


async def ask(node, op, hold=None, key=None, **fields):
    return await node.engine.submit(parse(op, fields, hold, key or fresh(), "test"))


async def open_account(node):
    assert (await ask(node, "create_account", id="a", currency="USD", credit_limit=1000)).status == 201
    return {"account": "a", "currency": "USD"}


def test_a_retry_after_a_lost_reply_gets_the_first_answer(api):
    a, key = api.account(1000), fresh()
    path, body = f"{api.hold(a, 1000)}/capture", {"amount": 500, "final": False}
    content = json.dumps(body)
    request = (
        f"POST {path} HTTP/1.1\r\nHost: holds\r\nAuthorization: Bearer {API_KEY}\r\n"
        f"Idempotency-Key: {key}\r\nContent-Length: {len(content)}\r\n\r\n{content}"
    ).encode()
    address = (api.base_url.host, api.base_url.port)
    with socket.create_connection(address) as caller:
        caller.sendall(request[: -len(content)])  # An empty body would capture everything.
    with socket.create_connection(address) as caller:
        caller.sendall(request)
        eventually(lambda: api.balance(a) == (500, 500))
    retry = api.do(path, key, **body)
    expect(retry, 201, captured=500)
    assert retry.headers["Idempotent-Replayed"] == "true" and api.balance(a) == (500, 500)


def test_retries_through_cut_database_connections_apply_each_payment_once(serve):
    api = serve()
    a = api.account(1000)

    def pay(key):
        while (response := api.authorize(a, 1, key=str(key), capture=True)).status_code == 503:
            time.sleep(0.02)
        return response.status_code

    cut = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE datname = current_database() AND application_name = 'holds' AND state <> 'idle'"""
    with ThreadPoolExecutor(4) as threads, session(api.database) as owner:
        payments, cuts = [threads.submit(pay, key) for key in range(200)], 0
        while cuts < 12 and not payments[-1].done():
            cuts += len(owner(cut))
            time.sleep(0.005)
    assert cuts and {payment.result() for payment in payments} == {201}
    eventually(lambda: api.balance(a) == (800, 0))
    assert api.run("verify").returncode == 0


def test_a_crash_in_mid_write_leaves_nothing_and_expiry_catches_up_afterwards(serve):
    api = serve()
    a, b = api.account(500), api.account(250)
    hold = {"op": "authorize", "account": b, "amount": 1, "currency": "USD"}
    on_insert(api.database, "reservation", "NEW.amount = 500", "PERFORM pg_sleep(1)")
    results = api.batch(*[hold | {"expires_at": from_now(seconds=2)}] * 250)
    sleeping = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as thread, session(api.database) as owner, suppress(httpx.TransportError):
        answer = thread.submit(api.authorize, a, 500, id="h", key="k")
        eventually(lambda: owner(sleeping))
        api.process.kill()
        answer.result()
    assert {result["status"] for result in results} == {201}
    eventually(lambda: not sql(api.database, "SELECT FROM open_hold WHERE due_at > now()"))
    sql(api.database, "DROP FUNCTION fault CASCADE")

    api = serve()
    expect(api.get("/v1/holds/h"), 404)
    assert api.balance(a) == (500, 0)
    assert "Idempotent-Replayed" not in api.authorize(a, 500, id="h", key="k").headers
    eventually(lambda: api.balance(b) == (250, 0))
    api.hold(b, 250)
    assert api.run("verify").returncode == 0


def test_another_node_takes_over_expiry_on_an_idle_system(serve):
    first, second = serve(), serve()
    a = first.account(10)
    first.hold(a, 10, expires_at=from_now(seconds=1))
    first.process.kill()
    eventually(lambda: sql(second.database, "SELECT FROM reservation WHERE kind = 'expire'"))
    assert second.balance(a) == (10, 0)
    second.hold(a, 10)


async def test_a_command_whose_last_write_fails_leaves_no_trace(node, database):
    body = await open_account(node) | {"amount": 5000, "force": True, "occurred_at": from_now(days=-2)}
    body["merchant"] = {"id": "new"}
    on_insert(database, "exception", "true", "RAISE 'no room'")
    before = counts(database)
    assert (await ask(node, "capture", "h", "k", **body)).status == 500
    assert counts(database) == before
    sql(database, "DROP FUNCTION fault CASCADE")
    retry = await ask(node, "capture", "h", "k", **body)
    assert (retry.status, retry.replayed, retry.body.captured) == (201, False, 5000)


async def test_a_command_that_cannot_be_decided_or_written_does_not_fail_its_batch(node, database):
    body = await open_account(node)
    on_insert(database, "reservation", "NEW.amount = 13", "RAISE 'no room'")
    undecidable = Request(HoldCommand(Kind.AUTHORIZE, amount="ten", **body), "test")
    outcomes = await asyncio.gather(
        *(ask(node, "authorize", **body, amount=amount) for amount in (1, 13, 2)),
        node.engine.submit(undecidable),
        ask(node, "authorize", **body, amount=4),
    )
    assert [outcome.status for outcome in outcomes] == [201, 500, 201, 500, 201]
    history = sql(database, "SELECT sequence, held_after FROM ledger_entry WHERE held ORDER BY sequence")
    assert [tuple(row) for row in history] == [(1, 1), (2, 3), (3, 7)]


async def test_commands_that_go_together_fail_together_and_use_no_key_up(node, database):
    body = await open_account(node)
    requests = [
        parse("authorize", body | {"amount": 5}, None, "first", "test"),
        parse("deposit", body | {"account": "b", "amount": 5}, None, "second", "test"),
    ]
    before = counts(database)
    assert [outcome.status for outcome in await node.engine.submit_together(requests)] == [404, 404]
    assert counts(database) == before
    await ask(node, "create_account", id="b", currency="USD")
    outcomes = await node.engine.submit_together(requests)
    assert [(outcome.status, outcome.replayed) for outcome in outcomes] == [(201, False)] * 2


async def test_a_full_queue_sheds_load_and_a_late_request_is_dropped(node, database, monkeypatch):
    body = await open_account(node) | {"amount": 1}
    late = await node.engine.submit(parse("authorize", body, None, "k", "test"), within_s=-1)
    monkeypatch.setattr("holds.engine.scheduler.QUEUED_JOBS_MAX", 3)
    outcomes = await asyncio.gather(*(ask(node, "authorize", **body) for _ in range(5)))
    assert [outcome.code for outcome in (late, *outcomes)] == [
        "unavailable",
        *[None] * 3,
        *["overloaded"] * 2,
    ]
    assert len(sql(database, "SELECT FROM reservation")) == 3
