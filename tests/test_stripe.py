"""Stripe Issuing's webhooks, from the signature to the ledger."""

import json
import random
import re
import subprocess
from itertools import permutations
from math import factorial

import pytest
import stripe
from holds.db import private
from holds.processors.stripe import signature

from tests.stripe_events import CARDHOLDER, MERCHANT, Purchase, deliver, is_request, post, sign
from tests.support import (
    SAMPLES,
    STRIPE_SECRET,
    eventually,
    expect,
    fresh,
    locked,
    needs_samples,
    refused,
    sql,
)

FUNDS = 20_000
APPROVED, DECLINED = {"approved": True}, {"approved": False}


def opened(p, amount=1000):
    return [(p.request(amount), 0, amount), (p.decided(amount), 0, amount)]


def confirmed(p):
    return [(p.decided(1000), 0, 1000)]


# Each step is an event, then what has been posted and what is held once it has come in its turn.
LIFECYCLES = {
    "plain purchase": lambda p: [
        *opened(p),
        (p.transaction(-1000), -1000, 0),
        (p.updated("closed"), -1000, 0),
    ],
    "decline": lambda p: [(p.request(FUNDS + 1), 0, 0), (p.decided(FUNDS + 1, approved=False), 0, 0)],
    "declined unasked": lambda p: [(p.decided(1000, approved=False), 0, 0)],
    "partial approval": lambda p: [
        (p.request(FUNDS + 400, is_amount_controllable=True), 0, FUNDS),
        (p.decided(FUNDS), 0, FUNDS),
    ],
    "increment": lambda p: [*opened(p), (p.request(300), 0, 1300), (p.decided(300), 0, 1300)],
    "increment that we decline": lambda p: [
        *opened(p),
        (p.request(FUNDS), 0, 1000),
        (p.decided(FUNDS, approved=False), 0, 1000),
    ],
    "increment that Stripe declines": lambda p: [
        *confirmed(p),
        (p.request(300), 0, 1300),
        (p.decided(300, approved=False), 0, 1000),
    ],
    "increment not yet confirmed": lambda p: [
        *confirmed(p),
        (p.updated("pending", 700), 0, 700),
        (p.request(300), 0, 1000),
    ],
    "partial reversal": lambda p: [*opened(p), (p.updated("pending", 700), 0, 700)],
    "full reversal": lambda p: [*opened(p), (p.updated("reversed", 0), 0, 0)],
    "expiry": lambda p: [*opened(p), (p.updated("reversed"), 0, 0), (p.updated("reversed", 0), 0, 0)],
    "expiry in later versions": lambda p: [*opened(p), (p.updated("expired"), 0, 0)],
    "partial capture, closed": lambda p: [
        *confirmed(p),
        (p.transaction(-600), -600, 400),
        (p.updated("closed"), -600, 0),
    ],
    "partial capture, pending": lambda p: [
        *confirmed(p),
        (p.transaction(-600), -600, 400),
        (p.updated("pending"), -600, 400),
    ],
    "reversal, then capture": lambda p: [
        *confirmed(p),
        (p.updated("pending", 800), 0, 800),
        (p.transaction(-800), -800, 0),
    ],
    "over-capture": lambda p: [
        *confirmed(p),
        (p.transaction(-1200), -1200, 0),
        (p.updated("closed"), -1200, 0),
    ],
    "multi-capture": lambda p: [
        *confirmed(p),
        (p.transaction(-600), -600, 400),
        (p.transaction(-400), -1000, 0),
    ],
    "force capture": lambda p: [(p.transaction(-FUNDS - 1, linked=False), -FUNDS - 1, 0)],
    "capture after a decline": lambda p: [
        (p.decided(900, approved=False), 0, 0),
        (p.transaction(-400), -400, 0),
    ],
    "capture after expiry": lambda p: [
        *confirmed(p),
        (p.updated("reversed"), 0, 0),
        (p.transaction(-700), -700, 0),
    ],
    "capture with a positive amount": lambda p: [(p.transaction(70, linked=False), 70, 0)],
    "linked refund": lambda p: [*confirmed(p), (p.transaction(1500, "refund"), 1500, 1000)],
    "unlinked refund, reversed": lambda p: [
        (p.transaction(500, "refund", linked=False), 500, 0),
        (p.transaction(-500, "refund", linked=False), 0, 0),
    ],
    "fuel": lambda p: [
        (p.request(100), 0, 100),
        (p.decided(10_000), 0, 10_000),
        (p.updated("pending", 4200), 0, 4200),
        (p.transaction(-4200), -4200, 0),
    ],
    "cash with a fee": lambda p: [
        (p.request(1030, amount_details={"atm_fee": 30, "cashback_amount": None}), 0, 1030),
        (p.decided(1030), 0, 1030),
        (p.transaction(-1030), -1030, 0),
    ],
    "card check": lambda p: opened(p, 0),
    "dispute lost": lambda p: [(p.transaction(-900), -900, 0), (p.dispute("closed", 900, "lost"), -900, 0)],
    "timeout, declined": lambda p: [(p.request(1000), 0, 1000), (p.decided(1000, approved=False), 0, 0)],
    "timeout, approved": lambda p: [(p.request(FUNDS + 1), 0, 0), (p.decided(FUNDS + 1), 0, FUNDS + 1)],
}


