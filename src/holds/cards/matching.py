"""Captures that came with no authorisation, and the open holds that they may belong to."""

from holds.cards.facts import OPENERS, Fact
from holds.commands import Acceptor, Kind
from holds.outcomes import HoldView

# Tips and exchange rates move an amount by about this much.
SIMILAR_PERCENT = 30
_WEIGHTS = {"same_merchant": 8, "same_amount": 4, "similar_amount": 2, "same_mcc": 1, "same_card": 1}


def link_alias(capture: str) -> str:
    """The alias that a hold takes when an operator links an unmatched capture to it."""
    return f"link:{capture}"


def is_unmatched(facts: list[Fact]) -> bool:
    kinds = {fact.kind for fact in facts}
    return Kind.CAPTURE in kinds and kinds.isdisjoint(OPENERS)


def likeness(capture: HoldView, hold: HoldView) -> list[str]:
    """Why the two may be one payment. Empty if they have too little in common."""
    ours, theirs = capture.merchant or Acceptor(), hold.merchant or Acceptor()
    same_merchant = _same(ours.id, theirs.id) or _same(ours.name, theirs.name)
    same_amount = capture.captured == hold.held
    similar = not same_amount and abs(capture.captured - hold.held) * 100 <= hold.held * SIMILAR_PERCENT
    same_mcc = _same(ours.mcc, theirs.mcc)
    # A merchant's id and name often change between authorisation and clearing, and its category seldom.
    other_trade = ours.mcc and theirs.mcc and not same_mcc
    if not (same_merchant or (same_amount and not other_trade) or (similar and same_mcc)):
        return []
    signs = same_merchant, same_amount, similar, same_mcc, _same(capture.card, hold.card)
    return [name for name, shown in zip(_WEIGHTS, signs, strict=True) if shown]


def weight(signs: list[str]) -> int:
    return sum(_WEIGHTS[sign] for sign in signs)


def _same(one: str | None, other: str | None) -> bool:
    return bool(one and other and one.casefold() == other.casefold())
