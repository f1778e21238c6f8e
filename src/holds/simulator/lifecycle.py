"""The life of one card payment, in words that are no processor's own."""

import re
from enum import StrEnum

from msgspec import Struct

from holds.ledger.money import AMOUNT_MAX


class Action(StrEnum):
    # Real-time questions.
    ASK = "ask"
    ASK_MORE = "ask_more"
    ASK_DEBIT = "ask_debit"  # A single-message debit, as at an ATM: no capture follows.
    ASK_CREDIT = "ask_credit"
    ASK_BALANCE = "ask_balance"
    # What came of the last question. With an amount, these need no question before them.
    CONFIRM = "confirm"  # Whichever of the next two the service answered.
    APPROVE = "approve"
    DECLINE = "decline"
    # What happens later.
    ADVISE = "advise"  # A new authorised total.
    REVERSE = "reverse"  # With no amount, all that is held.
    EXPIRE = "expire"
    CAPTURE = "capture"
    REFUND = "refund"
    REFUND_REVERSAL = "refund_reversal"
    CHARGEBACK = "chargeback"


QUESTIONS = frozenset(action for action in Action if action.startswith("ask"))
_NEED_NO_AMOUNT = {Action.ASK_BALANCE, Action.CONFIRM, Action.APPROVE, Action.DECLINE}
_NEED_NO_AMOUNT |= {Action.REVERSE, Action.EXPIRE}


class Step(Struct, frozen=True):
    action: Action
    amount: int | None = None  # In minor units.
    final: bool = False  # Of a capture: the rest is released.
    partial: bool = False  # Of a question: the terminal takes a partial approval.

    def __str__(self) -> str:
        words = (
            self.action,
            self.amount,
            "final" if self.final else None,
            "partial" if self.partial else None,
        )
        return " ".join(str(word) for word in words if word is not None)


def steps(text: str) -> list[Step]:
    """Reads a lifecycle such as `ask 1000, confirm, capture 600 final`."""
    return [_step(part.strip()) for part in text.split(",")]


def _step(text: str) -> Step:
    match = re.fullmatch(r"(\w+)(?: +([0-9]{1,16}))?(?: +(final|partial))?", text)
    if not match or match[1] not in Action:
        raise ValueError(f"`{text}` is not a step: give one of {', '.join(Action)}, and then any amount.")
    action, amount = Action(match[1]), int(match[2]) if match[2] else None
    if (amount is None and action not in _NEED_NO_AMOUNT) or (amount or 0) > AMOUNT_MAX:
        raise ValueError(f"`{action}` needs an amount in minor units, of at most {AMOUNT_MAX}.")
    return Step(action, amount, match[3] == "final", match[3] == "partial")


# Each is written for an account that has 10,000 minor units to spend.
SCENARIOS = {
    "purchase": "ask 1000, confirm, capture 1000 final",
    "hold": "ask 1000, confirm",
    "decline": "ask 15000, confirm",
    "partial-approval": "ask 15000 partial, confirm",
    "card-check": "ask 0, confirm",
    "increment": "ask 1000, confirm, ask_more 300, confirm, capture 1300 final",
    "increment-declined": "ask 1000, confirm, ask_more 15000, confirm",
    "advice": "ask 4000, confirm, advise 3000, capture 3000 final",
    "partial-reversal": "ask 1000, confirm, reverse 300",
    "reversal": "ask 1000, confirm, reverse",
    "expiry": "ask 1000, confirm, expire",
    "partial-capture": "ask 1000, confirm, capture 600, expire",
    "over-capture": "ask 1000, confirm, capture 1200 final",
    "multi-capture": "ask 1000, confirm, capture 400, capture 350 final",
    "force-capture": "capture 2000 final",
    "late-capture": "ask 1000, confirm, expire, capture 1000 final",
    "refund": "ask 1000, confirm, capture 1000 final, refund 400",
    "unlinked-refund": "refund 500",
    "refund-reversal": "refund 500, refund_reversal 500",
    "single-message": "ask_debit 2000, confirm",
    "pending-credit": "ask_credit 500, confirm, refund 500",
    "cancelled-credit": "ask_credit 500, confirm, reverse",
    "balance-inquiry": "ask_balance, confirm",
    "chargeback": "ask 1000, confirm, capture 1000 final, chargeback 1000",
    "timeout": "ask 1000, decline",
    "stand-in": "approve 1000",
    "overruled-decline": "ask 15000, approve",
    "unconfirmed": "ask 1000",
}
