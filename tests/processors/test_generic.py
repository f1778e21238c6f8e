import pytest

from tests.processors.support import Holder
from tests.support import eventually, expect, fresh


@pytest.fixture
def holder(api):
    return Holder(api, "generic")


def command(holder, op, **fields):
    return {"op": op, "key": fresh("key"), "card": holder.card, "currency": "USD"} | fields


def test_a_question_is_answered_as_the_api_would_and_only_once(holder):
    question = command(holder, "authorize", id=(id := fresh()), amount=4000)
    first, again = holder.post("authorize", question), holder.post("authorize", question)
    expect(first, 201, id=f"generic:{id}", held=4000)
    assert (again.content, again.headers["idempotent-replayed"]) == (first.content, "true")
    expect(holder.post("authorize", question | {"amount": 1}), 422)
    declined = holder.post("authorize", command(holder, "increment", hold=f"generic:{id}", amount=7000))
    expect(declined, 402, code="insufficient_funds")
    assert declined.headers["content-type"] == "application/problem+json"
    expect(holder.post("authorize", command(holder, "authorize", amount=1, card="unknown")), 402, status=402)


def test_an_event_with_a_questions_key_confirms_it(holder):
    question = command(holder, "authorize", amount=4000)
    hold = holder.ask(question, 201)["id"]
    approved, declined = (command(holder, "increment", hold=hold, amount=amount) for amount in (1000, 9000))
    holder.ask(approved, 201)
    holder.ask(declined, 402)
    assert holder.tell(question) == holder.tell(approved) == (5000, 0)
    assert holder.tell(declined) == holder.tell(declined) == (14_000, 0)


def test_a_registered_merchant_is_owed_its_captures(api, holder):
    merchant = expect(api.do("/v1/merchants", id=fresh("shop"), currency="USD"), 201)["id"]
    capture = command(holder, "capture", hold=fresh(), amount=12_000, merchant={"id": merchant})
    assert holder.tell(capture) == (0, -12_000)
    expect(api.get(f"/v1/merchants/{merchant}/balance"), 200, payable=12_000)
    assert holder.tell(capture | {"amount": 5}) == (0, -12_000)
    assert [item["reason"] for item in holder.parked()] == ["changed"]


def test_an_event_that_names_only_its_hold_waits_for_it(holder):
    holder.tell({"op": "capture", "key": fresh(), "hold": (id := fresh()), "amount": 300, "final": False})
    holder.ask(command(holder, "authorize", id=id, amount=1000), 201)
    eventually(lambda: holder.balances == (700, -300))


@pytest.mark.parametrize(
    ("endpoint", "fields", "named"),
    [
        ("events", {"op": "deposit"}, "op"),
        ("events", {"op": ["void"]}, "op"),
        ("events", {"key": None}, "key"),
        ("events", {"amonut": 1}, "amonut"),
        ("events", {"id": "x" * 121}, "id"),
        ("authorize", {"op": "refund"}, "op"),
        ("authorize", {"force": True}, "force"),
    ],
)
def test_a_malformed_command_names_its_field(holder, endpoint, fields, named):
    response = holder.post(endpoint, command(holder, "authorize", amount=100) | fields)
    assert f"`{named}`" in expect(response, 400)["detail"]
    assert (holder.balances, holder.parked()) == ((0, 0), [])
