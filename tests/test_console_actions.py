"""Each action of the console needs a reason, happens once however often it is sent, and is audited."""

from pathlib import Path

import pytest
from holds.console.actions import ACTIONS
from holds.simulator.bank import Booking
from lxml import html

from tests.console_support import Console, bank_statement, busy_ledger, words
from tests.support import at_once, eventually, expect, fresh, serving

CLICKS = 3


@pytest.fixture(scope="module")
def scene(cluster, tmp_path_factory):
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("actions")) as api:
        yield busy_ledger(api)
        verdict = api.run("verify")
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr


@pytest.fixture
def console(scene):
    with Console(scene.api) as console:
        yield console


@pytest.fixture
def hammer(scene, console):
    """Sends one form several times at once and then again, and returns the one notice that all get."""

    def hammer(name, id=None, query=None, files=None, **typed):
        action, fields = console.form(
            f"/console/actions/{name}", **({"id": id} if id else {}) | (query or {})
        )
        fields |= typed | {"reason": fresh("Ticket")}

        def send():
            return console.post(action, data=fields, files=files)

        answers = [*at_once(*[send] * CLICKS), send()]
        assert [answer.status_code for answer in answers] == [200] * len(answers), words(answers[0])
        [notice] = {html.fromstring(answer.text).xpath("string(//*[@role='status'])") for answer in answers}
        logged = scene.api.all("/v1/audit", action=f"console.{name}")
        [entry] = [entry for entry in logged if entry["detail"]["reason"] == fields["reason"]]
        assert (entry["actor"], entry["subject"]) == ("first-key", id)
        return notice

    return hammer


def test_freezing_and_blocking(scene, hammer, console):
    api = scene.api
    account = api.account(1_000)
    card = api.card(account)
    for stop, resume, id, code in (
        ("freeze_account", "unfreeze_account", account, "account_frozen"),
        ("block_card", "unblock_card", card, "card_blocked"),
    ):
        hammer(stop, id)
        expect(api.do("/v1/holds", card=card, amount=1, currency="USD"), 402, code=code)
        hammer(resume, id)
        expect(api.do("/v1/holds", card=card, amount=1, currency="USD"), 201)
    assert len(api.all(f"/v1/accounts/{account}/history")) == 3
    assert "Status: frozen" in words(console.page(f"/console/accounts/{account}"))


def test_an_old_form_does_not_undo_what_was_done_since(scene, console):
    account = scene.api.account()
    action, fields = console.form("/console/actions/freeze_account", id=account)
    console.post(action, data=fields | {"reason": "Fraud"})
    console.act("unfreeze_account", account)
    console.post(action, data=fields | {"reason": "Fraud"})
    expect(scene.api.get(f"/v1/accounts/{account}"), 200, status="active")
    scene.api.patch(f"/v1/accounts/{account}", json={"status": "closed"})
    assert console.post(action, data=fields | {"reason": "Again"}).status_code == 409
    expect(scene.api.get(f"/v1/accounts/{account}"), 200, status="closed")


@pytest.mark.parametrize("reason", ["", "  ", "x" * 256, "Card 4242424242424242", "a\0b"], ids=len)
def test_nothing_is_done_without_a_fit_reason(scene, console, reason):
    assert console.act("freeze_account", "alice", reason=reason).status_code == 400
    expect(scene.api.get("/v1/accounts/alice"), 200, status="active")


def test_an_oversized_form_is_refused(console):
    assert console.act("freeze_account", "alice", reason="x" * 20_000).status_code == 413


def test_releasing_a_hold_and_reversing_a_transaction(scene, hammer):
    api = scene.api
    account = api.account(1_000)
    hold = expect(api.authorize(account, 400), 201)
    deposit = expect(api.do("/v1/deposits", account=account, amount=70, currency="USD"), 201)
    assert hammer("release_hold", hold["id"]) == "The hold is released."
    hammer("reverse_transaction", deposit["id"])
    assert api.balance(account) == (1_000, 0)


def test_the_inbox(scene, hammer):
    api = scene.api
    [message], account = api.all("/v1/inbox"), api.account(1_000)
    assert hammer("dismiss_message", message["id"]) == "The message is dismissed."
    assert hammer("retry_message", message["id"]) == "It was tried, and it still waits."
    assert (
        hammer("assign_message", message["id"], kind="account", target=account) == "The message is applied."
    )
    assert api.balance(account) == (300, 0)