def cardholder(api, funds=FUNDS):
    account = api.account(funds)
    return account, Purchase(api.card(account))


def parked(api, event, status="waiting"):
    return [item for item in api.all("/v1/inbox", status=status) if item["message_id"] == event["id"]]


@pytest.mark.parametrize("name", LIFECYCLES)
def test_a_lifecycle_comes_to_the_same_in_every_order_with_every_event_twice(api, name):
    lifecycle = LIFECYCLES[name]
    account, purchase = cardholder(api)
    steps = lifecycle(purchase)
    for event, posted, held in steps:
        deliver(api, event)
        assert api.balance(account) == (FUNDS + posted, held), event["type"]
    assert "processor_disagrees" not in [row["reason"] for row in api.all("/v1/exceptions", account=account)]

    endings = []
    for order in permutations(range(len(steps))):
        account, purchase = cardholder(api)
        events = [event for event, *_ in lifecycle(purchase)]
        deliver(api, *(events[n] for n in order * 2))
        endings.append(api.balance(account))
    assert endings == [(FUNDS + posted, held)] * factorial(len(steps))


def test_a_dispute_that_is_won_is_credited_once_even_if_it_comes_before_its_capture(api):
    accounts = []
    for order in permutations(range(3)):
        account, p = cardholder(api)
        events = [p.transaction(-900), p.dispute("closed", 900), p.dispute("funds_reinstated", 900)]
        deliver(
            api, *(events[n] for n in order), p.dispute("funds_reinstated", 900), p.dispute("updated", 900)
        )
        accounts.append(account)
    eventually(lambda: [api.balance(account) for account in accounts] == [(FUNDS, 0)] * 6)


def test_a_provisional_credit_becomes_what_stripe_really_paid(api):
    account, p = cardholder(api)
    deliver(api, p.transaction(-900))
    expect(api.do(f"{p.hold}/chargeback", dispute=f"idp_{p.id}", amount=900), 201)
    deliver(
        api, p.dispute("funds_reinstated", 900, balance_transactions=[{"amount": 880, "currency": "usd"}])
    )
    assert api.balance(account) == (FUNDS - 20, 0)


def test_a_closing_snapshot_posts_its_captures_which_are_owed_to_stripe(api):
    (account, p), merchant = cardholder(api), api.merchant()
    capture = p.transaction(-600)
    capture["data"]["object"]["merchant_data"] = MERCHANT | {"network_id": merchant}
    deliver(api, p.decided(1000), p.updated("closed"))
    assert api.balance(account) == (FUNDS - 600, 0)
    deliver(api, capture, capture | {"id": fresh(), "type": "issuing_transaction.updated"})
    (posted,) = api.all("/v1/transactions", external_ref=capture["data"]["object"]["id"])
    assert posted["entries"][-1]["account"] == "processor:stripe:USD"
    assert (api.balance(account), api.payable(merchant)) == ((FUNDS - 600, 0), 0)


