"""A hold's life, one command at a time."""

from datetime import datetime, timedelta

import pytest
from holds.jobs.new_merchants import PAGE_FACTS

from tests.support import eventually, expect, fresh, from_now, refused


def postings(api, hold):
    """The entries of the transaction that an answer names."""
    entries = expect(api.get(f"/v1/transactions/{hold['transaction']}"), 200)["entries"]
    return {(entry["account"], entry["balance"]): entry["amount"] for entry in entries}


def reasons(api, account):
    return sorted(row["reason"] for row in api.all("/v1/exceptions", account=account))


def lifetime(hold):
    return datetime.fromisoformat(hold["expires_at"]) - datetime.fromisoformat(hold["created_at"])


def test_each_step_posts_its_difference(api):
    a, m = api.account(10_000), api.merchant()
    available, held, owed = (a, "available"), (a, "held"), (f"merchant:{m}", "available")
    hold = expect(api.authorize(a, 5000, merchant={"id": m}), 201, status="open", authorized=5000, held=5000)
    assert postings(api, hold) == {available: -5000, held: 5000}
    path = f"/v1/holds/{hold['id']}"
    steps = [
        ("increment", {"amount": 1000}, {available: -1000, held: 1000}),
        ("void", {"amount": 500}, {available: 500, held: -500}),
        ("capture", {"amount": 2000, "final": False}, {held: -2000, owed: 2000}),
        ("capture", {"amount": 1500}, {held: -3500, owed: 1500, available: 2000}),
        ("refund", {"amount": 300}, {available: 300, owed: -300}),
    ]
    for action, body, entries in steps:
        assert postings(api, expect(api.do(f"{path}/{action}", **body), 201)) == entries
    expect(api.get(path), 200, status="captured", authorized=6000, voided=500, captured=3500, refunded=300)
    events = api.all(f"{path}/events", limit=2)
    assert [event["type"] for event in events] == ["authorize", *(action for action, *_ in steps)]
    assert [event["held"] for event in events] == [5000, 6000, 5500, 3500, 0, 0]
    assert (api.balance(a), api.payable(m), reasons(api, a)) == ((6800, 0), 3200, [])


def test_a_decline_is_kept_and_cannot_be_captured(api):
    a = api.account(100)
    hold = refused(api.authorize(a, 500), 402, "insufficient_funds")["hold"]
    path = f"/v1/holds/{hold['id']}"
    expect(api.get(path), 200, status="declined", held=0, authorized=0, transaction=None)
    for action, body in {
        "capture": {},
        "void": {},
        "increment": {"amount": 1},
        "adjust": {"total": 1},
    }.items():
        refused(api.do(f"{path}/{action}", **body), 409, "hold_closed")
    refused(api.authorize(a, 1, id=hold["id"]), 409, "already_exists")
    assert api.balance(a) == (100, 0)
    expect(api.do(f"{path}/capture", amount=500, force=True), 201, status="captured")
    assert (api.balance(a), reasons(api, a)) == ((-400, 0), ["hold_closed", "insufficient_funds"])


def test_the_credit_limit_can_be_spent_to_the_cent(api):
    a = api.account(100, credit_limit=50)
    refused(api.authorize(a, 151), 402, "insufficient_funds")
    api.hold(a, 150)
    refused(api.authorize(a, 1), 402, "insufficient_funds")
    assert api.balance(a) == (100, 150)


@pytest.mark.parametrize(("capture", "balance"), [(False, (60, 70)), (True, (-10, 0))])
def test_partial_approval_takes_what_can_be_afforded(api, capture, balance):
    a = api.account(60, credit_limit=10)
    expect(api.authorize(a, 100, allow_partial=True, capture=capture), 201, authorized=70)
    refused(api.authorize(a, 100, allow_partial=True, capture=capture), 402, "insufficient_funds")
    assert api.balance(a) == balance


def test_a_card_check_moves_nothing_and_can_grow(api):
    a = api.account(50)
    hold = expect(api.authorize(a, 0), 201, status="voided", held=0, transaction=None)
    expect(api.do(f"/v1/holds/{hold['id']}/increment", amount=50), 201, status="open", held=50)


