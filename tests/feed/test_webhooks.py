"""Outbound webhooks, to receivers that each test starts on loopback."""

import asyncio
import hmac
import json
import socket
from base64 import b64decode, b64encode
from itertools import pairwise

import pytest
from holds.feed import delivery, endpoints

from tests.feed.receiver import receiver
from tests.feed.support import catch_up, deposit_many, open_account
from tests.support import eventually, expect, sql

ENDPOINTS = "/v1/webhook-endpoints"


@pytest.fixture
def subscribe(api):
    made = []

    def subscribe(url, **fields):
        made.append(expect(api.post(ENDPOINTS, json={"url": url} | fields), 201))
        return made[-1]

    yield subscribe
    for endpoint in made:
        assert api.delete(f"{ENDPOINTS}/{endpoint['id']}").status_code == 204
        expect(api.get(f"{ENDPOINTS}/{endpoint['id']}"), 404)


def about(hook, account):
    return [request for request in hook.requests if account.encode() in request.body]


def is_signed(request, secret):
    message = (
        f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    )
    digest = hmac.new(b64decode(secret.removeprefix("whsec_")), message, "sha256").digest()
    return "v1," + b64encode(digest).decode() in request.headers["webhook-signature"].split()


def test_the_chosen_types_arrive_signed(api, subscribe):
    with receiver() as hook:
        endpoint = subscribe(hook.url, event_types=["hold.captured"])
        assert "secret" not in api.get(f"{ENDPOINTS}/{endpoint['id']}").text + api.get(ENDPOINTS).text
        account = api.account(1_000)
        expect(api.authorize(account, 100, capture=True), 201)
        [first] = eventually(lambda: about(hook, account))
        assert first.event["type"] == "hold.captured"
        assert (
            first.event
            == api.get("/v1/events", params={"after": int(first.event["id"]) - 1}).json()["data"][0]
        )
        assert is_signed(first, endpoint["secret"])

        secret = expect(api.post(f"{ENDPOINTS}/{endpoint['id']}/rotate-secret"), 200)["secret"]
        expect(api.authorize(account, 100, capture=True), 201)
        [second] = eventually(lambda: about(hook, account)[1:])
        assert is_signed(second, secret) and is_signed(second, endpoint["secret"])
        assert not is_signed(first, secret)

        expect(api.patch(f"{ENDPOINTS}/{endpoint['id']}", json={"after": endpoint["after"]}), 200)
        eventually(lambda: len(about(hook, account)) == 4)


def test_a_silent_endpoint_delays_no_other(api, subscribe):
    with socket.create_server(("127.0.0.1", 0)) as silent, receiver() as hook:
        stuck = subscribe(f"http://127.0.0.1:{silent.getsockname()[1]}/")
        subscribe(hook.url)
        for _ in range(2):
            account = api.account(5)
            eventually(lambda: about(hook, account))  # noqa: B023
        expect(api.get(f"{ENDPOINTS}/{stuck['id']}"), 200, after=stuck["after"], retrying=0)

        # A new address takes over without waiting for the requests that hang.
        expect(api.patch(f"{ENDPOINTS}/{stuck['id']}", json={"url": hook.url}), 200)
        eventually(lambda: len(about(hook, account)) == 2)


def test_a_receiver_that_is_gone_is_disabled_and_loses_nothing(api, subscribe):
    status = 410
    with receiver(lambda _: status) as hook:
        path = f"{ENDPOINTS}/{subscribe(hook.url)['id']}"
        first = api.account(5)
        eventually(lambda: expect(api.get(path), 200, status="disabled", last_error="HTTP 410"))
        second, status = api.account(5), 200
        expect(api.patch(path, json={"status": "active"}), 200)
        eventually(lambda: all(200 in [each.status for each in about(hook, id)] for id in (first, second)))


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "ftp://127.0.0.1/"},
        {"url": "127.0.0.1"},
        {"url": "http://user:secret@127.0.0.1/"},
        {"url": "http://127.0.0.1:99999/"},
        {"url": "http://127.0.0.1/\r\nx: y"},
        {"url": None},
        {"event_types": ["hold.typo"]},
        {"event_types": []},
        {"after": "9" * 18},
        {"secret": "mine"},
    ],
)
def test_a_bad_field_is_named(api, subscribe, fields):
    with receiver() as hook:
        path = f"{ENDPOINTS}/{subscribe(hook.url)['id']}"
        for answer in (api.post(ENDPOINTS, json={"url": hook.url} | fields), api.patch(path, json=fields)):
            assert next(iter(fields)) in expect(answer, 400, code="invalid_request")["detail"]


