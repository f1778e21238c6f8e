"""Who is owed the money that a hold has captured."""

from collections import Counter
from collections.abc import Callable

from holds.cards.facts import Fact
from holds.cards.rule import DIRECTIONS, disputed
from holds.commands import Kind

_RETURNS = frozenset((Kind.CAPTURE_REVERSAL, Kind.REFUND, Kind.CHARGEBACK))
_MOVEMENTS = frozenset((*DIRECTIONS, Kind.CHARGEBACK, Kind.CHARGEBACK_REVERSAL))
_RECLASSIFY = Kind.RECLASSIFY


def merchant_fact(facts: list[Fact]) -> Fact | None:
    """The fact that says who the hold's merchant is: the authorisation, if it does."""
    if len(facts) == 1:
        return facts[0]
    naming = [
        fact
        for fact in facts
        if (fact.merchant_id or fact.merchant_name or fact.mcc or fact.country) and fact.kind != _RECLASSIFY
    ]
    return max(naming, key=_authority) if naming else None


def _authority(fact: Fact) -> tuple[object, ...]:
    return bool(fact.merchant_id), fact.kind == Kind.AUTHORIZE, *_latest(fact)


def _latest(fact: Fact) -> tuple[object, ...]:
    return fact.forced, fact.occurred_at, fact.amount, fact.merchant_id or ""


def payee(fact: Fact, facts: list[Fact], currency: str, is_registered: Callable[[str], bool]) -> str:
    """The name of the account on the other side of a fact's money."""
    if processor := next((other.processor for other in facts if other.processor), None):
        return f"processor:{processor}:{currency}"
    merchant_id = named_merchant(fact, facts)
    moved = reassignments(facts)
    if merchant_id and is_registered(name := f"merchant:{moved.get(merchant_id, merchant_id)}"):
        return name
    return f"merchant:{moved[None]}" if None in moved else f"system:network:{currency}"


def reassignments(facts: list[Fact]) -> dict[str | None, str]:
    """Whom operators have chosen to pay, by the merchant id that the network gave. None is for no id."""
    return {fact.ref: fact.merchant_id for fact in facts if fact.kind == _RECLASSIFY and fact.merchant_id}


def named_merchant(fact: Fact, facts: list[Fact]) -> str | None:
    """The id of the merchant that a fact's money is for, as the network gave it."""
    source: Fact | None = fact
    if not fact.merchant_id and fact.kind != Kind.CAPTURE:
        # Money goes back from where it went.
        captures = [other for other in facts if other.kind == Kind.CAPTURE]
        source = max(captures, key=_latest) if captures else None
    if not (source and source.merchant_id):
        source = merchant_fact([other for other in facts if other.kind not in _MOVEMENTS])
    return source.merchant_id if source else None


def owed(facts: list[Fact], currency: str, is_registered: Callable[[str], bool]) -> Counter[str]:
    """What the hold should have paid to each account, net of what came back."""
    amounts: Counter[str] = Counter()
    found: dict[tuple[str | None, bool], str] = {}

    def payee_of(fact: Fact) -> str:
        """Finding a payee reads every fact, so do it once for all those that must share one."""
        if (alike := (fact.merchant_id, fact.kind == Kind.CAPTURE)) not in found:
            found[alike] = payee(fact, facts, currency, is_registered)
        return found[alike]

    for fact in facts:
        if fact.kind in DIRECTIONS:
            amounts[payee_of(fact)] += DIRECTIONS[fact.kind] * fact.amount
    for dispute, credit in disputed(facts).items():
        chargebacks = (fact for fact in facts if fact.kind == Kind.CHARGEBACK and fact.ref == dispute)
        amounts[payee_of(max(chargebacks, key=_latest))] -= credit
    if len(amounts) > 1:
        captures = sorted((fact for fact in facts if fact.kind == Kind.CAPTURE), key=_latest, reverse=True)
        unnamed = sum(fact.amount for fact in facts if fact.kind in _RETURNS and not fact.merchant_id)
        _pass_back(amounts, [payee_of(fact) for fact in captures], unnamed)
    return amounts


def _pass_back(amounts: Counter[str], payees: list[str], unnamed: int) -> None:
    """Returns that name no merchant take from the latest payee only what it had, then from earlier ones."""
    for earlier in payees[1:]:
        moved = max(0, min(unnamed, -amounts[payees[0]], amounts[earlier]))
        amounts[payees[0]] += moved
        amounts[earlier] -= moved
        unnamed -= moved
