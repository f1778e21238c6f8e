"""GET /v1/events."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from holds.feed import events

from tests.feed.support import catch_up, fill
from tests.support import eventually, expect, fresh


def read(api, after, **query):
    """Every event after a cursor, and the cursor after them."""
    found = []
    while True:
        page = expect(api.get("/v1/events", params={"after": after} | query), 200)
        found, after = found + page["data"], page["next"]
        assert after is not None
        if not page["has_more"]:
            return found, after


def of_hold(api, after, path, count):
    def enough():
        found = [
            e for e in read(api, after, type="hold.*")[0] if path.endswith("/" + e["data"]["hold"]["id"])
        ]
        return len(found) >= count and found

    return eventually(enough)


@pytest.fixture
def start(api):
    return expect(api.get("/v1/events?after=now"), 200)["next"]


def soon():
    return (datetime.now(UTC) + timedelta(seconds=1.5)).isoformat()


def test_each_event_shows_the_hold_as_it_was_then(api, start):
    hold = api.hold(api.account(10_000), 5_000)
    expect(api.do(f"{hold}/increment", amount=1_000), 201)
    expect(api.do(f"{hold}/increment", amount=10**6), 402)
    expect(api.do(f"{hold}/capture", amount=2_000, final=False), 201)
    expect(api.do(f"{hold}/void", amount=500), 201)
    expect(api.do(f"{hold}/void"), 201)
    expect(api.do(f"{hold}/refund", amount=300), 201)
    assert [(e["type"], e["data"]["hold"]["held"]) for e in of_hold(api, start, hold, 7)] == [
        ("hold.opened", 5_000),
        ("hold.changed", 6_000),
        ("hold.declined", 6_000),
        ("hold.captured", 4_000),
        ("hold.changed", 3_500),
        ("hold.voided", 0),
        ("hold.refunded", 0),
    ]


def test_expiry_is_one_event_for_what_was_still_held(api, start):
    id = fresh("hold")
    commands = [
        {
            "op": "authorize",
            "id": id,
            "account": api.account(6_000),
            "amount": 6_000,
            "currency": "USD",
            "expires_at": soon(),
        },
        {"op": "capture", "hold": id, "amount": 1_000, "final": False},
    ]
    expect(api.do("/v1/batch", commands=[command | {"key": id} for command in commands]), 200)
    hold = f"/v1/holds/{id}"
    assert of_hold(api, start, hold, 3)[2]["data"]["change"]["amount"] == 5_000
    expect(api.do(f"{hold}/capture"), 409, code="hold_closed")
    expect(api.do(f"{hold}/void", force=True), 201)
    types = [event["type"] for event in of_hold(api, start, hold, 4)]
    assert types == ["hold.opened", "hold.captured", "hold.expired", "hold.changed"]


def test_a_capture_and_a_void_at_once_make_one_closing_event(api, start):
    hold = api.hold(api.account(1_000), 1_000)
    with ThreadPoolExecutor() as threads:
        capture, void = threads.map(api.do, [f"{hold}/capture", f"{hold}/void"])
    assert sorted([capture.status_code, void.status_code]) == [201, 409]
    expect(api.do(f"{hold}/void", force=True), 201)  # Marks the end of the hold's events.
    closing = "hold.captured" if capture.is_success else "hold.voided"
    assert [event["type"] for event in of_hold(api, start, hold, 3)] == [
        "hold.opened",
        closing,
        "hold.changed",
    ]


def test_a_late_clearing_that_overdraws_is_an_event(api, start):
    account = api.account(1_000)
    hold = api.hold(account, 800, expires_at=soon())
    of_hold(api, start, hold, 2)
    expect(api.do("/v1/withdrawals", account=account, amount=900, currency="USD"), 201)
    capture = expect(api.do(f"{hold}/capture", amount=800, force=True), 201)
    found = eventually(
        lambda: [e for e in read(api, start, type="account.overdrawn")[0] if e["data"]["account"] == account]
    )
    assert [event["data"] for event in found] == [
        {
            "account": account,
            "currency": "USD",
            "available": -700,
            "posted": -700,
            "held": 0,
            "hold": capture["id"],
            "transaction": capture["transaction"],
        }
    ]


def test_a_transaction_s_event_is_the_transaction(api, start):
    deposit = expect(
        api.do("/v1/deposits", account=api.account(), amount=5, currency="USD", metadata={"a": 1}), 201
    )
    eventually(lambda: deposit in [event["data"] for event in read(api, start, type="transaction.posted")[0]])


@pytest.mark.parametrize(
    "query", ["after=x", "after=-1", "after=" + "9" * 18, "type=hold", "limit=0", "types=*"]
)
def test_a_bad_parameter_is_named(api, query):
    assert query.partition("=")[0] in expect(api.get(f"/v1/events?{query}"), 400)["detail"]


def test_a_list_of_types_may_have_spaces(api, start):
    api.hold(api.account(100), 100)
    wanted = "hold.declined, hold.opened"
    eventually(lambda: [event["type"] for event in read(api, start, type=wanted)[0]] == ["hold.opened"])


async def test_pages_of_any_size_give_the_same_events(node, monkeypatch):
    await fill(node)
    await catch_up(node)

    async def every(limit, types=None):
        found, page = [], events.EventPage([], "0", True)
        while page.has_more:
            page = await events.list_events(connection, int(page.next), limit, types, False)
            found += page.data
        assert await events.list_events(connection, int(page.next), limit, types, False) == events.EventPage(
            [], page.next, False
        )
        return found

    async with node.pool.acquire() as connection:
        whole = await every(1_000)
        assert len(whole) == len({event.id for event in whole}) == 154
        assert await every(1) == await every(7) == whole
        monkeypatch.setattr(events, "SCAN_RECORDS_MAX", 3)
        assert await every(2, {"hold.declined"}) == [
            event for event in whole if event.type == "hold.declined"
        ]
        assert await events.read_events(connection, {int(event.id) for event in whole[2:9]}) == whole[2:9]


def test_a_payout_is_an_event_and_shows_in_the_merchant_s_totals(serve):
    api, iban = serve(), "DE89370400440532013000"
    expect(
        api.do("/v1/bank-accounts", id="main", currency="EUR", name="Us", iban=iban, bic="COBADEFFXXX"), 201
    )
    expect(
        api.do(
            "/v1/merchants",
            id="shop",
            currency="EUR",
            name="Shop",
            reserve_bps=1_000,
            reserve_days=30,
            iban="NL91ABNA0417164300",
        ),
        201,
    )
    expect(
        api.authorize(api.account(500, "EUR"), 500, currency="EUR", merchant={"id": "shop"}, capture=True),
        201,
    )
    assert api.do("/v1/settlements").is_success
    [payout] = api.all("/v1/payouts")
    [event] = eventually(lambda: read(api, "", type="payout.*")[0])
    assert (event["type"], event["data"]["id"]) == ("payout.created", payout["id"])
    assert event["data"]["end_to_end_id"] == payout["end_to_end_id"]
    totals = expect(api.get("/v1/merchants/shop/totals"), 200, payable=0, reserve=50)
    assert totals["by_type"]["payout"] == {"count": 1, "posted": -450, "held": 0}