def test_linking_a_capture_to_its_suggested_hold(scene, hammer, console):
    page = html.fromstring(console.page("/console/exceptions", show="unmatched").text)
    [link] = page.xpath("//a[text()='Link']/@href")
    query = dict(console.page(link).url.params)
    assert scene.api.balance("alice")[1] == 1_999
    hammer("link_capture", query.pop("id"), query)
    assert scene.api.balance("alice")[1] == 0


def test_reassigning_what_is_owed_to_the_network(scene, hammer, console):
    api, id = scene.api, fresh("till")
    account, first, second = api.account(10_000, "GBP"), api.merchant("GBP"), api.merchant("GBP")
    holds = [
        api.authorize(account, n, currency="GBP", capture=True, merchant={"id": id}) for n in (100, 20, 3)
    ]
    assert f"{id} 3 1.23 GBP" in words(console.page("/console/network"))
    hammer("reassign_payment", holds[0].json()["id"], to=first)
    assert (
        hammer("reassign_merchant", id, {"currency": "GBP"}, to=second)
        == f"Reassigned 2 payments to {second}."
    )
    assert (api.payable(first), api.payable(second)) == (100, 23)
    assert id not in words(console.page("/console/network"))


def test_a_refusal_keeps_the_form_and_is_audited(scene, console):
    id = scene.unknown["id"]
    refused = console.act("assign_item", id, account="nobody", reason="Her receipt")
    assert refused.status_code == 404
    form = html.fromstring(refused.text).xpath("//main//form")[0]
    assert (form.fields["account"], form.fields["reason"]) == ("nobody", "Her receipt")
    assert form.xpath("string(*[@role='alert'])")
    eventually(lambda: scene.api.all("/v1/audit", action="console.assign_item.refused"))


def test_clearing_suspense_and_putting_it_back(scene, hammer):
    api, id = scene.api, scene.unknown["id"]
    before, suspense = api.balance("dana")[0], api.get("/v1/suspense").json()["balances"]["EUR"]
    hammer("assign_item", id, account="dana")
    assert api.balance("dana")[0] == before + 7_500
    hammer("unmatch_item", id)
    assert api.balance("dana")[0] == before
    hammer("write_off_item", id)
    hammer("match_item", scene.suggested["id"], kind="transaction", target=scene.top_up["id"])
    assert api.get("/v1/suspense").json()["balances"].get("EUR", 0) == suspense - 37_500


def test_settling_and_handing_out_the_file(scene, hammer, console):
    api = scene.api
    assert hammer("make_files", scene.run["id"]) == "The run has 1 file."
    assert "holds_unsent_payouts 1.0" in api.get("/metrics").text
    assert b"NL91ABNA0417164300" in console.submit(f"/console/settlements/{scene.run['id']}").content
    assert "holds_unsent_payouts 0.0" in api.get("/metrics").text
    hammer("reject_payout", scene.run["payouts"][0]["id"])
    assert "1 payout" in words(console.page("/console/actions/settle"))
    assert hammer("settle") == "The run made 1 payout."
    assert len(api.all("/v1/settlements")) == 2

    payout = api.all("/v1/payouts", merchant="bakery")[-1]
    out = Booking(-payout["amount"], payout["end_to_end_id"])
    back = Booking(payout["amount"], payout["end_to_end_id"], return_reason="AC04")
    notice = hammer(
        "upload_statement", files={"file": ("Auszug März.xml", bank_statement(2, 137_500, out, back))}
    )
    assert notice.startswith("Imported 2 new lines: 2 matched")
    assert api.all("/v1/statements")[-1]["file_name"] == "Auszug März.xml"
    assert hammer("resume_payouts", payout["id"]) == "The merchant's payouts are resumed."


def test_an_upload_arrives_byte_for_byte(scene, console):
    content = "Date;Text;Amount\r\n2024-07-01;Gebühr;12,50-".encode("cp1252")
    before = scene.api.all("/v1/statements")
    path, typed = "/console/actions/upload_statement", {"reason": "Checking", "dry_run": "true"}
    refused = console.submit(path, files={"file": ("a.csv", content)}, **typed)
    assert refused.status_code == 400 and "encoding" in words(refused)
    checked = console.submit(path, files={"file": ("a.csv", content)}, encoding="cp1252", **typed)
    assert "1 line, net -12.50 EUR" in words(checked)
    assert "Choose a file" in words(console.submit(path, files={"other": ("a", b"")}, **typed))
    assert scene.api.all("/v1/statements") == before


def test_every_action_is_tested_here():
    assert not [name for name in ACTIONS if f'"{name}"' not in Path(__file__).read_text()]
