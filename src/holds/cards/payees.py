"""Who is owed the money that a hold has captured."""

from collections import Counter
from collections.abc import Callable

from holds.cards.facts import Fact
from holds.cards.rule import DIRECTIONS, disputed
from holds.commands import Kind

_RETURNS = frozenset((Kind.CAPTURE_REVERSAL, Kind.REFUND, Kind.CHARGEBACK))
_MOVEMENTS = frozenset((*DIRECTIONS, Kind.CHARGEBACK, Kind.CHARGEBACK_REVERSAL))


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
        source = merchant_fact([other for other in facts if other.kind not in _MOVEMENTS])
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
    if len(amounts) > 1:
        captures = sorted((fact for fact in facts if fact.kind == Kind.CAPTURE), key=_latest, reverse=True)
        unnamed = sum(fact.amount for fact in facts if fact.kind in _RETURNS and not fact.merchant_id)
        _pass_back(amounts, [payee(fact, facts, currency, is_registered) for fact in captures], unnamed)
    return amounts


def _pass_back(amounts: Counter[str], payees: list[str], unnamed: int) -> None:
    """Returns that name no merchant take from the latest payee only what it had, then from earlier ones."""
    for earlier in payees[1:]:
        moved = max(0, min(unnamed, -amounts[payees[0]], amounts[earlier]))
        amounts[payees[0]] += moved
        amounts[earlier] -= moved
        unnamed -= moved
