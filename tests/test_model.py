"""Random histories on the real service, compared with a model; and forced commands in any order."""

import os
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests import model
from tests.support import eventually, expect, fresh, from_now

SEED = int(os.environ.get("MODEL_SEED", "2024"))
EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", "30"))
PATIENT = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))

STATUSES = {None: 201, "not_found": 404} | dict.fromkeys(
    ["insufficient_funds", "account_frozen", "account_closed"], 402
)
START = datetime.now(UTC)

amounts = st.sampled_from([10, 20, 30, 50, 100, 1, 250])
accounts, slots = st.integers(0, 1), st.integers(0, 2)
# False is an ordinary command. A forced one occurred now, or so many minutes ago.
forces = st.sampled_from([False, False, False, True, -1, -2, -3])


def minutes(offset):
    return (START + timedelta(minutes=offset)).isoformat()


class Ledger(RuleBasedStateMachine):
    def __init__(self, api, seen):
        super().__init__()
        self.api, self.seen, self.clock, self.sent, self.has_waited = api, seen, 0, [], False
        self.accounts = [model.Account(), model.Account(credit_limit=40)]
        self.names = [api.account(credit_limit=account.credit_limit) for account in self.accounts]
        self.merchant, self.registered = fresh("merchant"), False
        self.holds, self.ids = {}, {}

    def send(self, path, body, code):
        key = fresh()
        response = self.api.do(path, key, **body)
        self.seen[code] += 1
        if code != "not_found":
            self.sent.append((path, key, body, response))
        return expect(response, STATUSES.get(code, 409), code=code)

    def act(self, slot, action, force, compare=True, **fields):
        """Does the same to a hold of the model's and to the real one."""
        if slot not in self.ids:
            self.start_afresh(slot)
        id, self.clock = self.ids[slot], self.clock + 1
        hold, backdated = self.holds[id], not isinstance(force, bool)
        body = {name: value for name, value in fields.items() if value is not None} | {"force": bool(force)}
        if backdated:
            body["occurred_at"] = minutes(force)
        if force or action == "authorize":
            body |= {"account": self.names[slot % 2], "currency": "USD", "merchant": {"id": self.merchant}}
        if body.pop("expired", False):
            body["expires_at"] = minutes(-60)
        fields.pop("expires_at", None)
        code = getattr(hold, action)(force=bool(force), time=force if backdated else self.clock, **fields)
        if action == "authorize":
            answer = self.send("/v1/holds", body | {"id": id}, code)
        else:
            answer = self.send(f"/v1/holds/{id}/{action}", body, code)
        if compare and not code:
            self.compare(hold, answer)

    def compare(self, hold, answer):
        self.seen[hold.status] += 1
        for name in ("status", "authorized", "held", "captured", "refunded"):
            assert answer[name] == getattr(hold, name), (name, answer)

    @initialize(funds=st.sampled_from([300, 100, 1000]))
    def fund(self, funds):
        for account in (0, 1):
            self.move((None, account), funds, force=False)
        self.act(0, "authorize", False, amount=100)

    @rule(slot=slots)
    def start_afresh(self, slot):
        id = self.ids[slot] = fresh("hold")
        self.holds[id] = model.Hold(self.accounts[slot % 2])
        self.accounts[slot % 2].holds.append(self.holds[id])

    @rule(ends=st.permutations([None, 0, 1]), amount=amounts, force=st.booleans())
    def move(self, ends, amount, force):
        source, destination = (None if end is None else self.names[end] for end in ends[:2])
        if source and destination:
            path, body = "/v1/transfers", {"source": source, "destination": destination}
        else:
            path, body = "/v1/withdrawals" if source else "/v1/deposits", {"account": source or destination}
        code = model.move(*(None if end is None else self.accounts[end] for end in ends[:2]), amount, force)
        self.send(path, body | {"amount": amount, "currency": "USD", "force": force}, code)

    @rule(slot=slots, amount=amounts | st.just(0), allow_partial=st.booleans())
    def open(self, slot, amount, allow_partial):
        self.start_afresh(slot)
        self.act(slot, "authorize", False, amount=amount * 3, allow_partial=allow_partial)

    @rule(slot=slots, force=forces, amount=amounts, expired=st.sampled_from([False, False, False, True]))
    def authorize(self, slot, force, amount, expired):
        self.act(slot, "authorize", force, amount=amount, expired=expired)

    @rule(slot=slots, force=forces, amount=amounts)
    def increment(self, slot, force, amount):
        self.act(slot, "increment", force, amount=amount)

    @rule(slot=slots, force=forces, total=amounts | st.just(0))
    def adjust(self, slot, force, total):
        self.act(slot, "adjust", force, total=total)

    @rule(slot=slots, force=forces, amount=amounts | st.none(), final=st.booleans())
    def capture(self, slot, force, amount, final):
        self.act(slot, "capture", amount and force or False, amount=amount, final=final)

    @rule(slot=slots, force=forces, amount=amounts | st.none())
    def void(self, slot, force, amount):
        self.act(slot, "void", force, amount=amount)

    @rule(slot=slots, force=forces, amount=amounts | st.none())
    def refund(self, slot, force, amount):
        self.act(slot, "refund", amount and force or False, amount=amount)

    @precondition(lambda self: self.ids)
    @rule(force=forces, amount=st.sampled_from([10, 50]))
    def chargeback(self, force, amount):
        self.act(0, "chargeback", force, amount=amount, dispute=f"{self.ids[0]}.{amount}")

    @rule(account=accounts, status=st.sampled_from(["active", "active", "frozen", "closed"]))
    def set_status(self, account, status):
        code = self.accounts[account].set_status(status)
        response = self.api.patch(f"/v1/accounts/{self.names[account]}", json={"status": status})
        expect(response, 409 if code else 200, code=code)

    @precondition(lambda self: not self.registered)
    @rule()
    def register_the_merchant(self):
        self.registered = bool(self.api.merchant(id=self.merchant))

    @precondition(lambda self: not self.has_waited)
    @rule(slot=slots, amount=amounts)
    def let_a_hold_expire(self, slot, amount):
        self.start_afresh(slot)
        self.act(slot, "authorize", False, compare=False, amount=amount, expires_at=from_now(seconds=0.05))
        self.holds[self.ids[slot]].expired = self.has_waited = True
        time.sleep(0.05)
        eventually(self.balances_agree)

    @precondition(lambda self: self.sent)
    @rule(which=st.integers(0, 99), changed=st.booleans())
    def replay(self, which, changed):
        path, key, body, first = self.sent[which % len(self.sent)]
        if changed:
            expect(self.api.do(path, key, **body, external_ref="other"), 422, code="idempotency_conflict")
        else:
            again = self.api.do(path, key, **body)
            assert (again.status_code, again.content) == (first.status_code, first.content)
            assert again.headers["Idempotent-Replayed"] == "true"

    @invariant()
    def balances_agree(self):
        for name, account in zip(self.names, self.accounts, strict=True):
            assert self.api.balance(name) == (account.posted, account.held)

    def teardown(self):
        stored = {hold["id"]: hold for name in self.names for hold in self.api.all("/v1/holds", account=name)}
        assert stored.keys() == {id for id, hold in self.holds.items() if hold.known}
        for id, answer in stored.items():
            self.compare(self.holds[id], answer)
        owed = sum(hold.spent for hold in self.holds.values())
        assert self.api.payable(self.api.merchant(id=self.merchant)) == owed


