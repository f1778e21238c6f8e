"""Pairs real-time questions with their outcomes, for processors that give the two no id in common.

The outcomes of one payment are numbered in the processor's order. A question takes the next number, unless
its own outcome has overtaken it.
"""

from datetime import datetime, timedelta

from holds.cards.facts import TOTALS, Fact
from holds.cards.fuel import face_value
from holds.commands import HoldCommand, Kind

RETRIED_WITHIN = timedelta(seconds=10)
OVERTAKEN_WITHIN = timedelta(seconds=60)  # Far longer than any processor waits for an answer.


def first_asking(question: HoldCommand, facts: list[Fact], now: datetime) -> Fact | None:
    """The fact of this very question, if it is only being retried."""
    same = (fact for fact in facts if fact.provisional and fact.ref and fact.ref == question.ref)
    return next((fact for fact in same if now - fact.recorded_at < RETRIED_WITHIN), None)


def number(question: HoldCommand, facts: list[Fact], now: datetime) -> tuple[str, int | None]:
    """The kind and the step of a question about a hold that has `facts`."""
    for outcome in _unclaimed(facts):
        is_recent = now - outcome.recorded_at < OVERTAKEN_WITHIN
        same_amount = face_value(outcome) == question.amount
        if (outcome.ref and outcome.ref == question.ref) or (is_recent and same_amount):
            return Kind.AUTHORIZE if outcome.kind == Kind.AUTHORIZE else Kind.INCREMENT, outcome.step
    kind = Kind.INCREMENT if any(fact.kind in TOTALS for fact in facts) else Kind.AUTHORIZE
    return kind, max((fact.step + 1 for fact in facts if fact.step is not None), default=0)


def _unclaimed(facts: list[Fact]) -> list[Fact]:
    """The outcomes of questions that we have not been asked."""
    outcomes = [fact for fact in facts if fact.forced and fact.step is not None and fact.kind != Kind.VOID]
    for question in (fact for fact in facts if fact.provisional):
        own = [each for each in outcomes if each.amount in (question.amount, question.requested)]
        if own := own or [each for each in outcomes if each.step == question.step]:
            outcomes.remove(own[0])
    return outcomes