def test_one_step_capture(api):
    a, m = api.account(100), api.merchant()
    hold = expect(api.authorize(a, 70, capture=True, merchant={"id": m}), 201, status="captured", captured=70)
    refused(api.authorize(a, 31, capture=True, merchant={"id": m}), 402, "insufficient_funds")
    expect(api.authorize(a, 70, id=hold["id"], capture=True, force=True), 201, captured=70)
    assert (api.balance(a), api.payable(m)) == ((30, 0), 70)


@pytest.mark.parametrize("confirmed", [50, 90])
def test_confirming_a_one_step_capture_replaces_its_amount(api, confirmed):
    a, m, id = api.account(100), api.merchant(), fresh()
    api.hold(a, 70, id=id, capture=True, merchant={"id": m})
    expect(api.authorize(a, confirmed, id=id, capture=True, force=True), 201, captured=confirmed)
    assert (api.balance(a), api.payable(m)) == ((100 - confirmed, 0), confirmed)


def test_a_refused_increment_or_adjustment_leaves_the_hold_as_it_was(api):
    a = api.account(100)
    hold = api.hold(a, 60)
    assert refused(api.do(f"{hold}/increment", amount=41), 402, "insufficient_funds")["hold"]["held"] == 60
    assert refused(api.do(f"{hold}/adjust", total=101), 402, "insufficient_funds")["hold"]["held"] == 60
    expect(api.do(f"{hold}/adjust", total=100), 201, status="open", held=100)


def test_an_adjustment_supersedes_what_occurred_before_it(api):
    hold = api.hold(api.account(1000), 100, occurred_at=from_now(hours=-1))
    expect(api.do(f"{hold}/increment", amount=50), 201, held=150)
    expect(api.do(f"{hold}/void", amount=20), 201, held=130)
    expect(api.do(f"{hold}/adjust", total=80), 201, authorized=80, voided=0, held=80)
    expect(api.do(f"{hold}/increment", amount=9, force=True, occurred_at=from_now(minutes=-9)), 201, held=80)
    expect(api.do(f"{hold}/increment", amount=5), 201, held=85)


def test_reaching_zero_does_not_close_a_hold(api):
    hold = api.hold(api.account(1000), 100)
    expect(api.do(f"{hold}/void", amount=100), 201, status="voided", held=0)
    refused(api.do(f"{hold}/capture"), 409, "exceeds_hold")
    expect(api.do(f"{hold}/increment", amount=30), 201, status="open", held=30)
    expect(api.do(f"{hold}/void"), 201, status="voided", voided=130)
    refused(api.do(f"{hold}/increment", amount=30), 409, "hold_closed")


def test_zero_negative_and_uncovered_amounts_are_refused(api):
    a = api.account(1000)
    hold = api.hold(a, 1000)
    for action, amount in [("capture", -100), ("capture", 0), ("capture", None), ("increment", -100)]:
        refused(api.do(f"{hold}/{action}", amount=amount), 400, "invalid_request", "amount")
    refused(api.do(f"{hold}/void", amount=1500), 409, "exceeds_hold")
    refused(api.do(f"{hold}/capture", amount=1001), 409, "exceeds_hold")
    assert api.balance(a) == (1000, 1000)


def test_no_more_is_refunded_than_was_captured_unless_the_network_has_paid_it(api):
    a = api.account(1000)
    hold = api.hold(a, 1000)
    refused(api.do(f"{hold}/refund"), 409, "exceeds_captured")
    expect(api.do(f"{hold}/capture", amount=600), 201)
    expect(api.do(f"{hold}/refund", amount=400), 201)
    refused(api.do(f"{hold}/refund", amount=400), 409, "exceeds_captured")
    expect(api.do(f"{hold}/refund"), 201, refunded=600)
    expect(api.do(f"{hold}/refund", amount=200, force=True), 201, refunded=800)
    assert (api.balance(a), reasons(api, a)) == ((1200, 0), ["exceeds_captured"])


