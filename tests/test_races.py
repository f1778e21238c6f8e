"""Requests that race, through two services on one database."""

from collections import Counter
from functools import partial

import pytest

from tests.support import at_once, eventually, expect, fresh, from_now, locked, serving


@pytest.fixture(scope="module")
def nodes(api, tmp_path_factory):
    with serving(api.database, tmp_path_factory.mktemp("second")) as second:
        yield api, second


def race(nodes, count, path, key=None, **body):
    return at_once(*(partial(nodes[n % 2].do, path, key, **body) for n in range(count)))


def codes(responses):
    return Counter(response.json().get("code") for response in responses)


@pytest.mark.parametrize("together", [False, True])
def test_open_holds_count_against_the_funds(api, nodes, together):
    a = api.account(5000)
    calls = [partial(nodes[n % 2].authorize, a, 1000) for n in range(6)]
    answers = at_once(*calls) if together else [call() for call in calls]
    assert codes(answers) == {None: 5, "insufficient_funds": 1}
    assert api.balance(a) == (5000, 5000)
    for answer in answers:
        if answer.is_success:
            expect(api.do(f"/v1/holds/{answer.json()['id']}/capture"), 201)
    assert api.balance(a) == (0, 0)


def test_the_first_spend_on_a_new_account_takes_the_lock(api, nodes):
    for _ in range(5):
        body = {"card": api.card(api.account(credit_limit=200)), "amount": 200, "currency": "USD"}
        assert codes(race(nodes, 2, "/v1/holds", **body)) == {None: 1, "insufficient_funds": 1}


def test_partial_captures_do_not_read_the_same_remainder(api, nodes):
    hold = api.hold(api.account(1000), 1000)
    assert codes(race(nodes, 10, f"{hold}/capture", amount=300, final=False)) == {None: 3, "exceeds_hold": 7}
    expect(api.get(hold), 200, captured=900, held=100)


@pytest.mark.parametrize("due_in_ms", [0, 15, 30, 60, 500])
def test_of_a_capture_a_release_and_expiry_only_one_wins(api, nodes, due_in_ms):
    a = api.account(1000)
    hold = api.hold(a, 1000, expires_at=from_now(milliseconds=due_in_ms))
    capture, void = at_once(partial(nodes[0].do, f"{hold}/capture"), partial(nodes[1].do, f"{hold}/void"))
    assert codes([capture, void]) in ({None: 1, "hold_closed": 1}, {"hold_closed": 2})
    eventually(lambda: api.balance(a) == (0 if capture.is_success else 1000, 0))
    status = "captured" if capture.is_success else "voided" if void.is_success else "expired"
    assert all(status in loser.json()["detail"] for loser in (capture, void) if not loser.is_success)
    assert [event["status"] for event in api.all(f"{hold}/events") if not event["held"]] == [status]


def test_money_goes_back_once(api, nodes):
    a = api.account(700)
    assert codes(race(nodes, 4, f"{api.hold(a, 700, capture=True)}/refund")) == {
        None: 1,
        "exceeds_captured": 3,
    }
    assert api.balance(a) == (700, 0)
    for source in (a, "system:fees:USD"):  # No account is locked for the second.
        body = {"source": source, "destination": "system:losses:USD", "amount": 700, "currency": "USD"}
        path = f"/v1/transactions/{expect(api.do('/v1/transfers', **body), 201)['id']}/reverse"
        assert codes(race(nodes, 4, path)) == {None: 1, "already_reversed": 3}
    assert api.balance(a) == (700, 0)


def test_duplicates_on_two_nodes_get_one_answer(api, nodes):
    for account in (api.account(), f"merchant:{api.merchant()}"):
        answers = race(nodes, 20, "/v1/deposits", fresh(), account=account, amount=5, currency="USD")
        assert len({(answer.status_code, answer.content) for answer in answers}) == 1
        assert api.balance(account) == (5, 0)


@pytest.mark.parametrize(("shared", "code"), [("id", "already_exists"), ("key", "idempotency_conflict")])
def test_one_id_or_key_on_different_accounts_is_taken_once(api, nodes, shared, code):
    accounts, same = [api.account(5) for _ in range(6)], {shared: fresh()}
    answers = at_once(*(partial(nodes[n % 2].authorize, a, 5, **same) for n, a in enumerate(accounts)))
    assert codes(answers) == {None: 1, code: 5}
    assert sum(api.balance(a)[1] for a in accounts) == 5


def test_an_account_is_created_once(api, nodes):
    id = fresh()
    assert codes(race(nodes, 8, "/v1/accounts", id=id, currency="USD")) == {None: 8}
    assert len(api.all(f"/v1/accounts/{id}/history")) == 1


def test_opposite_transfers_and_batches_do_not_deadlock(api, nodes):
    ring = [api.account(100) for _ in range(3)]
    transfers = [
        {"op": "transfer", "source": a, "destination": b, "amount": 1, "currency": "USD"}
        for a in ring
        for b in ring
        if a != b
    ]
    batches = [*([each] for each in transfers * 5), transfers * 5, transfers[::-1] * 5]
    results = at_once(*(partial(nodes[n % 2].batch, *batch) for n, batch in enumerate(batches)))
    assert {result["status"] for batch in results for result in batch} == {201}
    assert [api.balance(a) for a in ring] == [(100, 0)] * 3


def test_closing_and_spending_cannot_both_win(api, nodes):
    for _ in range(5):
        a = api.account(credit_limit=10)
        close = partial(nodes[0].patch, f"/v1/accounts/{a}", json={"status": "closed"})
        outcome = codes(at_once(close, partial(nodes[1].authorize, a, 10)))
        assert outcome in ({None: 1, "account_closed": 1}, {None: 1, "account_in_use": 1})


def test_a_locked_account_holds_up_only_itself(api):
    stuck, free, key = api.account(100), api.account(100), fresh()
    for account in (stuck, free):
        api.hold(account, 50, expires_at=from_now(seconds=1))

    def carry_on():
        eventually(lambda: api.balance(free) == (101, 0))
        return [api.authorize(free, 1) for _ in range(20)]

    deposits = [{"op": "deposit", "account": a, "amount": 1, "currency": "USD"} for a in (stuck, free)]
    with locked(api.database, stuck):
        waiting, batch, others = at_once(
            partial(api.authorize, stuck, 10, key=key), partial(api.batch, *deposits), carry_on
        )
    assert (codes([waiting]), codes(others)) == ({"unavailable": 1}, {None: 20})
    assert [result["status"] for result in batch] == [503, 201]
    assert "Idempotent-Replayed" not in api.authorize(stuck, 10, key=key).headers
    eventually(lambda: api.balance(stuck) == (100, 10))
