"""Lifetimes, the fuel check, and captures that could be disputed."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from holds.settings import Settings, SettingsError

from tests.deliveries import stripe_event, to_stripe
from tests.support import expect, fresh, from_now

PUMP = {"mcc": "5542"}


def days(hold):
    return (
        datetime.fromisoformat(hold["expires_at"]) - datetime.fromisoformat(hold["created_at"])
    ) / timedelta(1)


def ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat()


def grounds(api, hold):
    listed = api.all("/v1/exceptions", hold=hold.removeprefix("/v1/holds/"), disputable=True)
    return [each["dispute_ground"] for each in listed]


@pytest.mark.parametrize(
    ("network", "mcc", "channel", "lasts"),
    [
        (None, "5411", "online", 7),
        (None, "3351", None, 31),
        ("amex", "4411", None, 31),
        ("Visa", "3999", "card_present", 30),
        ("visa", "7394", "card_present", 10),
        ("visa", "5542", None, 5),
        ("visa", "5411", "card-present", 5),
        ("visa", "5411", "ecommerce", 10),
        ("visa", "5411", "recurring", 5),
        ("visa", "5411", "extended", 30),
        ("visa", None, "telepathy", 10),
        ("MASTERCARD", "5411", None, 7),
        ("mastercard", "5411", "preauthorization", 30),
        ("mastercard", "7011", None, 30),
        ("mastercard", "7011", "final", 7),
    ],
)
def test_lifetimes(api, network, mcc, channel, lasts):
    hold = api.authorize(api.account(500), 500, network=network, channel=channel, merchant={"mcc": mcc})
    assert days(expect(hold, 201)) == lasts


@pytest.mark.parametrize(
    ("network", "amount", "extends"), [("visa", 1, False), ("visa", 0, True), ("mastercard", 1, True)]
)
def test_which_increments_extend(api, network, amount, extends):
    hold = api.hold(api.account(500), 100, network=network)
    before = days(api.get(hold).json())
    assert (days(expect(api.do(f"{hold}/increment", amount=amount), 201)) > before) == extends


@pytest.mark.parametrize(
    ("network", "merchant", "channel", "allowed"),
    [
        ("visa", {"mcc": "5411"}, None, 10_000),
        ("visa", {"mcc": "5812", "country": "US"}, None, 12_000),
        ("visa", {"mcc": "5812", "country": "FRA"}, None, 10_000),
        ("visa", {"mcc": "7011"}, None, 11_500),
        ("visa", {"mcc": "7512"}, None, 17_500),
        ("visa", {"mcc": "5411"}, "card_absent", 11_500),
        ("mastercard", {"mcc": "5812", "country": "USA"}, "card_absent", 13_000),
        ("mastercard", {"mcc": "4121", "country": "CA"}, None, 12_000),
        ("mastercard", {"mcc": "4121", "country": "US"}, "card_absent", 10_000),
        ("mastercard", {"mcc": "7011"}, None, 10_000),
        (None, {"mcc": "5812"}, None, 12_000),
    ],
)
def test_captures_past_the_tolerance_are_posted_and_disputable(api, network, merchant, channel, allowed):
    account = api.account(100_000)
    hold = api.hold(account, 10_000, network=network, merchant=merchant, channel=channel)
    expect(api.do(f"{hold}/capture", amount=allowed, final=False, force=True), 201)
    assert grounds(api, hold) == []
    expect(api.do(f"{hold}/capture", amount=1, force=True), 201)
    assert grounds(api, hold) == ["over_tolerance"]
    assert api.balance(account) == (100_000 - allowed - 1, 0)


def test_a_partial_approval_has_no_tolerance(api):
    hold = api.hold(api.account(1000), 2000, allow_partial=True, merchant={"mcc": "5812"})
    api.do(f"{hold}/capture", amount=1001, force=True)
    assert grounds(api, hold) == ["over_tolerance"]


def test_the_other_grounds_for_a_dispute(api):
    account = api.account(10_000)
    declined = "/v1/holds/" + expect(api.authorize(account, 10**6), 402)["hold"]["id"]
    voided, voided_later = api.hold(account, 100), api.hold(account, 100, occurred_at=ago(2))
    api.do(f"{voided}/void")
    api.do(f"{voided_later}/void")
    expired = api.hold(account, 100, occurred_at=ago(3), expires_at=ago(2))
    slow, in_time = (api.hold(account, 100, network="visa", occurred_at=ago(each)) for each in (11, 9))
    for hold, when, ground in [
        (declined, None, ["declined_authorization"]),
        (voided, None, ["reversed_authorization"]),
        (voided_later, ago(1), []),
        (expired, None, ["late_presentment"]),
        (slow, None, ["late_presentment"]),
        (in_time, None, []),
    ]:
        expect(api.do(f"{hold}/capture", amount=100, force=True, occurred_at=when), 201, captured=100)
        assert grounds(api, hold) == ground


@pytest.mark.parametrize(("authorized", "left"), [(100, []), (99, ["over_tolerance"])])
def test_a_capture_is_judged_again_when_its_authorisation_arrives(api, authorized, left):
    account, id = api.account(1000), fresh("hold")
    api.do(f"/v1/holds/{id}/capture", account=account, currency="USD", amount=100, force=True)
    assert grounds(api, id) == ["no_authorization"]
    api.hold(account, authorized, id=id, force=True, occurred_at=ago(1))
    assert grounds(api, id) == left
    assert not api.all("/v1/unmatched-captures", account=account)


def test_a_fuel_check_holds_a_tankful_until_the_advice(api):
    account = api.account(20_000)
    hold = api.hold(account, 100, merchant=PUMP)
    assert api.balance(account) == (20_000, 17_500)
    expect(api.authorize(account, 100, merchant=PUMP), 402, code="insufficient_funds")
    capped = expect(api.authorize(account, 100, merchant=PUMP, allow_partial=True), 201, authorized=2500)
    expect(api.authorize(account, 100, id=capped["id"], force=True), 201, held=2500)
    expect(api.do(f"{hold}/adjust", total=4200, force=True), 201, held=4200)
    expect(api.do(f"{hold}/capture", amount=4200, force=True), 201, held=0)
    assert not api.all("/v1/exceptions", account=account)


def test_only_one_dollar_at_a_pump_is_a_fuel_check(api):
    account = api.account(20_000)
    expect(api.authorize(account, 101, merchant=PUMP), 201, held=101)
    expect(api.authorize(account, 100, merchant={"mcc": "5541"}), 201, held=100)
    expect(api.authorize(account, 100, merchant=PUMP, capture=True), 201, captured=100)
    expect(api.authorize(api.account(20_000, "EUR"), 100, merchant=PUMP, currency="EUR"), 201, held=100)


PART = {"op": "capture", "amount": 4000, "final": False}


@pytest.mark.parametrize(
    ("later", "balance"),
    [
        ([{"op": "void", "amount": 100}], (20_000, 0)),
        ([{"op": "void", "amount": 50}], (20_000, 0)),
        ([PART], (16_000, 0)),
        ([{"op": "adjust", "total": 5000}, PART], (16_000, 1000)),
        ([{"op": "adjust", "total": 100}, {"op": "void", "amount": 40}], (20_000, 60)),
        ([{"op": "increment", "amount": 500}], (20_000, 600)),
        ([{"op": "increment", "amount": 0}], (20_000, 17_500)),
        ([{"op": "increment", "amount": 4900}, PART], (16_000, 1000)),
        ([{"op": "refund", "amount": 300}], (20_300, 17_500)),
        ([{"op": "authorize", "amount": 100}], (20_000, 17_500)),
        ([{"op": "authorize", "amount": 3000}], (20_000, 3000)),
        ([{"op": "authorize", "amount": 100, "capture": True}], (19_900, 0)),
    ],
)
def test_a_fuel_check_ends_the_same_in_any_order(api, later, balance):
    for order in permutations([{"op": "authorize", "amount": 100, "merchant": PUMP}, *later]):
        account, id = api.account(20_000), fresh("hold")
        shared = {"account": account, "currency": "USD", "force": True, "occurred_at": from_now(minutes=-1)}
        commands = [each | shared | {"id" if each["op"] == "authorize" else "hold": id} for each in order]
        assert {result["status"] for result in api.batch(*commands)} == {201}
        assert api.balance(account) == balance, order


def test_a_processors_fuel_check_is_never_approved_in_part_and_outlasts_the_networks_limit(api):
    def ask(account):
        subject = {"id": fresh("iauth"), "card": api.card(account), "amount": 0, "currency": "usd"}
        subject |= {"approved": False, "status": "pending", "merchant_data": {"category_code": "5542"}}
        asked = {"amount": 100, "currency": "usd", "is_amount_controllable": True}
        event = stripe_event("issuing_authorization.request", **subject, pending_request=asked)
        return subject, to_stripe(api, event, "authorize")

    assert ask(api.account(5000))[1] == {"approved": False}
    subject, answer = ask(api.account(20_000))
    assert answer == {"approved": True}
    to_stripe(
        api, stripe_event("issuing_authorization.created", **subject | {"amount": 100, "approved": True})
    )
    assert round(days(expect(api.get(f"/v1/holds/stripe:{subject['id']}"), 200, held=17_500))) == 35


def test_a_programmes_own_rules_come_first(serve, tmp_path):
    rules = tmp_path / "rules.toml"
    text = """fuel_check_hold = 100
        [[lifetime]]
        network = "Visa"
        countries = ["JPN"]
        mccs = ["5000-5499"]
        days = 30
        [[tolerance]]
        percent = 0
        at_least = {usd = 50}
    """
    rules.write_text(text, encoding="utf-8-sig", newline="\r\n")
    api = serve(NETWORK_RULES=str(rules))
    account = api.account(10_000)
    for country, lasts in ("JP", 30), ("US", 10):
        hold = expect(
            api.authorize(account, 10, network="visa", merchant={"mcc": "5411", "country": country}), 201
        )
        assert days(hold) == lasts
    api.do(f"/v1/holds/{hold['id']}/capture", amount=60, force=True)
    assert grounds(api, hold["id"]) == []
    expect(api.authorize(account, 100, merchant=PUMP), 201, held=100)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"backstop_day = 3", "backstop_day"),
        (b"[[lifetime]]\ndays = 0", "days"),
        (b"[[lifetime]]\ndays = nan", "days"),
        (b"[[lifetime]]\ndays = 1\nmccs = ['5999-5000']", "mccs"),
        (b"[[lifetime]]\ndays = 1\ncountries = ['UK']", "countries"),
        (b"[[tolerance]]\npercent = 1\nchannels = ['web']", "channels"),
        (b"[[lifetime]]\ndays = 1\nnetwork = 'visa.'", "network"),
        (b"days =", "TOML"),
        ("backstop_days = 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_rules_file_is_named(tmp_path, text, named):
    (tmp_path / "rules.toml").write_bytes(text)
    with pytest.raises(SettingsError, match=named):
        _ = Settings({"HOLDS_NETWORK_RULES": str(tmp_path / "rules.toml")}).network_rules


@pytest.mark.parametrize(
    ("status", "amount", "ground"),
    [("reversed", 0, "reversed_authorization"), ("expired", 500, "late_presentment")],
)
def test_a_processors_report_of_the_end_gives_the_ground(api, status, amount, ground):
    payment = {"id": fresh("iauth"), "card": api.card(api.account(1000)), "currency": "usd"}
    report = stripe_event(
        "issuing_authorization.updated", **payment, amount=amount, approved=True, status=status
    )
    to_stripe(api, report | {"created": report["created"] - 60})
    capture = payment | {"id": fresh("ipi"), "authorization": payment["id"], "created": report["created"]}
    to_stripe(api, stripe_event("issuing_transaction.created", **capture, type="capture", amount=-500))
    assert grounds(api, f"stripe:{payment['id']}") == [ground]
