"""The routes that only read."""

import pytest

from tests.support import expect, fresh


def test_a_payment_can_be_read_from_every_side(api):
    account, merchant = api.account(1_000), fresh()
    card = api.card(account)
    expect(api.do("/v1/merchants", id=merchant, currency="USD"), 201)
    hold = expect(api.do("/v1/holds", card=card, amount=300, currency="USD", merchant={"id": merchant}), 201)
    path = f"/v1/holds/{hold['id']}"
    captured = expect(api.do(f"{path}/capture", amount=400, force=True, external_ref=merchant), 201)

    assert expect(api.get(path), 200) == captured
    assert [event["type"] for event in api.all(f"{path}/events", limit=1)] == ["authorize", "capture"]
    assert api.all("/v1/holds", account=account) == api.all("/v1/holds", merchant=merchant) == [captured]
    assert api.all("/v1/holds", account=account, status="open") == []
    assert [item["reason"] for item in api.all("/v1/exceptions", account=account)] == ["exceeds_hold"]
    lines = api.all(f"/v1/accounts/{account}/entries", limit=2)
    assert [(line["amount"], line["available"]) for line in lines] == [
        (1_000, 1_000), (-300, 700), (300, 700), (-100, 600), (-300, 600),
    ]  # fmt: skip
    transaction = expect(api.get(f"/v1/transactions/{captured['transaction']}"), 200, type="capture")
    assert api.all("/v1/transactions", external_ref=merchant) == [transaction]
    assert [each["token"] for each in api.all("/v1/cards", account=account)] == [card]
    expect(api.get(f"/v1/merchants/{merchant}/balance"), 200, payable=400, reserve=0)
    expect(api.get("/v1/trial-balance"), 200, balanced=True)


def test_changes_to_an_account_are_kept(api):
    account = api.account()
    expect(api.patch(f"/v1/accounts/{account}", json={"status": "frozen"}), 200, status="frozen")
    expect(api.get(f"/v1/accounts/{account}"), 200, status="frozen")
    changes = api.all(f"/v1/accounts/{account}/history")
    assert [change["profile"]["status"] for change in changes] == ["active", "frozen"]
    assert account in [each["id"] for each in api.all("/v1/accounts", limit=1_000)]


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/v1/trial-balance?known-at=2024-01-01T00:00:00Z", "known-at"),
        ("/v1/trial-balance?at=2024-01-01T00:00:00", "at"),
        ("/v1/trial-balance?at=0001-01-01T00:00:00%2B14:00", "at"),
        ("/v1/holds?limit=0", "limit"),
        ("/v1/holds?after=x", "`after` must be the `next`"),
        ("/v1/audit?after=x", "`after` must be the `next`"),
        ("/v1/holds?merchant=%00", "merchant"),
        ("/v1/inbox?status=lost", "status"),
    ],
)
def test_a_bad_parameter_is_named(api, path, field):
    assert field in expect(api.get(path), 400, code="invalid_request")["detail"]


@pytest.mark.parametrize(
    "path", ["/v1/holds/%00", "/v1/holds/none", "/v1/transactions/" + "9" * 30, "/v1/no"]
)
def test_what_does_not_exist_is_a_404(api, path):
    response = api.get(path)
    expect(response, 404, code="not_found")
    assert response.headers["content-type"] == "application/problem+json"


@pytest.mark.parametrize("path", ["/v1/holds", "//v1/holds", "/v1/holds/", "/v1/accounts/a/balance"])
def test_reading_needs_a_key(api, path):
    expect(api.get(api.url + path, headers={"Authorization": "Bearer wrong"}), 401, code="unauthorized")