def test_a_dispute_is_credited_once(api):
    a, dispute = api.account(1000), fresh("dispute")
    hold, other = api.hold(a, 600, capture=True), api.hold(a, 100, capture=True)
    refused(api.do(f"{hold}/chargeback", dispute=dispute, amount=601), 409, "exceeds_captured")
    for force in (False, False, True):
        expect(api.do(f"{hold}/chargeback", dispute=dispute, amount=400, force=force), 201, charged_back=400)
    refused(api.do(f"{other}/chargeback", dispute=dispute, amount=100), 409, "already_exists")
    refused(api.do(f"{hold}/refund", amount=201), 409, "exceeds_captured")
    assert api.balance(a) == (700, 0)
    refused(api.do(f"{hold}/chargeback-reversal", dispute=dispute, amount=401), 409, "exceeds_captured")
    refused(api.do(f"{hold}/chargeback-reversal", dispute=fresh(), amount=1), 409, "exceeds_captured")
    for _ in range(2):
        expect(api.do(f"{hold}/chargeback-reversal", dispute=dispute, amount=400), 201, charged_back=0)
    assert api.balance(a) == (300, 0)


def test_a_lost_dispute_is_taken_back_although_its_card_is_blocked(api):
    a, dispute = api.account(100), fresh("dispute")
    card = api.card(a)
    hold = api.hold(None, 100, card=card, capture=True)
    expect(api.patch(f"/v1/cards/{card}", json={"status": "blocked"}), 200)
    expect(api.do(f"{hold}/chargeback", dispute=dispute, amount=100), 201)
    expect(api.do(f"{hold}/chargeback-reversal", dispute=dispute, amount=100), 201)
    assert api.balance(a) == (0, 0)


def test_what_is_missing_or_in_another_currency(api):
    a = api.account(100)
    refused(api.authorize(fresh(), 1), 404, "not_found", "account")
    refused(api.authorize(None, 1, card=fresh()), 404, "not_found", "card")
    refused(api.authorize(a, 1, currency="EUR"), 409, "currency_mismatch")
    refused(api.do(f"/v1/holds/{fresh()}/capture", account=a, currency="USD"), 404, "not_found")
    refused(api.do(f"/v1/holds/{fresh()}/capture", amount=1, force=True), 404, "not_found")
    assert api.all("/v1/holds", account=a) == []


@pytest.mark.parametrize(
    ("mcc", "days"), [("5411", 7), ("7011", 31), ("4411", 31), ("7512", 31), ("3501", 31)]
)
def test_default_expiry_counts_from_when_the_hold_was_recorded(api, mcc, days):
    response = api.authorize(api.account(1), 1, merchant={"mcc": mcc}, occurred_at=from_now(days=-40))
    assert lifetime(expect(response, 201, status="open")) == timedelta(days)


def test_an_increment_of_zero_only_extends(api):
    hold = api.hold(api.account(10), 10, expires_at=from_now(hours=1))
    later = from_now(days=2)
    expect(api.do(f"{hold}/increment", amount=0, expires_at=later), 201, held=10, expires_at=later)
    assert lifetime(expect(api.do(f"{hold}/increment", amount=0), 201, transaction=None)).days == 7


def test_a_past_expiry_expires_at_once_and_still_needs_the_funds(api):
    a, past = api.account(10), from_now(seconds=-1)
    expect(api.authorize(a, 10, expires_at=past), 201, status="expired", held=0)
    refused(api.authorize(a, 11, expires_at=past), 402, "insufficient_funds")
    expect(api.authorize(a, 11, expires_at=past, allow_partial=True), 201, authorized=10)
    assert api.balance(a) == (10, 0)


