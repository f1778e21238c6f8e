"""No card data is stored, logged or quoted, and other long numbers pass."""

import json
import logging
import random
import uuid

import pytest
from holds.card_data import without_card_data
from holds.card_numbers import MASK, has_card_number, mask_card_numbers
from holds.logs import JsonFormatter, TextFormatter
from holds.settings import Settings
from holds.simulator.stripe import StripePayment

from tests.support import eventually, expect, fresh, sql

VISA, AMEX = "4111111111111111", "378282246310005"


def stored(database, text):
    """The tables in which this text appears."""
    tables = sql(database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    counts = (f"SELECT '{name}' FROM {name} t WHERE strpos(t::text, $1) > 0" for (name,) in tables)
    return [name for (name,) in sql(database, " UNION ".join(counts), text)]


@pytest.mark.parametrize(
    "text",
    [
        VISA,
        AMEX,
        "2223003122003222",
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        f"{VISA} 123",
        "4111 1111 1111 1111 12/27",
        f"card_{VISA}",
        f"%B{VISA}^DOE/JANE^2712101",
        f";{VISA}=27121010000?",
    ],
)
def test_card_numbers_are_recognised_as_people_write_them(text):
    assert MASK in mask_card_numbers(text)


@pytest.mark.parametrize(
    "text",
    [
        "4111111111111112",  # The check digit is wrong.
        "1720000000000000",
        "20240701123456",
        "74537604221431003881865",
        "41111111-1111-1111-8111-111111111111",
        "DE89 4111 1111 1111 1111 00",
        f"0.{VISA}",
        f"ab{VISA}cd",
        "+44 4111 111 111 111",
    ],
)
def test_other_long_numbers_pass(text):
    assert not has_card_number(text)


def test_no_timestamp_or_uuid_is_taken_for_a_card():
    chance = random.Random(1)
    for _ in range(20_000):
        nanoseconds = str(chance.randrange(16 * 10**17, 2 * 10**18))
        digits = uuid.UUID("".join(chance.choices("0123456789", k=32)))
        assert not has_card_number(f"{nanoseconds}, {nanoseconds[:16]}, {nanoseconds[:13]}, {digits}")


def test_card_data_is_refused_in_every_field_that_is_stored(serve):
    api = serve()
    account = api.account(1000)
    money = {"account": account, "amount": 1, "currency": "USD"}
    hold = api.hold(account, 10, capture=True)
    attempts = [
        ("/v1/accounts", {"id": VISA, "currency": "USD"}),
        ("/v1/cards", {"token": VISA, "account": account}),
        ("/v1/cards", {"token": "4111111111111111110", "account": account}),
        ("/v1/cards", {"token": "t", "account": account, "cvv": "123"}),
        ("/v1/merchants", {"id": "m", "currency": "USD", "name": f"Shop {AMEX}"}),
        ("/v1/holds", {"card": VISA, "amount": 1, "currency": "USD"}),
        *(("/v1/holds", money | {name: VISA}) for name in ("id", "external_ref", "network", "channel")),
        *(("/v1/holds", money | {"merchant": {name: VISA}}) for name in ("id", "name")),
        (f"/v1/holds/{VISA}/capture", money | {"force": True}),
        (f"{hold}/chargeback", {"dispute": VISA, "amount": 1}),
        ("/v1/deposits", money | {"end_to_end_id": VISA}),
        *(
            ("/v1/deposits", money | {"metadata": metadata})
            for metadata in (
                {"a": [{"b": VISA}]},
                {"a": int(VISA)},
                {VISA: 1},
                {"note": AMEX},
                {"order_id": VISA},
                *({name: "123"} for name in ("cvv", "CVC2", "cardCvv", "pin", "pin_block", "track2_data")),
            )
        ),
    ]
    for path, body in attempts:
        response = api.do(path, **body)
        assert (response.status_code, response.json()["code"]) == (400, "card_data_refused"), body
        assert VISA not in response.text
    expect(
        api.patch(f"/v1/accounts/{account}", json={"metadata": {"n": VISA}}), 400, code="card_data_refused"
    )
    [result] = api.batch({"op": "deposit", **money, "external_ref": VISA})
    assert result["body"]["code"] == "card_data_refused"

    for response in (
        api.get(f"/v1/cards/{VISA}"),
        api.patch(f"/v1/cards/{VISA}", json={}),
        api.get("/v1/holds", params={"status": VISA}),
        api.get("/v1/transactions", params={"external_ref": "4111 1111 1111 1111"}),
        api.do("/v1/holds", **money, **{VISA: 1}),
        api.get(f"/v1/cards/{VISA}", headers={"Authorization": "", "X-Request-Id": VISA}),
    ):
        assert VISA not in response.text
    assert api.all("/v1/audit", subject=f"/v1/cards/{MASK}")
    assert stored(api.database, VISA) == stored(api.database, "4111 1111") == []
    assert VISA not in api.log.read_text()


def test_references_amounts_and_flags_pass(api):
    metadata = {
        "network_ref": AMEX,
        "at": 1720000000000000,
        "has_pin": True,
        "cvv_result": "M",
        "shipping": "x",
    }
    fields = {"external_ref": AMEX, "merchant": {"id": AMEX}, "metadata": metadata}
    account = api.account(credit_limit=int(AMEX))
    expect(api.authorize(account, int(AMEX), **fields), 201, **fields)


def test_card_data_in_a_processors_message_is_dropped_and_the_payment_goes_through(api):
    card, id = fresh("ic"), fresh("iauth")
    subject = {
        "id": id,
        "card": {"id": card, "number": VISA, "cvc": "987"},
        "amount": 70,
        "currency": "usd",
        "approved": True,
        "status": "pending",
        "merchant_data": {"name": f"PAYMENT TO {VISA}", "category_code": "5411"},
    }
    event = {"id": fresh("evt"), "type": "issuing_authorization.created", "livemode": False, "created": 2**31}
    body = json.dumps(event | {"data": {"object": subject}}).encode()
    headers = StripePayment.credentials(Settings(api.variables), body)
    expect(api.post("/webhooks/stripe/events", content=body, headers=headers), 200)
    assert stored(api.database, id) == ["inbox"] and stored(api.database, VISA) == []
    account = api.account(100)
    api.card(account, token=card)
    eventually(lambda: api.balance(account) == (100, 70))
    assert stored(api.database, VISA) == []


def test_a_processors_own_ids_are_never_changed():
    message = {"pspReference": VISA, "id": int(VISA), "card": {"token": VISA, "cvv": "1"}, "memo": [VISA]}
    assert without_card_data(message, keep_references=True) == {
        "pspReference": VISA,
        "id": int(VISA),
        "card": {"token": MASK},
        "memo": [MASK],
    }


@pytest.mark.parametrize("formatter", [JsonFormatter, TextFormatter])
def test_logs_carry_no_secrets_or_rows(formatter, monkeypatch):
    monkeypatch.setenv("HOLDS_STRIPE_SECRET", "whsec_first_one,whsec_second_one")
    secrets = ["whsec_second_one", "holds_" + "ab" * 32, "hunter2", VISA, "Jane Doe"]
    text = "{} {} postgresql://app:{}@db/holds {}\nDETAIL:  Failing row contains ({}).".format(*secrets)
    record = logging.LogRecord("any", logging.ERROR, "", 0, "%s", (text,), (OSError, OSError(text), None))
    line = formatter().format(record)
    assert "@db/holds" in line and not any(secret in line for secret in secrets)
