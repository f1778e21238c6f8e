"""Input past a stated limit is refused, and load past capacity is shed."""

import asyncio
import json
import resource
import socket
from collections import Counter
from contextlib import suppress
from itertools import cycle

import psutil
import pytest
from holds.api.admission import Gates

from tests.support import API_KEY, expect, fresh, locked


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


def test_each_limit_is_inclusive_and_its_refusal_names_it(api):
    money = {"account": api.account(), "amount": 1, "currency": "USD"}
    for within, beyond, words in (
        (nested(16), nested(17), "16 deep"),
        ({"a": "x" * 16_376}, {"a": "x" * 16_377}, "16384 bytes"),
    ):
        expect(api.do("/v1/deposits", **money, metadata=within), 201)
        assert words in expect(api.do("/v1/deposits", **money, metadata=beyond), 400)["detail"]
    assert len(expect(api.post("/v1/batch", json={"commands": [1] * 10_000}), 200)["results"]) == 10_000
    assert "10000" in expect(api.post("/v1/batch", json={"commands": [1] * 10_001}), 400)["detail"]
    expect(api.post("/v1/holds", content=b'{"metadata":' + b"[" * 500_000), 400)


@pytest.mark.parametrize(
    ("method", "path", "limit"),
    [
        ("POST", "/v1/holds", 2**20),
        ("PATCH", "/v1/accounts/a", 2**20),
        ("POST", "/webhooks/stripe/events", 2**20),
        ("POST", "/v1/batch", 16 * 2**20),
    ],
)
def test_a_body_past_its_limit_is_refused_with_or_without_a_length(api, method, path, limit):
    assert api.request(method, path, content=b" " * limit).status_code in (400, 401)
    for content in (b" " * (limit + 1), iter([b" " * limit, b" "])):
        assert str(limit) in expect(api.request(method, path, content=content), 413)["detail"]


def test_endless_headers_are_cut_off(api):
    with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=30) as client:
        client.sendall(b"GET /health HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            for _ in range(10_000):
                client.sendall(b"x-filler: " + b"x" * 8_000 + b"\r\n")
    expect(api.get("/health", headers={"x-filler": "x" * 30_000}), 200)


async def post(port, path, body):
    """The status and body of one request, on a connection of its own."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = (
        f"POST {path} HTTP/1.1\r\nauthorization: Bearer {API_KEY}\r\nidempotency-key: {fresh()}\r\n"
        f"content-length: {len(body)}\r\n\r\n"
    )
    writer.write(head.encode() + body)
    answer = await reader.readuntil(b"\r\n\r\n")
    content = await reader.readexactly(int(answer.partition(b"content-length: ")[2].split()[0]))
    writer.close()
    return int(answer.split()[1]), json.loads(content)


async def flood_until_shed(api, accounts):
    """Returns the requests, most of them unanswered, and the detail of the first that was shed."""
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    bodies = cycle([json.dumps({"account": id, "amount": 1, "currency": "USD"}).encode() for id in accounts])
    sent = []
    while len(sent) < 5 * Gates().commands.requests_max:
        sent += [asyncio.create_task(post(api.base_url.port, "/v1/holds", next(bodies))) for _ in range(500)]
        await asyncio.sleep(0.05)
        # Connections are accepted in order. Without this wait, the kernel's queue overflows and resets some.
        await post(api.base_url.port, "/v1/holds", b"{}")
        for _, answer in (task.result() for task in sent if task.done()):
            if answer["code"] == "overloaded":
                return sent, answer["detail"]
    pytest.fail("Nothing was shed.")


async def test_requests_past_capacity_are_shed_and_the_service_recovers(serve):
    api = serve()
    accounts = [api.account(10**6) for _ in range(50)]
    with locked(api.database, *accounts):
        sent, _ = await flood_until_shed(api, accounts)
        expect(api.get("/health"), 200)
    statuses = Counter(status for status, _ in await asyncio.gather(*sent))
    assert statuses.keys() <= {201, 503}
    expect(api.authorize(accounts[0], 1), 201)
    assert sum(api.balance(account)[1] for account in accounts) == statuses[201] + 1


async def test_a_locked_account_sheds_its_own_requests_before_they_fill_the_gate(serve):
    api = serve()
    stuck, free = api.account(10**6), api.account(1)
    with locked(api.database, stuck):
        sent, detail = await flood_until_shed(api, [stuck])
        assert "for this account" in detail
        expect(api.authorize(free, 1), 201)
    statuses = Counter(status for status, _ in await asyncio.gather(*sent))
    assert api.balance(stuck) == (10**6, statuses[201])


async def test_memory_stays_bounded_under_a_flood_of_large_batches(serve):
    api = serve()
    account = api.account()
    command = {"op": "deposit", "key": "k", "account": account, "amount": 1, "currency": "USD"}
    body = json.dumps({"commands": [command | {"metadata": {"a": "x" * 16_000}}] * 250}).encode()
    process = psutil.Process(api.process.pid)
    before = peak = process.memory_info().rss
    flood = asyncio.gather(*(post(api.base_url.port, "/v1/batch", body) for _ in range(150)))
    while not flood.done():
        peak = max(peak, process.memory_info().rss)
        await asyncio.wait([flood], timeout=0.02)
    assert {answer["code"] for status, answer in await flood if status != 200} == {"overloaded"}
    assert peak - before < 150 * len(body) / 2
    assert (await post(api.base_url.port, "/v1/batch", body))[0] == 200
    assert api.balance(account) == (1, 0)
