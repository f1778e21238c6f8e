"""A payment that is cut in two by an import ends as it would have without one."""

import json
import time
from datetime import UTC, datetime

import pytest
from holds.settings import Settings
from holds.simulator import PAYMENTS, SCENARIOS, Action, play, send, steps
from holds.simulator.lifecycle import QUESTIONS

from tests.support import expect, fresh

FUNDS = 10_000


class Cut:
    """One lifecycle, twice. The control is all on this ledger; the other begins on an old system."""

    def __init__(self, api, kind, before, after, as_of):
        self.api, self.after = api, after
        self.name = f"{', '.join(map(str, before))} | {', '.join(map(str, after))}"
        self.control_account, self.account, self.card = api.account(FUNDS), fresh("account"), fresh("card")
        settings = Settings(api.variables)
        self.control, self.payment = kind(settings, api.card(self.control_account)), kind(settings, self.card)
        self.control.started = self.payment.started = as_of - 30
        self.old, self.faults = [], []
        for played in play(api, self.control, before):
            self.old += [each for each in self.payment.deliveries([played.step]) if not each.is_question]
            self.payment.answer = self.control.answer
        self.control.started = self.payment.started = as_of
        self.posted, self.held = api.balance(self.control_account)

    def other_ids(self):
        """Each of Marqeta's messages names the one before it, and not always the first."""
        bodies = (json.loads(each.body) for each in self.old if self.payment.processor == "marqeta")
        return " ".join(each["token"] for body in bodies for each in body["transactions"])

    def redeliver(self):
        for delivery in self.old:
            assert send(self.api, delivery).is_success
        self.compare("a redelivery")

    def finish(self):
        for control, _ in zip(
            *(play(self.api, each, self.after) for each in (self.control, self.payment)), strict=True
        ):
            self.compare(control.step)

    def compare(self, step):
        ours, right = self.api.balance(self.account), self.api.balance(self.control_account)
        if ours != right:
            self.faults.append(f"{self.name}: {ours} after {step}, not {right}")


def cuts(kind):
    for text in SCENARIOS.values():
        whole = steps(text)
        if not kind.lacks & {step.action for step in whole}:
            for at in range(1, len(whole) + 1):
                if whole[at - 1].action not in QUESTIONS:
                    yield whole[:at], whole[at:]


@pytest.mark.parametrize("processor", PAYMENTS)
def test_no_movement_is_posted_twice_and_none_is_lost(api, tmp_path, processor):
    as_of = int(time.time()) - 120
    kind = PAYMENTS[processor]
    distinct = {str(cut): cut for cut in cuts(kind)}.values()
    payments = [Cut(api, kind, before, after, as_of) for before, after in distinct]
    files = {
        "accounts": ["id,currency,balance", *(f"{each.account},USD,{each.posted}" for each in payments)],
        "cards": ["token,account", *(f"{each.card},{each.account}" for each in payments)],
        "holds": ["id,processor,card,amount,other_ids"]
        + [
            f"{each.payment.id},{processor},{each.card},{each.held},{each.other_ids()}"
            for each in payments
            if each.held
        ],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    done = api.run(
        "import",
        f"--as-of={datetime.fromtimestamp(as_of, UTC).isoformat()}",
        "--units=minor",
        *(f"--{name}={tmp_path / name}" for name in files),
    )
    assert done.returncode == 0, done.stderr

    for number, each in enumerate(payments):
        each.compare("the import")
        # A dispute names only its capture, which the ledger knows once that has been delivered.
        if number % 2 or any(step.action == Action.CHARGEBACK for step in each.after):
            each.redeliver()
        each.finish()
        each.redeliver()
    assert [each.faults[0] for each in payments if each.faults] == []


def test_a_movement_from_before_is_listed_for_a_person_to_check(api, tmp_path):
    account, hold = fresh("account"), fresh("hold")
    (tmp_path / "accounts").write_text(f"id,currency,balance\n{account},USD,50.00")
    assert (
        api.run("import", "--as-of=2024-07-01T02:00:00+02:00", "--accounts", tmp_path / "accounts").returncode
        == 0
    )
    capture = {"account": account, "currency": "USD", "amount": 700, "force": True}

    expect(api.do(f"/v1/holds/{hold}/capture", **capture, occurred_at="2024-06-30T23:59:59Z"), 201)
    assert api.balance(account) == (5000, 0)
    listed = api.all("/v1/exceptions", account=account)
    assert [(each["reason"], each["amount"]) for each in listed] == [("before_import", 700)]
    expect(api.authorize(account, 100, occurred_at="2024-06-30T23:59:59Z"), 409, code="before_import")

    expect(api.do(f"/v1/holds/{hold}/capture", **capture, occurred_at="2024-07-01T00:00:00Z"), 201)
    assert api.balance(account) == (4300, 0)


def test_a_top_up_from_before_waits_in_the_inbox(api, tmp_path):
    account = fresh("account")
    (tmp_path / "accounts").write_text(f"id,currency,balance\n{account},USD,50.00")
    assert (
        api.run("import", "--as-of=2024-07-01T00:00:00Z", "--accounts", tmp_path / "accounts").returncode == 0
    )
    for created in (1719791999, 1719792000):
        paid = {
            "id": fresh("pi"),
            "amount_received": 900,
            "currency": "usd",
            "metadata": {"holds_account": account},
        }
        event = {
            "id": fresh("evt"),
            "type": "payment_intent.succeeded",
            "created": created,
            "livemode": False,
        }
        body = json.dumps(event | {"data": {"object": paid}}).encode()
        assert send(api, PAYMENTS["stripe"].signed(Settings(api.variables), "events", body)).is_success
    assert api.balance(account) == (5900, 0)
    assert [item["reason"] for item in api.all("/v1/inbox") if account in item["detail"]] == ["before_import"]