@pytest.mark.parametrize(
    ("status", "amount", "ours"),
    [("reversed", 0, "voided"), ("reversed", 9, "expired"), ("expired", 9, "expired")],
)
def test_a_reversal_and_an_expiry_are_told_apart(api, status, amount, ours):
    _, p = cardholder(api)
    deliver(api, p.decided(9), p.updated(status, amount))
    merchant = {"id": "1234567890", "name": "Corner Shop", "mcc": "5411", "country": "US"}
    expect(api.get(p.hold), 200, status=ours, card=p.card, merchant=merchant)


@pytest.mark.parametrize(
    ("amount", "fields", "answer", "held"),
    [
        (600, {}, APPROVED, 600),
        (0, {"is_amount_controllable": True}, APPROVED, 0),
        (601, {}, DECLINED, 0),
        (1000, {"is_amount_controllable": True, "amount_details": None}, APPROVED | {"amount": 600}, 600),
        (1000, {"is_amount_controllable": True, "amount_details": {"cashback_amount": 601}}, DECLINED, 0),
        (100, {"currency": "eur"}, DECLINED, 0),
    ],
)
def test_the_answer_to_a_request_is_replayed(api, amount, fields, answer, held):
    account, p = cardholder(api, 600)
    request = p.request(amount, **fields)
    response = post(api, request)
    assert expect(response, 200) == answer
    assert (response.headers["Stripe-Version"], response.headers["Content-Type"]) == (
        "2024-06-20",
        "application/json",
    )
    expect(api.do("/v1/deposits", account=account, amount=1000, currency="USD"), 201)
    assert post(api, request).content == response.content
    assert api.balance(account) == (1600, held)


def test_an_increment_can_be_approved_in_part(api):
    account, p = cardholder(api, 600)
    answer = deliver(api, p.decided(500), p.request(300, is_amount_controllable=True))
    assert (answer, api.balance(account)) == (APPROVED | {"amount": 100}, (600, 600))


def test_unknown_and_blocked_cards_and_live_requests_are_declined(api):
    account, p = cardholder(api)
    assert deliver(api, Purchase(fresh()).request(1)) == DECLINED
    assert deliver(api, Purchase(api.card(account, status="blocked")).request(1)) == DECLINED
    assert deliver(api, p.request(1) | {"livemode": True}) == DECLINED
    assert api.balance(account) == (FUNDS, 0)


def test_webhooks_have_keys_of_their_own(api):
    account, p = cardholder(api)
    api.hold(account, 5, key=p.id)
    assert deliver(api, p.request(7)) == APPROVED
    assert api.balance(account) == (FUNDS, 12)


def test_a_disagreement_with_stripes_own_lines_is_listed(api):
    account, p = cardholder(api)
    event = p.decided(1000)
    event["data"]["object"]["balance_transactions"] = [{"amount": -900, "currency": "usd"}]
    deliver(api, event)
    assert [row["reason"] for row in api.all("/v1/exceptions", account=account)] == ["processor_disagrees"]


def test_stripes_library_accepts_our_signature():
    body = '{"id": "evt_é"}'
    header = f"t=1700000000,v1={signature('whsec_x', b'1700000000', body.encode()).decode()}"
    assert stripe.WebhookSignature.verify_header(body, header, "whsec_x")


