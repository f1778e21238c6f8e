"""The console over HTTP: who gets in, what its pages say, and that they say it as text."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from holds.console.formats import percent
from holds.console.traffic import quantile
from holds.simulator.bank import Booking
from lxml import html

from tests.console_support import (
    IBAN,
    MARKUP,
    Console,
    bank_statement,
    busy_ledger,
    new_key,
    stripe_payment,
    words,
)
from tests.support import API_KEY, eventually, expect, fresh, from_now, locked, serving, sql


@pytest.fixture(scope="module")
def ledger(cluster, tmp_path_factory):
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("console")) as api:
        with Console(api) as console:
            empty = crawl(console)
        yield busy_ledger(api, MARKUP), empty


@pytest.fixture
def scene(ledger):
    return ledger[0]


@pytest.fixture
def console(scene):
    with Console(scene.api) as console:
        yield console


def crawl(console):
    """Every page that links lead to. Of the audit log, which grows as it is read, only the first few."""
    pages, waiting = {}, ["/console"]
    while waiting:
        if (address := waiting.pop()) in pages or ("/audit?" in address and "after=" in address):
            continue
        response = console.page(address)
        is_page = response.headers["content-type"].startswith("text/html")
        pages[address] = response if is_page else None
        if is_page:
            links = html.fromstring(response.text).xpath("//a/@href | //@src | //link/@href")
            targets = [response.url.join(link) for link in links]
            assert {target.netloc for target in targets} == {response.url.netloc}
            waiting += [target.raw_path.decode() for target in targets]
    return {address: response for address, response in pages.items() if response}


def test_every_page_keeps_strangers_words_as_text_and_loads_nothing_foreign(console):
    pages = crawl(console)
    showing = {
        urlsplit(address).path.split("/")[2] for address, page in pages.items() if MARKUP in words(page)
    }
    assert showing >= {
        "holds",
        "accounts",
        "cards",
        "transactions",
        "exceptions",
        "network",
        "suspense",
        "actions",
    }
    for page in pages.values():
        assert "<img src=x" not in page.text
        assert not html.fromstring(page.text).xpath(
            "//@style | //style | //script[text()] | //b | //@onerror"
        )
        policy = page.headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert page.headers["cache-control"] == "no-store"


def test_an_empty_list_says_what_would_be_there(ledger):
    lists = {
        address: page for address, page in ledger[1].items() if not re.search("/audit|/actions", address)
    }
    assert len(lists) > 20
    for address, page in lists.items():
        assert html.fromstring(page.text).xpath("//*[@class='empty']/p | //*[@class='none']"), address


def test_nothing_is_shown_or_done_without_a_session(scene, console):
    with Console(scene.api, key=None) as stranger:
        stranger.headers["Authorization"] = f"Bearer {API_KEY}"
        for path in ("", "/accounts/alice", "/search?q=alice", f"/transactions/{scene.top_up['id']}/proof"):
            assert stranger.get(f"/console{path}").url.path == "/console/login"
        action, fields = console.form("/console/actions/freeze_account", id="alice")
        assert stranger.post(action, data=fields | {"reason": "x"}).url.path == "/console/login"
    expect(scene.api.get("/v1/accounts/alice"), 200, status="active")


def test_logging_in_leads_back_to_the_page_that_was_asked_for_and_nowhere_else(scene):
    with Console(scene.api, key=None) as console:
        landed = console.submit("/console/holds?show=declined", key=f" {API_KEY} ")
        assert landed.url.raw_path == b"/console/holds?show=declined"
        cookie = landed.history[0].headers["set-cookie"].lower()
        assert "httponly" in cookie and "samesite=lax" in cookie and API_KEY not in cookie
        console.follow_redirects = False
        for elsewhere in ("//example.invalid", "https://example.invalid/console", "/console.example.invalid"):
            assert (
                console.submit("/console/login", key=API_KEY, next=elsewhere).headers["location"]
                == "/console"
            )
        action, fields = console.form("/console/login")
        origin = {"Origin": "https://ledger.example.invalid"}
        assert (
            "Secure"
            in console.post(action, data=fields | {"key": API_KEY}, headers=origin).headers["set-cookie"]
        )


def test_a_wrong_key_is_refused_and_audited(scene):
    for key, status in (("wrong", 401), (new_key(scene.api, "operate"), 403)):
        with Console(scene.api, key) as console:
            assert console.landing.status_code == status
            assert key not in console.landing.text
            assert console.get("/console").url.path == "/console/login"
    eventually(lambda: len(scene.api.all("/v1/audit", action="console.login_failed")) == 2)


def test_a_session_ends_with_its_key_with_idleness_and_with_logging_out(scene):
    api = scene.api

    def is_out(console):
        return console.get("/console").url.path == "/console/login"

    with Console(api, new_key(api, "read")) as console:
        assert not is_out(console)
        sql(api.database, "INSERT INTO api_key_revocation SELECT name FROM api_key ON CONFLICT DO NOTHING")
        eventually(lambda: is_out(console))
    with Console(api) as console:
        age = "UPDATE console_session SET used_at = used_at - interval '20 minutes'"
        sql(api.database, age)
        assert not is_out(console)
        sql(api.database, age)
        assert console.get("/console", headers={"X-Refresh": "1"}).url.path == "/console"
        sql(api.database, age)
        assert is_out(console)
    with Console(api) as console:
        cookies = dict(console.cookies)
        [csrf] = html.fromstring(console.landing.text).xpath("//input[@name='csrf']/@value")
        console.post("/console/logout", data={"csrf": csrf})
        assert httpx.get(f"{api.url}/console", cookies=cookies, trust_env=False).status_code == 303


def test_a_form_needs_its_own_session_s_token(scene, console):
    action, fields = console.form("/console/actions/freeze_account", id="alice")
    fields["reason"] = "Forged"
    with Console(scene.api) as other:
        others = other.form("/console/actions/freeze_account", id="alice")[1]["csrf"]
    for token in ("", "é", others):
        assert console.post(action, data=fields | {"csrf": token}).status_code == 403
    assert console.post(action, data=fields, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert console.post("/console/logout").status_code == 403
    assert console.post("/console/login", data={"key": API_KEY}).status_code == 403
    expect(scene.api.get("/v1/accounts/alice"), 200, status="active")


def test_a_key_can_do_in_the_console_only_what_it_can_in_the_api(scene):
    api = scene.api
    with Console(api, new_key(api, "read")) as reader:
        assert not [address for address in crawl(reader) if re.search("/actions|/audit", address)]
        assert reader.get("/console/audit").status_code == 403
        [csrf] = html.fromstring(reader.landing.text).xpath("//input[@name='csrf']/@value")
        fields = {"csrf": csrf, "id": "alice", "reason": "x"}
        assert "lacks the scope operate" in words(reader.post("/console/actions/freeze_account", data=fields))
        assert (
            reader.post(f"/console/settlements/{scene.run['id']}/files/any", data=fields).status_code == 403
        )
    with Console(api, new_key(api, "read", "operate")) as operator:
        assert (
            operator.get("/console/actions/release_hold", params={"id": scene.held.hold_id}).status_code
            == 403
        )
        assert (
            operator.act("assign_item", scene.unknown["id"], account="dana", force="true").status_code == 403
        )
    expect(api.get("/v1/accounts/alice"), 200, status="active")


def test_one_box_finds_any_id(scene, console):
    api, [payout] = scene.api, scene.run["payouts"]
    [message] = api.all("/v1/inbox")
    reference = fresh("order")
    declined = expect(api.authorize("bob", 10**6, external_ref=reference), 402)["hold"]["id"]
    for text, page in {
        " alice ": "accounts/alice",
        "bakery": "accounts/merchant:bakery",
        "ic_bob": "cards/ic_bob",
        scene.declined.id: f"holds/{scene.declined.hold_id}",
        scene.declined.hold_id: f"holds/{scene.declined.hold_id}",
        api.get(f"/v1/holds/{scene.stay.hold_id}").json()["external_ref"]: f"holds/{scene.stay.hold_id}",
        reference: f"holds/{declined}",
        scene.top_up["id"]: f"transactions/{scene.top_up['id']}",
        MARKUP: f"transactions/{scene.top_up['id']}",
        payout["end_to_end_id"]: f"payouts/{payout['id']}",
        message["message_id"]: f"inbox/{message['id']}",
        "ic_stranger": f"inbox/{message['id']}",
    }.items():
        assert console.page("/console/search", q=text).url.path == f"/console/{page}"
    assert "ic_alice" in words(console.page("/console/search", q="ic_a"))
    assert "Nothing has the id “%”" in words(console.page("/console/search", q="%"))
    assert "4242 4242" not in console.page("/console/search", q="4242 4242 4242 4242").text


def test_a_decline_says_how_things_stood_then_and_not_now(scene, console):
    api = scene.api
    account = api.account(5_000)
    card = api.card(account, controls={"per_transaction": 9_000})
    for _ in range(5):
        api.authorize(account, 100)
    poor = stripe_payment(api, card, "ask 4501, confirm")
    for _ in range(7):
        api.do("/v1/deposits", account=account, amount=10_000, currency="USD")
    limited = stripe_payment(api, card, "ask 9001, confirm")
    expect(api.patch(f"/v1/cards/{card}", json={"controls": None}), 200)
    said = words(console.page(f"/console/holds/{poor.hold_id}"))
    assert "could spend 45.00 USD at that moment, and other payments held 5.00 USD" in said
    assert "Per transaction 90.00 USD" in words(console.page(f"/console/holds/{limited.hold_id}"))
    # Stripe's report of our decline neither replaces its reason nor counts as another.
    expect(api.get(f"/v1/holds/{poor.hold_id}"), 200, decline_reason="insufficient_funds")
    assert words(console.page("/console/holds", show="declined")).count(poor.hold_id) == 1
    for page in (f"accounts/{account}", f"cards/{card}", f"holds?account={account}"):
        assert "Insufficient funds 45.01 USD" in words(console.page(f"/console/{page}"))


def test_a_decline_of_an_unknown_card_is_found_in_the_inbox(scene, console):
    payment = stripe_payment(scene.api, fresh("ic"), "ask 700, confirm")
    results = html.fromstring(console.page("/console/search", q=payment.id).text)
    [link] = results.xpath("//td/a/@href")
    assert "Unknown card" in words(console.page(link))


def test_a_statement_names_the_other_side(scene, console):
    payer, payee = scene.api.account(900), scene.api.account()
    expect(scene.api.do("/v1/transfers", source=payer, destination=payee, amount=250, currency="USD"), 201)
    assert f"{payee} -2.50" in words(console.page(f"/console/accounts/{payer}"))
    assert f"{payer} +2.50" in words(console.page(f"/console/accounts/{payee}"))


def test_a_bank_account_that_reconciles_does_not_hide_its_suspense(console):
    said = words(console.page("/console/statements", show="reconciliation"))
    assert "2 items in suspense, which nothing explains yet: 375.00 EUR." in said


def test_a_match_is_suggested_from_behind_a_snapshot(serve):
    api = serve()
    expect(api.do("/v1/bank-accounts", id="main", currency="EUR", name="Programme", iban=IBAN), 201)
    deposit = {"op": "deposit", "account": api.account(currency="EUR"), "currency": "EUR"}
    old = [deposit | {"amount": 777, "occurred_at": from_now(days=-30)}] * 1_010
    api.batch(*old, deposit | {"amount": 777, "occurred_at": from_now(days=-7)}, *old)
    eventually(lambda: len(sql(api.database, "SELECT DISTINCT upto_id FROM balance_snapshot")) == 2)
    expect(api.post("/v1/statements", content=bank_statement(1, 0, Booking(777, text="Transfer"))), 201)
    with Console(api) as console:
        assert "Likely transaction" in words(console.page("/console/suspense"))


def test_the_dashboard_leads_with_what_is_wrong(serve):
    api = serve()
    account = api.account(500)
    api.hold(account, 100)
    with Console(api) as console:
        assert "behind" not in words(console.landing)
        with locked(api.database, account):
            sql(api.database, "UPDATE open_hold SET due_at = now() - interval '2 hours'")
            assert words(console.page("/console")).partition("Dashboard")[0].count("Expiry is 2 h behind")


def test_amounts_have_their_currency_s_decimals(console):
    said = words(console.page("/console/accounts"))
    assert all(amount in said for amount in ("125,000 JPY", "1.500 KWD", "-16.00 USD"))


def test_an_account_as_it_was_and_as_we_knew_it(scene, console):
    account = scene.api.account(1_000)
    before = datetime.now(UTC)
    last_week, yesterday = ((before - timedelta(days)).isoformat() for days in (7, 1))
    scene.api.do("/v1/deposits", account=account, amount=250, currency="USD", occurred_at=last_week)

    def posted(**clocks):
        said = words(console.page(f"/console/accounts/{account}", **clocks))
        return re.search(r"Posted ?([\d.]+)", said)[1], said.count("Deposit")

    assert posted() == ("12.50", 2)
    assert posted(at=yesterday[:16]) == ("2.50", 1)
    assert posted(known_at=before.isoformat()) == ("10.00", 1)
    assert posted(at=yesterday, known_at=before.isoformat()) == ("0.00", 0)


def test_paging_goes_through_a_statement_once_newest_first(scene, console):
    account = scene.api.account()
    deposit = {"op": "deposit", "account": account, "currency": "USD"}
    scene.api.post(
        "/v1/batch", json={"commands": [deposit | {"key": fresh(), "amount": n} for n in range(1, 102)]}
    )
    amounts, links = [], [""]
    while links:
        page = html.fromstring(console.page(f"/console/accounts/{account}{links[0]}").text)
        amounts += page.xpath("//td/span[@class='amount']/text()")
        links = page.xpath("//a[@rel='next']/@href")
    assert amounts == [f"+{n / 100:.2f}" for n in range(101, 0, -1)]


def test_the_dashboard_adds_up_all_nodes(serve):
    one, two = serve(), serve()
    account = one.account(1_000)
    card = one.card(account)
    stripe_payment(one, card, "ask 300")
    stripe_payment(two, card, "ask 800")
    stripe_payment(two, "ic_unknown", "ask 100")
    for api in (one, two):
        api.authorize(account, 50, key="once")
    with Console(one) as console:
        console.base_url = two.url  # One log-in is good at every node.

        def shows():
            for period in ("recent", "hour", "day", "week"):
                said = words(console.page("/console", period=period))
                assert "50.0% 2 approved, 2 declined" in said and "3.50 USD" in said
                assert re.search(r"Insufficient funds ?1", said) and re.search(r"Unknown card ?1", said)

        eventually(shows)


def test_it_can_be_read_while_writes_are_refused(serve):
    with Console(serve(DURABILITY="replicated")) as console:
        assert "This node is refusing writes. No synchronous standby" in words(console.landing)
        assert "Writes refused" in words(console.landing)


def test_a_bad_address_gets_a_page_and_never_a_failure(console):
    sections = "accounts cards holds transactions inbox suspense statements settlements payouts".split()
    for address, status in {
        "/nowhere": 404,
        "/static/..%2Fsite.py": 404,
        "/actions/nothing": 404,
        "/actions/freeze_account": 400,
        "/accounts/alice?at=soon": 400,
        "/accounts/alice?at=0001-01-01T00:00%2B23:00": 400,
        "/search?q=%00": 400,
        "/search?q=%ff%fe": 200,
        f"/search?q={'9' * 2000}": 200,
        f"/holds?after={'9' * 40}&show=x&done=x": 200,
        **{f"/{section}/{id}": 404 for id in ("x", "7", "9" * 30) for section in sections},
    }.items():
        response = console.get(f"/console{address}")
        assert response.status_code == status, address
        assert response.headers["content-type"] == "text/html; charset=utf-8", address


def test_rates_are_not_rounded_to_none_or_all():
    assert [percent(part, 10**6) for part in (0, 1, 999_999, 10**6)] == ["0.00%", "<0.01%", "99.9%", "100.0%"]


def test_quantiles_are_read_from_buckets():
    buckets = Counter({1: 98, 7: 2})  # From 1 to 2 ms, and from 100 to 200.
    assert quantile(buckets, 0.49) == pytest.approx(0.0015)
    assert quantile(buckets, 0.99) == pytest.approx(0.15)