def test_a_description_cannot_hold_a_card_number(api, subscribe):
    fields = {"description": "For 4242 4242 4242 4242"}
    with receiver() as hook:
        path = f"{ENDPOINTS}/{subscribe(hook.url)['id']}"
        for answer in (api.post(ENDPOINTS, json={"url": hook.url} | fields), api.patch(path, json=fields)):
            expect(answer, 400, code="card_data_refused")


def test_plain_http_off_loopback_must_be_asked_for(monkeypatch):
    monkeypatch.setattr(endpoints, "_is_loopback", lambda _: False)
    endpoints.check_url("https://127.0.0.1/", allow_http=False)
    endpoints.check_url("http://127.0.0.1/", allow_http=True)
    with pytest.raises(ValueError, match="allow_http"):
        endpoints.check_url("http://127.0.0.1/", allow_http=False)


def test_only_an_admin_can_see_or_set_an_address(api):
    scopes = [f"--scope={name}" for name in ("read", "authorize", "move_money", "force", "operate")]
    key = api.run("keys", "create", "not-an-admin", *scopes, "--json")
    assert key.returncode == 0, key.stderr
    headers = {"Authorization": "Bearer " + json.loads(key.stdout)["key"]}
    expect(api.get("/v1/events", headers=headers), 200)
    for method, path in (
        ("GET", ""),
        ("POST", ""),
        ("PATCH", "/1"),
        ("DELETE", "/1"),
        ("POST", "/1/rotate-secret"),
    ):
        expect(api.request(method, ENDPOINTS + path, headers=headers), 403)


async def deliver_until(node, done):
    """With a new courier each time, as after a restart."""
    courier = delivery.Courier(node.pool, replicated=False)
    async with asyncio.timeout(30):
        while not done():
            await courier.dispatch()
            await asyncio.sleep(0.01)
    await courier.close()


async def subscribed(node, hook, deposits):
    async with node.transaction() as connection:
        await endpoints.create_endpoint(connection, {"url": hook.url})
    await open_account(node, "ann")
    await deposit_many(node, "ann", deposits)
    await catch_up(node)


async def test_an_event_that_fails_backs_off_and_blocks_no_other(node, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_S", 0.1)
    statuses = iter([500, 307, 503])
    with receiver(lambda event: next(statuses, 200) if event["id"] == "2" else 200) as hook:
        await subscribed(node, hook, 5)
        await deliver_until(node, lambda: len(hook.requests) == 8)
    tries = [request for request in hook.requests if request.event["id"] == "2"]
    assert hook.requests[5:] == tries[1:]
    assert len({(request.path, request.headers["webhook-id"], request.body) for request in tries}) == 1
    assert all(b.at - a.at >= 0.1 * 2**n for n, (a, b) in enumerate(pairwise(tries)))


async def test_a_dead_endpoint_s_backlog_is_bounded_and_all_arrives_later(node, database, monkeypatch):
    for name, value in {"FIRST_RETRY_S": 0.02, "PAGE_EVENTS": 5, "RETRYING_MAX": 5}.items():
        monkeypatch.setattr(delivery, name, value)
    status = 500
    with receiver(lambda _: status) as hook:
        await subscribed(node, hook, 30)
        await deliver_until(node, lambda: len(hook.requests) >= 15)
        assert len(sql(database, "TABLE webhook_retry")) == 5
        status = 200
        await deliver_until(
            node, lambda: len({each.event["id"] for each in hook.requests if each.status == 200}) == 30
        )
