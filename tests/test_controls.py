"""Spend controls."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import asyncpg
import pytest
from holds.cards.facts import Fact
from holds.cards.usage import Usage, tally
from holds.parsing import parse, parse_patch
from holds.profiles import CardProfile
from holds.verify.usage import wrong_usage

from tests.support import eventually, expect, fresh, sql

# It is about noon there, so no test runs across midnight.
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+}"


def limited(api, funds=100_000, **controls):
    return api.card(api.account(funds), controls={"time_zone": ZONE} | controls)


def spend(api, card, amount, **fields):
    return api.do("/v1/holds", **{"card": card, "amount": amount, "currency": "USD"} | fields)


def held(api, card, amount, **fields):
    return "/v1/holds/" + expect(spend(api, card, amount, **fields), 201)["id"]


def change(api, card, **fields):
    expect(api.patch(f"/v1/cards/{card}", json=fields), 200)


def used(api, card):
    usage = expect(api.get(f"/v1/cards/{card}/usage"), 200)
    return usage["daily"]["used"], usage["monthly"]["used"]


@pytest.mark.parametrize("limit", ["per_transaction", "daily", "monthly"])
def test_a_limit_covers_increments_adjustments_and_one_step_captures(api, limit):
    card = limited(api, **{limit: 1000})
    expect(spend(api, card, 1001), 402, code="limit_exceeded")
    expect(spend(api, card, 1001, capture=True), 402, code="limit_exceeded")
    hold = held(api, card, 600)
    expect(api.do(f"{hold}/capture", amount=100, final=False), 201)
    expect(api.do(f"{hold}/increment", amount=401), 402, code="limit_exceeded")
    expect(api.do(f"{hold}/adjust", total=1001), 402, code="limit_exceeded")
    expect(api.do(f"{hold}/increment", amount=400), 201, authorized=1000)
    assert spend(api, card, 1).status_code == (201 if limit == "per_transaction" else 402)
    expect(spend(api, card, 0), 201)
    expect(api.do(f"{hold}/capture"), 201, captured=1000)


def test_voids_expiries_and_smaller_captures_give_allowance_back_and_refunds_do_not(api):
    card = limited(api, daily=1000)
    hold = held(api, card, 1000)
    api.do(f"{hold}/void", amount=100)
    assert used(api, card) == (900, 900)
    api.do(f"{hold}/capture", amount=300)
    api.do(f"{hold}/refund")
    assert used(api, card) == (300, 300)
    held(api, card, 700, expires_at=(datetime.now(UTC) + timedelta(seconds=1)).isoformat())
    eventually(lambda: used(api, card) == (300, 300))
    expect(spend(api, card, 701), 402)
    expect(spend(api, card, 700), 201)


def test_partial_approval_stops_at_the_lowest_of_funds_and_limits(api):
    card = limited(api, 900, per_transaction=500, daily=800)
    expect(spend(api, card, 2000, allow_partial=True), 201, authorized=500)
    expect(spend(api, card, 2000, allow_partial=True), 201, authorized=300)
    expect(spend(api, card, 50, allow_partial=True), 402, code="limit_exceeded")
    change(api, card, controls={"daily": 5000})
    expect(spend(api, card, 2000, allow_partial=True), 201, authorized=100)


def test_forced_spend_passes_counts_and_is_listed(api):
    card = limited(api, daily=100, blocked_mccs=["7995"])
    hold = expect(spend(api, card, 500, force=True, merchant={"mcc": "7995"}), 201)["id"]
    reasons = [each["reason"] for each in api.all("/v1/exceptions", hold=hold)]
    assert reasons == ["merchant_blocked", "limit_exceeded"]
    expect(spend(api, card, 1), 402, code="limit_exceeded")
    expect(api.do(f"/v1/holds/{hold}/capture"), 201, captured=500)


def test_only_forced_spend_can_be_backdated_out_of_a_period(api):
    card, long_ago = limited(api, daily=1000), (datetime.now(UTC) - timedelta(40)).isoformat()
    old = held(api, card, 700, force=True, occurred_at=long_ago)
    held(api, card, 1000, occurred_at=long_ago)
    api.do(f"{old}/void")
    assert used(api, card) == (1000, 1000)
    expect(spend(api, card, 1, occurred_at=long_ago), 402)


def test_a_new_limit_counts_earlier_spend_on_every_account_of_the_card(api):
    first, second = api.account(10_000), api.account(10_000)
    card, other = api.card(first), api.card(first)
    old = held(api, card, 300)
    held(api, other, 5000)
    change(api, card, account=second)
    held(api, card, 200, capture=True)
    assert not sql(api.database, "SELECT FROM card_usage JOIN card USING (family_id) WHERE token = $1", card)
    change(api, card, controls={"daily": 600, "time_zone": ZONE})
    expect(spend(api, card, 101), 402)
    change(api, card, account=api.account(10_000))
    expect(spend(api, card, 101), 402)
    api.do(f"{old}/void")
    held(api, card, 400)
    change(api, card, controls={"daily": None})
    held(api, card, 1000)
    change(api, card, controls={"monthly": 1650})
    expect(spend(api, card, 100, allow_partial=True), 201, authorized=50)


def test_replacements_inherit_controls_and_share_usage(api):
    lost = limited(api, daily=1000, blocked_mccs=["7995"])
    hold = held(api, lost, 700)
    new = api.card(api.account(10_000), replaces=api.card(api.account(), replaces=lost))
    expect(spend(api, new, 1, merchant={"mcc": "7995"}), 402, code="merchant_blocked")
    expect(spend(api, new, 301), 402, code="limit_exceeded")
    held(api, new, 300)
    expect(spend(api, lost, 1), 402)
    change(api, lost, controls=None, status="blocked")
    api.do(f"{hold}/void")
    assert used(api, new) == (300, 300)


def test_a_replacement_with_limits_of_its_own_counts_the_lost_cards_spend(api):
    account = api.account(10_000)
    lost = api.card(account)
    hold = held(api, lost, 700)
    new = api.card(account, replaces=lost, controls={"daily": 1000, "time_zone": ZONE})
    expect(spend(api, new, 301), 402)
    api.do(f"{hold}/void", amount=1)
    expect(spend(api, new, 301), 201)


def test_spend_in_another_currency_is_not_counted(api):
    card = limited(api, daily=1000)
    hold = held(api, card, 700)
    change(api, card, account=api.account(10_000, "JPY"))
    held(api, card, 1000, currency="JPY")
    api.do(f"{hold}/void")
    expect(spend(api, card, 1, currency="JPY"), 402, code="limit_exceeded")


def test_a_card_has_its_own_limits_back_when_its_replacement_in_another_currency_drops_them(api):
    old = limited(api, daily=1000)
    held(api, old, 700)
    new = api.card(api.account(10_000, "JPY"), replaces=old)
    change(api, new, controls={"daily": None})
    held(api, old, 300)
    expect(spend(api, old, 1), 402, code="limit_exceeded")


@pytest.mark.parametrize(
    ("controls", "merchant", "status"),
    [
        ({"allowed_mccs": ["5411"]}, {"mcc": "5411"}, 201),
        ({"allowed_mccs": ["5411"]}, {"mcc": "5812"}, 402),
        ({"allowed_mccs": ["5411"]}, None, 402),
        ({"allowed_mccs": ["5411"], "blocked_mccs": ["5411"]}, {"mcc": "5411"}, 402),
        ({"blocked_mccs": ["7995"]}, None, 201),
        ({"blocked_countries": ["DE"]}, {"country": "deu"}, 402),
        ({"blocked_countries": ["aut"]}, {"country": "AT"}, 402),
        ({"blocked_countries": ["AUT"]}, {"country": "AU"}, 201),
        ({"blocked_countries": ["XK"]}, {"country": "XKX"}, 402),
        ({"blocked_countries": ["DE"]}, {"country": "ZZ"}, 201),
    ],
)
def test_merchant_lists(api, controls, merchant, status):
    body = expect(spend(api, limited(api, **controls), 0, merchant=merchant), status)
    assert body.get("code") == (None if status == 201 else "merchant_blocked")


def test_a_merchant_blocked_later_can_capture_but_not_increment(api):
    card = limited(api)
    hold = held(api, card, 100, merchant={"mcc": "7011"})
    change(api, card, controls={"blocked_mccs": ["7011"]})
    expect(api.do(f"{hold}/increment", amount=1), 402, code="merchant_blocked")
    expect(api.do(f"{hold}/capture"), 201)


@pytest.mark.parametrize(
    "controls",
    [{"time_zone": "Mars/Base"}, {"time_zone": "../x"}, {"time_zone": ""}, {"blocked_countries": ["UK"]}],
)
def test_bad_controls_are_refused_by_name(api, controls):
    response = api.do("/v1/cards", token=fresh("card"), account=api.account(), controls=controls)
    assert next(iter(controls)) in expect(response, 400)["detail"]


def test_usage_says_what_is_left_and_until_when(api):
    card = limited(api, daily=1000)
    held(api, card, 400)
    usage = expect(api.get(f"/v1/cards/{card}/usage"), 200, currency="USD", time_zone=ZONE)
    midnight = datetime.now(ZoneInfo(ZONE)).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(1)
    assert datetime.fromisoformat(usage["daily"].pop("resets_at")) == midnight
    assert usage["daily"] == {"limit": 1000, "used": 400, "remaining": 600}
    expect(api.get("/v1/cards/nothing/usage"), 404)


def test_periods_begin_at_local_midnight_and_a_fall_undoes_the_latest_rise():
    def fact(kind, time, held):
        at = datetime.fromisoformat(time + "Z")
        return Fact(0, 0, 0, held, at, at, None, None, 0, None, None, *[False] * 4, "h", kind, "", "")

    # New York's clocks went forward on 10 March 2024, so that day ran from 05:00 to 04:00 UTC.
    zone, now = "America/New_York", datetime.fromisoformat("2024-03-11T03:59Z")
    facts = [
        fact("authorize", "2024-03-01T04:59", 100),
        fact("increment", "2024-03-10T04:59", 120),
        fact("increment", "2024-03-10T05:00", 123),
    ]
    usage = tally(1, [facts], now, zone)
    assert (usage.daily, usage.monthly) == (3, 23)
    assert usage.at(now, zone) == usage.at(now - timedelta(2), zone) == usage
    assert usage.at(now + timedelta(minutes=1), zone) == Usage(1, 0, 0, 23, usage.day + timedelta(1))
    assert usage.at(now + timedelta(22), zone).monthly == 0
    voided = tally(1, [[*facts, fact("void", "2024-03-10T12:00", 110)]], now, zone)
    assert (voided.daily, voided.monthly) == (0, 10)


def test_a_limit_is_exact_across_processes_and_accounts(serve, database):
    one, two = serve(), serve()
    lost = limited(one, daily=2050)
    new = one.card(one.account(100_000), replaces=lost)

    def attempt(number):
        api, card, key = (one, two)[number % 2], (lost, new)[number // 2 % 2], fresh("key")
        while (status := spend(api, card, 100, key=key).status_code) == 503:
            pass
        return status

    with ThreadPoolExecutor(16) as threads:
        assert Counter(threads.map(attempt, range(60))) == {201: 20, 402: 40}
    assert one.run("verify").returncode == 0

    sql(
        database,
        "INSERT INTO card_usage SELECT family_id, sequence + 1, 0, monthly, day FROM card_usage"
        " ORDER BY sequence DESC LIMIT 1",
    )
    verdict = one.run("verify")
    assert verdict.returncode == 1
    assert lost in verdict.stdout + verdict.stderr


@pytest.mark.parametrize("seed", range(3))
async def test_totals_follow_any_mix_of_spending_and_changes_in_one_batch(node, database, seed):
    chance = random.Random(seed)
    cards, holds = ["c0"], ["h0"]

    def request(op, target=None, **fields):
        return parse(op, fields, target, fresh("key"), "test")

    def step():
        card, hold, amount = chance.choice(cards), chance.choice(holds), chance.randint(1, 99)
        account, roll = chance.choice("abc"), chance.random()
        if roll < 0.04:
            cards.append(fresh("card"))
            return request("create_card", token=cards[-1], account=account, replaces=card)
        if roll < 0.2:
            limits = {"daily": chance.choice([None, 3000]), "time_zone": chance.choice([ZONE, "Asia/Tokyo"])}
            patch = chance.choice([{"account": account}, {"controls": limits}, {"controls": None}])
            return parse_patch(CardProfile, card, patch, "test")
        if roll < 0.6:
            holds.append(fresh("hold"))
            return request("authorize", id=holds[-1], card=card, amount=amount, currency="USD")
        op = chance.choice(["void", "capture", "increment", "refund"])
        return request(op, hold, amount=amount, force=chance.random() < 0.5)

    accounts = [request("create_account", id=id, currency="USD", credit_limit=10**6) for id in "abc"]
    await node.engine.submit_in_order([*accounts, request("create_card", token="c0", account="a")])
    connection = await asyncpg.connect(database)
    for _ in range(20):
        parcels = [node.engine.submit_in_order([step() for _ in range(5)]), node.engine.submit(step())]
        several, one = await asyncio.gather(*parcels)
        assert 500 not in [outcome.status for outcome in (*several, one)]
        assert await wrong_usage(connection) is None
    assert await connection.fetchval("SELECT count(*) FROM card_usage")
    await connection.close()


def test_creating_a_replacement_again_is_harmless_after_the_lost_card_changes(api):
    account = api.account()
    lost = api.card(account, controls={"daily": 100})
    body = {"token": fresh("card"), "account": account, "replaces": lost}
    expect(api.do("/v1/cards", **body), 201, controls={"daily": 100})
    expect(api.patch(f"/v1/cards/{lost}", json={"controls": {"daily": 0}}), 200)
    expect(api.do("/v1/cards", **body), 201, controls={"daily": 100})
    expect(api.do("/v1/cards", **body, controls={"daily": 5}), 409, code="already_exists")
