"""What an operator can do with parked messages and unmatched captures."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deliveries import parked, stripe_event, to_stripe
from tests.support import eventually, expect, fresh


def clearing(card, amount=300, **fields):
    subject = {"id": fresh("ipi"), "type": "capture", "amount": -amount, "currency": "usd", "card": card}
    return stripe_event("issuing_transaction.created", **subject | {"created": int(time.time())} | fields)


def park(api, event):
    to_stripe(api, event)
    (item,) = parked(api, event["id"])
    return f"/v1/inbox/{item['id']}"


@pytest.mark.parametrize("kind", ["card", "account", "hold"])
def test_an_assigned_message_is_applied_once(api, kind):
    account, event = api.account(1000), clearing(fresh("card"))
    hold = api.hold(account, 300).removeprefix("/v1/holds/")
    target = {kind: {"card": api.card(account), "account": account, "hold": hold}[kind]}
    item = park(api, event)
    expect(api.get(item), 200, status="waiting", reason="unknown_card", actions=[])
    for _ in range(2):
        body = target | {"reason": "Reissued"}
        done = expect(api.post(f"{item}/assign", json=body), 200, status="applied", assigned_to=target)
    (action,) = done["actions"]
    assert action.pop("recorded_at")
    assert action == {"action": "assign", "actor": "first-key", "reason": "Reissued", "assigned_to": target}
    to_stripe(api, event)
    assert api.balance(account) == (700, 0 if kind == "hold" else 300)
    expect(api.post(f"{item}/assign", json={"account": api.account()}), 409, code="already_applied")
    expect(api.post(f"{item}/dismiss", json={"reason": "No"}), 409, code="already_applied")
    expect(api.post(f"{item}/retry"), 200, status="applied")


def test_an_assignment_that_does_not_help_can_be_corrected(api):
    item, account = park(api, clearing(fresh("card"))), api.account()
    euros = {"account": api.account(currency="EUR")}
    expect(api.post(f"{item}/assign", json=euros), 200, status="waiting", reason="currency_mismatch")
    expect(api.post(f"{item}/assign", json={"account": account}), 200, status="applied")
    assert api.balance(account) == (-300, 0)


def test_a_dispute_of_an_unknown_payment_is_assigned_to_a_hold(api):
    account = api.account(1000)
    hold = expect(api.authorize(account, 400, capture=True), 201)["id"]
    subject = {"id": fresh("idp"), "transaction": fresh("ipi"), "amount": 400, "currency": "usd"}
    item = park(api, stripe_event("issuing_dispute.funds_reinstated", **subject))
    expect(api.post(f"{item}/assign", json={"account": account}), 409, code="not_linkable")
    expect(api.post(f"{item}/assign", json={"hold": hold}), 200, status="applied")
    assert api.balance(account) == (1000, 0)


def test_a_dismissed_message_stays_unapplied_until_it_is_retried(api):
    account, card = api.account(1000), fresh("card")
    event = clearing(card)
    dismissed, other = park(api, event), park(api, clearing(card, 1))
    expect(api.post(f"{dismissed}/retry"), 200, status="waiting", reason="unknown_card")
    expect(api.post(f"{dismissed}/dismiss", json={"reason": "A test"}), 200, status="dismissed")
    api.card(account, token=card)
    eventually(lambda: expect(api.get(other), 200, status="applied"))
    to_stripe(api, event)
    assert api.balance(account) == (999, 0)
    assert len(parked(api, card, "dismissed")) == 1
    done = expect(api.post(f"{dismissed}/retry", json={"reason": "It was real"}), 200, status="applied")
    assert [(each["action"], each["reason"]) for each in done["actions"]] == [
        ("retry", None),
        ("dismiss", "A test"),
        ("retry", "It was real"),
    ]
    assert api.balance(account) == (699, 0)


def test_bad_actions_change_nothing(api):
    item, account = park(api, clearing(fresh("card"))), api.account()
    for action, body, status in [
        ("assign", {}, 400),
        ("assign", {"account": account, "card": "c"}, 400),
        ("assign", {"acount": account}, 400),
        ("assign", {"account": "system:fees:USD"}, 404),
        ("assign", {"hold": fresh()}, 404),
        ("dismiss", {}, 400),
        ("dismiss", {"reason": ""}, 400),
        ("dismiss", {"reason": "a\0"}, 400),
        ("dismiss", {"reason": "It is 4242 4242 4242 4242"}, 400),
    ]:
        expect(api.post(f"{item}/{action}", json=body), status)
    expect(api.get(item), 200, status="waiting", actions=[])
    for id in ("1", "x", "9" * 30):
        expect(api.get(f"/v1/inbox/{id}"), 404)
        expect(api.post(f"/v1/inbox/{id}/retry"), 404)
        expect(api.post(f"/v1/inbox/{id}/dismiss", json={"reason": "No"}), 404)


def test_assigning_does_not_let_a_live_message_into_a_test_ledger(api):
    account = api.account()
    item = park(api, clearing(api.card(account), livemode=True))
    expect(api.post(f"{item}/assign", json={"account": account}), 200, status="waiting", reason="wrong_mode")
    assert api.balance(account) == (0, 0)


def unmatched(api, account, amount, **fields):
    id = fresh("stray")
    expect(
        api.do(
            f"/v1/holds/{id}/capture", account=account, amount=amount, currency="USD", force=True, **fields
        ),
        201,
    )
    return id


def test_a_likely_hold_is_suggested_and_only_a_link_releases_it(api):
    account, shop = api.account(20_000), {"id": "shop", "mcc": "5411"}

    def hold(amount, merchant):
        return expect(api.authorize(account, amount, merchant=merchant), 201)["id"]

    similar, right = hold(2800, {"id": "other", "mcc": "5411"}), hold(3000, shop)
    hold(3000, {"id": "cinema", "mcc": "7832"})
    api.hold(api.account(3000), 3000, merchant=shop)
    capture = unmatched(api, account, 3000, merchant=shop)
    (listed,) = api.all("/v1/unmatched-captures", account=account)
    assert listed == expect(api.get(f"/v1/unmatched-captures/{capture}"), 200)
    assert [(each["hold"]["id"], each["because"]) for each in listed["suggestions"]] == [
        (right, ["same_merchant", "same_amount", "same_mcc"]),
        (similar, ["similar_amount", "same_mcc"]),
    ]
    assert api.balance(account) == (17_000, 8800)

    link, key = f"/v1/unmatched-captures/{capture}/link", fresh("key")
    first = api.do(link, key, hold=right, reason="Same receipt")
    expect(first, 201, id=right, held=0)
    assert api.do(link, key, hold=right, reason="Same receipt").content == first.content
    expect(api.do(link, key, hold=similar), 422)
    expect(api.do(link, hold=similar), 409, code="already_exists")
    assert api.balance(account) == (17_000, 5800)
    event = api.all(f"/v1/holds/{right}/events")[-1]
    assert (event["actor"], event["metadata"]) == (
        "first-key",
        {"linked_capture": capture, "reason": "Same receipt"},
    )
    assert not api.all("/v1/unmatched-captures", account=account)
    assert [each["resolution"] for each in api.all("/v1/exceptions", hold=capture)] == ["linked"]


def test_a_capture_links_to_one_hold_however_many_race(api):
    account = api.account(1000)
    holds = [api.hold(account, 100).removeprefix("/v1/holds/") for _ in range(6)]
    link = f"/v1/unmatched-captures/{unmatched(api, account, 100)}/link"
    with ThreadPoolExecutor(6) as threads:
        assert (
            sorted(threads.map(lambda hold: api.do(link, hold=hold).status_code, holds)) == [201] + [409] * 5
        )
    assert api.balance(account) == (900, 500)


def test_links_that_make_no_sense_are_refused(api):
    account = api.account(1000)
    open, spent = (expect(api.authorize(account, 100, capture=each), 201)["id"] for each in (False, True))
    foreign = expect(api.authorize(api.account(100), 100), 201)["id"]
    stray = unmatched(api, account, 100)
    for capture, hold, status, code in [
        (stray, foreign, 409, "not_linkable"),
        (stray, stray, 409, "not_linkable"),
        (spent, open, 409, "not_linkable"),
        (stray, spent, 409, "hold_closed"),
        (stray, expect(api.authorize(account, 0), 201)["id"], 409, "hold_closed"),
        (stray, fresh(), 404, "not_found"),
        (fresh(), open, 404, "not_found"),
    ]:
        expect(api.do(f"/v1/unmatched-captures/{capture}/link", hold=hold), status, code=code)
    expect(api.post(f"/v1/unmatched-captures/{stray}/link", json={"hold": open}), 400)
    assert api.balance(account) == (800, 100)