@pytest.mark.parametrize("endpoint", ["authorize", "events"])
def test_a_bad_signature_is_refused_and_its_body_is_not_stored(api, endpoint):
    account, p = cardholder(api)
    event = p.request(5) if endpoint == "authorize" else p.decided(5)
    body = json.dumps(event)
    stamp, _, right = sign(body).partition(",v1=")
    wrong = [
        sign(body, "whsec_other"),
        sign(body, STRIPE_SECRET[6:]),
        sign(body + " "),
        sign(body, age_s=330),
    ]
    wrong += ["", stamp, f"v1={right}", f"{stamp},v0={right}", f"{stamp},v1=", f"t=x,v1={right}"]
    for header in wrong:
        with pytest.raises(stripe.SignatureVerificationError):
            stripe.WebhookSignature.verify_header(body, header, STRIPE_SECRET, tolerance=300)
    for header in (*wrong, sign(body, age_s=-330), f"t={'9' * 5000},v1={right}"):
        refused(post(api, body, endpoint, header), 401, "unauthorized")
    assert (api.balance(account), parked(api, event)) == ((FUNDS, 0), [])
    for header in (f"{stamp},v1={'0' * 64},v0=x,v1={right}", sign(body, age_s=240)):
        expect(post(api, body, endpoint, header), 200)
    assert api.balance(account) == (FUNDS, 5)


def test_any_listed_secret_will_do_and_with_none_there_is_no_webhook(serve):
    api, body = serve(STRIPE_SECRET="whsec_old, whsec_new"), json.dumps(Purchase("ic").request(1))
    for secret in ("whsec_old", "whsec_new"):
        for endpoint in ("authorize", "events"):
            expect(post(api, body, endpoint, sign(body, secret)), 200)
    refused(post(serve(STRIPE_SECRET=""), body, "events", sign(body, "")), 404, "not_found")


@pytest.mark.parametrize("endpoint", ["authorize", "events"])
def test_a_malformed_event_is_refused_or_declined_and_odd_text_stops_no_payment(api, endpoint):
    account, p = cardholder(api)
    event = p.request(5) if endpoint == "authorize" else p.decided(5)

    def changed(**fields):
        return event | {"data": {"object": event["data"]["object"] | fields}}

    for field, value in [("amount", "5"), ("amount", -5), ("amount", 2**63), ("card", None), ("id", "a\0")]:
        response = post(api, changed(**{field: value}))
        if endpoint == "events":
            refused(response, 400, "invalid_request", field)
        else:  # After an error, Stripe might approve.
            assert expect(response, 200) == {"approved": False}
            assert response.headers["stripe-version"]
    for misdirected in (p.decided(5), p.transaction(-5)):
        refused(post(api, misdirected, "authorize"), 400, "invalid_request", "events URL")
    for body in ("", "[]", "{", "[" * 100_000):
        refused(post(api, body, endpoint), 400, "invalid_request")
    deliver(
        api, changed(card=p.card, new_field=[{}], merchant_data={"name": "É\0'" * 200, "category_code": "?"})
    )
    assert api.balance(account) == (FUNDS, 5)


def test_events_for_an_unknown_card_wait_until_it_is_registered(api):
    account, p = api.account(FUNDS), Purchase(fresh("ic"))
    events = [p.decided(1000), p.transaction(-600), p.dispute("funds_reinstated", 100)]
    deliver(api, *events, *events)
    reasons = [[item["reason"] for item in parked(api, event)] for event in events]
    assert reasons == [["unknown_card"], ["unknown_card"], ["unknown_hold"]]
    api.card(account, token=p.card)
    eventually(lambda: all(parked(api, event, "applied") for event in events))
    deliver(api, *events)
    assert api.balance(account) == (FUNDS - 500, 400)


def test_what_cannot_be_applied_waits_with_its_reason_and_moves_nothing(api):
    account, p = cardholder(api)
    capture = p.transaction(-600)
    deliver(api, capture)
    changed = capture | {"id": fresh(), "data": {"object": capture["data"]["object"] | {"amount": -700}}}
    for event, reasons in [
        (changed, ["changed"]),
        (Purchase(p.card, "eur").transaction(-5), ["currency_mismatch"]),
        (p.dispute("funds_reinstated", 5, currency="eur"), ["currency_mismatch"]),
        (p.transaction(-5, "levy"), ["unknown_kind"]),
        (p.dispute("funds_rescinded", 5), ["unknown_kind"]),
        (p.transaction(-5) | {"livemode": True}, ["wrong_mode"]),
        (p.event("issuing_cardholder.updated", CARDHOLDER), []),
    ]:
        deliver(api, event)
        assert [item["reason"] for item in parked(api, event)] == reasons
    assert api.balance(account) == (FUNDS - 600, 0)