def test_the_engine_agrees_with_the_model(serve):
    api, seen = serve(), Counter()
    run_state_machine_as_test(
        seed(SEED)(lambda: Ledger(api, seen)),
        settings=settings(PATIENT, max_examples=EXAMPLES, stateful_step_count=40),
    )
    assert seen.keys() >= {"open", "captured", "expired", "voided", "insufficient_funds", "hold_closed"}
    verdict = api.run("verify")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def forced(op, optional=None, **fields):
    return st.fixed_dictionaries(
        {"op": st.just(op), "occurred_at": st.integers(-4, -1).map(minutes), **fields}, optional=optional
    )


merchants, disputes = st.sampled_from(["first", "second", "unregistered"]), st.sampled_from(["d1", "d2"])
expiries = st.sampled_from([minutes(-2.5), minutes(600)])
two_step = st.one_of(
    forced("authorize", {"merchant": merchants, "expires_at": expiries}, amount=amounts),
    forced("capture", {"merchant": merchants}, amount=amounts, final=st.sampled_from([False, False, True])),
    forced("increment", {"expires_at": expiries}, amount=amounts | st.just(0)),
    forced("adjust", total=amounts),
    forced("void", amount=amounts),
    forced("void", {"amount": amounts}),
    forced("refund", {"merchant": merchants}, amount=amounts),
    forced("chargeback", dispute=disputes, amount=amounts),
    forced("chargeback_reversal", dispute=disputes, amount=amounts),
)
one_step = st.one_of(
    forced("authorize", {"merchant": merchants}, amount=amounts, capture=st.booleans()),
    forced("refund", amount=amounts),
)


def outcome(api, commands, together):
    """The cardholder's balances, and what each merchant is owed, once these commands have arrived."""
    account, hold = api.account(100), fresh("hold")
    # Ids break ties between equal authorisations, so they must sort the same way every time.
    names = {name: api.merchant(id=fresh(name)) for name in ("first", "second")} | {"unregistered": fresh()}
    items = []
    for command in commands:
        item = command | {"id" if command["op"] == "authorize" else "hold": hold}
        if "merchant" in item:
            item["merchant"] = {"id": names[item["merchant"]]}
        if "dispute" in item:
            item["dispute"] += hold
        items.append(item | {"force": True, "account": account, "currency": "USD"})
    results = api.batch(*items) if together else [api.batch(item)[0] for item in items]
    assert {result["status"] for result in results} == {201}, results
    return api.balance(account), api.payable(names["first"]), api.payable(names["second"])


@seed(SEED)
@settings(PATIENT, max_examples=EXAMPLES * 3)
@given(
    orders=st.one_of(
        st.lists(two_step, min_size=3, max_size=9),
        st.lists(two_step, min_size=6, max_size=9),
        st.lists(one_step, min_size=2, max_size=4),
    ).flatmap(lambda commands: st.tuples(st.just(commands), st.permutations(commands)))
)
def test_forced_commands_come_to_the_same_in_any_order(api, orders):
    commands, shuffled = orders
    expected = outcome(api, commands, together=False)
    assert outcome(api, commands[::-1], together=True) == expected
    assert outcome(api, shuffled, together=True) == expected