def test_expiry_is_announced_and_a_late_clearing_still_posts(api):
    a, id, deadline = api.account(7000), fresh(), from_now(seconds=3)
    hold = f"/v1/holds/{id}"
    opened = api.batch(
        {
            "op": "authorize",
            "id": id,
            "account": a,
            "amount": 6000,
            "currency": "USD",
            "expires_at": deadline,
        },
        {"op": "capture", "hold": id, "amount": 1000, "final": False},
    )
    assert opened[1]["body"]["held"] == 5000
    eventually(lambda: api.balance(a) == (6000, 0))
    refused(api.do(f"{hold}/capture", amount=800), 409, "hold_closed")
    expiries = [event for event in api.all(f"{hold}/events") if event["type"] == "expire"]
    assert [(event["amount"], event["occurred_at"]) for event in expiries] == [(5000, deadline)]
    api.hold(a, 5900, capture=True)
    expect(api.do(f"{hold}/capture", amount=800, force=True), 201, captured=1800, held=0)
    assert (api.balance(a), reasons(api, a)) == ((-700, 0), ["hold_closed", "insufficient_funds"])


def test_an_old_hold_is_listed_and_can_be_released(api):
    a = api.account(30_000)
    hold = api.hold(a, 30_000, occurred_at=from_now(days=-20), expires_at=from_now(days=10))
    assert [row["held"] for row in api.all("/v1/holds", account=a, status="open")] == [30_000]
    expect(api.do(f"{hold}/void", force=True), 201, status="voided")
    assert api.balance(a) == (30_000, 0)


def test_a_capture_or_refund_with_no_authorisation_posts_and_is_listed(api):
    a = api.account(100)
    unseen = {"account": a, "currency": "USD", "force": True}
    for action, amount in [("capture", 2500), ("refund", 400)]:
        refused(api.do(f"/v1/holds/{fresh()}/{action}", **unseen), 400, "invalid_request", "amount")
        expect(api.do(f"/v1/holds/{fresh()}/{action}", amount=amount, **unseen), 201)
    assert [line["type"] for line in api.all(f"/v1/accounts/{a}/entries")] == ["deposit", "capture", "refund"]
    assert api.balance(a) == (-2000, 0)
    assert reasons(api, a) == ["insufficient_funds", "no_authorization", "no_authorization"]


def test_a_clearing_under_another_reference_posts_once_and_leaves_the_hold_to_be_released(api):
    a = api.account(10_000)
    hold = api.hold(a, 3000)
    expect(api.do(f"/v1/holds/{fresh()}/capture", amount=3000, account=a, currency="USD", force=True), 201)
    assert (api.balance(a), reasons(api, a)) == ((7000, 3000), ["no_authorization"])
    expect(api.do(f"{hold}/void"), 201)
    assert api.balance(a) == (7000, 0)


@pytest.mark.parametrize("cleared", [10_900, 11_200])
def test_a_converted_hold_leaves_no_residue(api, cleared):
    a = api.account(20_000)
    expect(api.do(f"{api.hold(a, 11_000)}/capture", amount=cleared, force=True), 201)
    assert api.balance(a) == (20_000 - cleared, 0)


def test_a_forced_authorisation_overrules_a_decline_and_the_greatest_total_wins(api):
    a, id, earlier, later = api.account(100), fresh(), from_now(hours=-2), from_now(hours=-1)
    refused(api.authorize(a, 500, id=id), 402, "insufficient_funds")
    for amount, time, held in [
        (400, earlier, 400),
        (200, later, 200),
        (900, earlier, 200),
        (300, later, 300),
    ]:
        expect(api.authorize(a, amount, id=id, force=True, occurred_at=time), 201, status="open", held=held)
    assert "decline_overruled" in reasons(api, a)


def test_a_capture_is_owed_to_its_own_merchant_else_the_authorisations_else_the_network(api):
    a, first, second = api.account(1000), api.merchant(), api.merchant()
    named, unnamed = api.hold(a, 500, merchant={"id": first}), api.hold(a, 500)
    for hold, merchant, payee in [
        (named, {"id": second}, f"merchant:{second}"),
        (named, None, f"merchant:{first}"),
        (named, {"id": fresh()}, "system:network:USD"),
        (unnamed, {"id": second}, f"merchant:{second}"),
        (unnamed, None, "system:network:USD"),
    ]:
        capture = expect(api.do(f"{hold}/capture", amount=10, final=False, merchant=merchant), 201)
        assert postings(api, capture)[payee, "available"] == 10
    assert (api.payable(first), api.payable(second)) == (10, 20)


