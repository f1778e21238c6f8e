"""The top-up rule: what the facts about a payment come to, in whatever order they arrived."""

from collections import Counter
from datetime import datetime

from msgspec import Struct

from holds.commands import TopUpKind


class TopUpFact(Struct, gc=False):
    """A `top_up` row. Fields are in the order of the table's columns."""

    amount: int
    recorded_at: datetime
    sequence: int
    payment: str
    kind: str
    ref: str | None
    currency: str
    account: str | None = None
    transaction_id: int | None = None


def payment_in(facts: list[TopUpFact]) -> TopUpFact | None:
    return next((fact for fact in facts if fact.kind == TopUpKind.PAID), None)


def taken_back(facts: list[TopUpFact]) -> int:
    """What refunds and disputes have taken from the account: never more than the payment gave it."""
    payment = payment_in(facts)
    refunds = sum(fact.amount for fact in facts if fact.kind == TopUpKind.REFUND)
    totals = [fact.amount for fact in facts if fact.kind == TopUpKind.REFUNDED_SO_FAR]
    disputes: Counter[str | None] = Counter()
    for fact in facts:
        if fact.kind in (TopUpKind.DISPUTE, TopUpKind.DISPUTE_REVERSAL):
            disputes[fact.ref] += fact.amount if fact.kind == TopUpKind.DISPUTE else -fact.amount
    return min(payment.amount, max([refunds, *totals]) + (+disputes).total()) if payment else 0
