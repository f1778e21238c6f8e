"""Each public sample has the effect that its source gives."""

import json

import pytest

from tests.processors.support import Holder
from tests.support import SAMPLES, fresh, needs_samples

pytestmark = needs_samples

RICH = 1_000_000

# Files in the order sent, each with what is held and posted after it.
STORIES = {
    "lithic": [
        {"01_asa_authorization": (52, 0), "10_transaction_asa_timeout": (0, 0)},
        {
            "02_asa_financial_authorization": (2300, 0),
            "14_transaction_financial_authorization_overruled": (0, 0),
        },
        {"03_asa_balance_inquiry": (0, 0)},
        {"04_asa_credit_authorization": (0, 0), "13_transaction_credit_return_reversed": (0, 0)},
        {"05_transaction_pending": (1800, 0), "06_transaction_pending_later_shape": (1800, 0)},
        {"07_transaction_advice_then_clearing": (0, -2000)},
        {"08_transaction_multi_clearing_then_expiry": (0, -800)},
        {"09_transaction_partial_reversal": (100, 0)},
        {"11_transaction_stand_in_decline": (0, 0)},
        {"12_transaction_force_post": (0, -1000)},
        {"15_dispute_updated": (0, 0)},
    ],
    "marqeta": [
        {"jit-authorization-foreign-currency": (191, 0)},
        {"jit-incremental": (2515, 0)},
        {"jit-refund-authorization": (0, 0)},
        {"jit-original-credit": (0, 0)},
        {"webhook-authorization-approved": (1000, 0)},
        {"webhook-authorization-declined-by-gateway": (0, 0)},
        {"webhook-advice-fuel": (4995, 0)},
        {"webhook-partial-reversal-then-clearing": (0, -15000)},
        {"webhook-full-reversal": (0, 0)},
        {"webhook-force-capture": (0, -20000)},
        {"webhook-refund": (0, 100)},
        {"webhook-refund-clearing": (0, 44800)},
        {"webhook-chargeback-completed-declined": (0, 0)},
        {"assembled-webhook-multi-clearing-and-expiry": (0, -7500)},
        {"assembled-webhook-timeout-standin-pindebit": (1250, -1000)},
    ],
    "adyen": [
        {"relayed-request": (2700, 0)},
        {
            "transfer-received": (0, 0),
            "transfer-authorised": (2000, 0),
            "transfer-captured": (0, -2000),
            "transaction-created": (0, -2000),
        },
        {"transfer-refused": (0, 0)},
        {"transfer-adjusted-down": (900, 0)},
        {"transfer-cancelled": (0, 0)},
        {"transfer-partial-capture-then-expired": (0, -1132)},
        {"transfer-multi-capture": (0, -28920)},
        {"transfer-overcapture": (0, -2400)},
        {"transfer-forced-capture": (0, -3000)},
        {"transfer-refunded": (0, 2000)},
        {"transfer-scheme-advice-authorised": (2000, 0)},
    ],
}
CASES = [pytest.param(name, story, id=next(iter(story))) for name, each in STORIES.items() for story in each]


def renamed(value, suffix, card, path=""):
    """The samples share placeholder ids, so each story gets ids and a card of its own."""
    if isinstance(value, dict):
        return {name: renamed(each, suffix, card, f"{path}.{name}") for name, each in value.items()}
    if isinstance(value, list):
        return [renamed(each, suffix, card, path) for each in value]
    if path.endswith((".card_token", ".card.token", ".paymentInstrument.id")):
        return card
    return value + suffix if isinstance(value, str) and path.endswith(("token", ".id")) else value


def currency_of(processor, body):
    if processor == "marqeta":
        return body.get("transactions", [body])[0]["currency_code"]
    return body.get("data", body)["amount"]["currency"] if processor == "adyen" else "USD"


@pytest.mark.parametrize(("processor", "story"), CASES)
def test_sample(api, processor, story):
    bodies = {name: json.loads((SAMPLES / processor / f"{name}.json").read_text()) for name in story}
    holder = Holder(api, processor, RICH, currency_of(processor, next(iter(bodies.values()))))
    suffix = fresh("")
    for name, balances in story.items():
        body = renamed(bodies[name], suffix, holder.card)
        for _ in range(2):
            if "_asa_" in name[:7] or name.startswith(("jit-", "relayed-")):
                reply = json.dumps(holder.ask(body))
                assert processor == "marqeta" or "APPROVED" in reply or "Authorised" in reply
            else:
                holder.tell(body)
            assert holder.balances == balances, name
    assert not holder.parked(suffix)
    assert "processor_disagrees" not in holder.exceptions()


@pytest.mark.parametrize("processor", STORIES)
def test_every_sample_is_in_a_story(processor):
    files = {path.stem for path in (SAMPLES / processor).glob("*.json") if "response" not in path.stem}
    assert files == {name for story in STORIES[processor] for name in story}