def test_a_full_refund_leaves_every_merchant_at_zero(api):
    a, first, second = api.account(250), api.merchant(), api.merchant()
    hold = api.hold(a, 250)
    expect(api.do(f"{hold}/capture", amount=150, final=False, merchant={"id": first}), 201)
    expect(api.do(f"{hold}/capture", amount=100, merchant={"id": second}), 201)
    for amount, payable in [(83, (150, 17)), (83, (84, 0)), (84, (0, 0))]:
        expect(api.do(f"{hold}/refund", amount=amount), 201)
        assert (api.payable(first), api.payable(second)) == payable


def test_a_merchant_that_becomes_known_later_is_paid_by_a_reclassification(api):
    a, known, unregistered, id = api.account(1000), api.merchant(), fresh(), fresh()
    expect(api.do(f"/v1/holds/{id}/capture", amount=40, account=a, currency="USD", force=True), 201)
    hold = api.hold(a, 50, id=id, merchant={"id": known}, force=True)
    assert api.payable(known) == 40
    assert [event["type"] for event in api.all(f"{hold}/events")] == ["capture", "authorize", "reclassify"]
    expect(api.do(f"{api.hold(a, 70, capture=True, merchant={'id': unregistered})}/refund", amount=5), 201)
    assert api.payable(api.merchant(id=unregistered)) == 65


def test_a_new_merchant_is_paid_for_more_captures_than_fit_in_a_page(api):
    account, merchant, count = api.account(10_000), fresh(), PAGE_FACTS + 5
    sale = {"op": "authorize", "account": account, "amount": 1, "currency": "USD", "capture": True}
    commands = [sale | {"key": fresh(), "merchant": {"id": merchant}} for _ in range(count)]
    expect(api.post("/v1/batch", json={"commands": commands}), 200)
    api.merchant(id=merchant)
    eventually(lambda: api.payable(merchant) == count)


def test_another_customers_card_cannot_spend_from_a_hold(api):
    a, b = api.account(1000), api.account(1000)
    ours, theirs = api.card(a), api.card(b)
    forced = {"card": theirs, "amount": 700, "currency": "USD", "force": True}
    for owner in ({"account": a}, {"card": ours}):
        id = expect(api.do("/v1/holds", amount=100, currency="USD", **owner), 201)["id"]
        refused(api.do("/v1/holds", id=id, **forced), 409, "already_exists", "another account")
        refused(api.do(f"/v1/holds/{id}/capture", **forced), 409, "already_exists", "another account")
    assert (api.balance(a), api.balance(b)) == ((1000, 200), (1000, 0))

    expect(api.patch(f"/v1/cards/{ours}", json={"account": b}), 200)
    for card in (ours, api.card(b, replaces=ours)):
        expect(api.do(f"/v1/holds/{id}/capture", **forced | {"card": card, "amount": 50}), 201, account=a)
    assert (api.balance(a), api.balance(b)) == ((900, 100), (1000, 0))


def test_a_partial_approval_includes_what_was_captured_before_it(api):
    a, id = api.account(1000), fresh("hold")
    early = {"account": a, "amount": 800, "currency": "USD", "final": False, "force": True}
    expect(api.do(f"/v1/holds/{id}/capture", **early), 201)
    expect(api.authorize(a, 5000, id=id, allow_partial=True), 201, authorized=1000, captured=800, held=200)
    assert api.balance(a) == (200, 200)


def test_a_hold_that_expired_after_a_partial_capture_is_refused_as_expired(api):
    a = api.account(1000)
    hold = api.hold(a, 600, expires_at=from_now(seconds=-1))
    expect(api.do(f"{hold}/capture", amount=100, final=False, force=True), 201, status="captured")
    refused(api.do(f"{hold}/capture", amount=100), 409, "hold_closed", "it is expired")
