"""Who is owed the money that a hold has captured."""

from collections import Counter
from collections.abc import Callable

from holds.cards.facts import Fact
from holds.cards.rule import DIRECTIONS, disputed
from holds.commands import Kind


def merchant_fact(facts: list[Fact]) -> Fact | None:
    """The fact that says who the hold's merchant is: the authorisation, if it does."""
    if len(facts) == 1:
        return facts[0]
    naming = [fact for fact in facts if fact.merchant_id or fact.merchant_name or fact.mcc or fact.country]
    return max(naming, key=_authority) if naming else None


def _authority(fact: Fact) -> tuple[object, ...]:
    return bool(fact.merchant_id), fact.kind == Kind.AUTHORIZE, *_latest(fact)


def _latest(fact: Fact) -> tuple[object, ...]:
    return fact.forced, fact.occurred_at, fact.amount, fact.merchant_id or ""


def payee(fact: Fact, facts: list[Fact], currency: str, is_registered: Callable[[str], bool]) -> str:
    """The name of the account on the other side of a fact's money."""
    if processor := next((other.processor for other in facts if other.processor), None):
        return f"processor:{processor}:{currency}"
    source: Fact | None = fact
    if not fact.merchant_id and fact.kind != Kind.CAPTURE:
        # Money goes back from where it went.
        captures = [other for other in facts if other.kind == Kind.CAPTURE]
        source = max(captures, key=_latest) if captures else None
    if not (source and source.merchant_id):
        source = merchant_fact(facts)
    if source and source.merchant_id and is_registered(name := f"merchant:{source.merchant_id}"):
        return name
    return f"system:network:{currency}"


def owed(facts: list[Fact], currency: str, is_registered: Callable[[str], bool]) -> Counter[str]:
    """What the hold should have paid to each account, net of what came back."""
    amounts: Counter[str] = Counter()
    for fact in facts:
        if fact.kind in DIRECTIONS:
            amounts[payee(fact, facts, currency, is_registered)] += DIRECTIONS[fact.kind] * fact.amount
    for dispute, credit in disputed(facts).items():
        chargebacks = (fact for fact in facts if fact.kind == Kind.CHARGEBACK and fact.ref == dispute)
        amounts[payee(max(chargebacks, key=_latest), facts, currency, is_registered)] -= credit
    return amounts