def test_no_cardholder_details_or_card_numbers_are_stored_or_logged(serve):
    api = serve()
    for p in (cardholder(api)[1], Purchase(fresh("ic"))):
        events = [p.request(9), p.decided(9), p.transaction(-9), p.updated("closed")]
        events.append(p.event("issuing_authorization.renamed", events[1]["data"]["object"]))
        for event in events:
            event["data"]["object"]["merchant_data"] = MERCHANT | {"name": "PAY 4242 4242 4242 4242"}
        deliver(api, *events)
    dump = subprocess.check_output([private.find_postgres() / "pg_dump", api.database], text=True)
    stored = dump + api.log.read_text()
    assert p.card in stored
    assert [secret for secret in (*CARDHOLDER.values(), "4242 4242") if secret in stored] == []


def test_a_slow_database_means_a_decline_whose_report_releases_any_hold(api):
    account, p = cardholder(api)
    with locked(api.database, account):
        assert deliver(api, p.request(1000)) == DECLINED
    deliver(api, p.decided(1000, approved=False))
    assert api.balance(account) == (FUNDS, 0)


def test_with_the_database_down_requests_are_declined_and_events_are_not_acknowledged(serve):
    api = serve()
    account, p = cardholder(api)
    server, _, name = api.database.rpartition("/")
    request, capture = p.request(1000), p.transaction(-600, linked=False)
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(
        f"{server}/postgres",
        "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = $1",
        name,
    )
    assert deliver(api, request) == DECLINED
    for event in (capture, capture | {"livemode": True}):
        refused(post(api, event), 503, "unavailable")
    refused(api.get(f"/v1/accounts/{account}/balance"), 503, "unavailable")
    eventually(lambda: api.get("/health").status_code == 503)
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    eventually(lambda: api.get("/health").is_success)
    deliver(api, capture)
    assert api.balance(account) == (FUNDS - 600, 0)


# By sample: how much it posts, and how much more is held after it.
SAMPLE_EFFECTS = [
    (0, 700), (0, 0), (0, 300), (0, -100), (-900, -900), (0, 0), (-100, 0), (0, 0),
    (0, 2500), (0, -2500), (0, 0), (-1080, 0), (100, 0), (-100, 0), (900, 0),
]  # fmt: skip


@needs_samples
@pytest.mark.parametrize("shuffled", [False, True])
def test_the_samples_have_their_stated_effects(api, shuffled):
    suffix, files = fresh(), sorted((SAMPLES / "stripe").glob("*.json"))
    ids = re.compile(r'"((?:evt|ic|iauth|ipi|idp)_\w+)"')
    events = [json.loads(ids.sub(rf'"\1{suffix}"', file.read_text())) for file in files]
    accounts = {currency: api.account(FUNDS, currency) for currency in ("usd", "eur")}
    for subject in (event["data"]["object"] for event in events):
        if card := subject.get("card"):
            api.card(accounts[subject["currency"]], token=card if isinstance(card, str) else card["id"])
    if shuffled:
        deliver(api, *random.Random(1).sample(events * 2, 2 * len(events)))
    else:
        for event, (posted, held) in zip(events, SAMPLE_EFFECTS, strict=True):
            account = accounts[event["data"]["object"]["currency"]]
            before = api.balance(account)
            assert deliver(api, event) == (APPROVED if is_request(event) else {})
            assert api.balance(account) == (before[0] + posted, before[1] + held), event["id"]
    eventually(lambda: not any(parked(api, event) for event in events))
    assert [api.balance(account) for account in accounts.values()] == [(FUNDS - 1280, 0), (FUNDS + 100, 0)]
