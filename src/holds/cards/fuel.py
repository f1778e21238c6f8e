"""The USD 1 check with which a fuel pump in the United States asks for a tankful."""

from holds.cards.facts import OPENERS, TOTALS, Fact
from holds.commands import Kind

FUEL_PUMP_MCC = "5542"
CHECK_AMOUNT = 100


def allow_for_fuel_check(fact: Fact, facts: list[Fact], hold_amount: int) -> None:
    """Rewrites a new fact about a hold in dollars, if it is a fuel check."""
    if fact.kind in OPENERS and fact.amount == CHECK_AMOUNT and not (fact.final or fact.declined):
        check = _first_check(facts)
        if check or fact.mcc == FUEL_PUMP_MCC:
            # A confirmation keeps what the check reserved, which may have been only a part.
            fact.requested, fact.amount = CHECK_AMOUNT, check.amount if check else hold_amount


def is_fuel_check(fact: Fact) -> bool:
    """Nothing else is given as much as it asked for, or more, and keeps a note of the request."""
    return fact.requested == CHECK_AMOUNT <= fact.amount


def face_value(fact: Fact) -> int:
    """A fact's amount as its sender knows it."""
    return CHECK_AMOUNT if is_fuel_check(fact) else fact.amount


def standing_check(facts: list[Fact]) -> Fact | None:
    """The hold's fuel check, unless a real amount has taken its place."""
    totals = [fact for fact in facts if _gives_an_amount(fact) and not fact.declined]
    if all(fact.kind in OPENERS and face_value(fact) == CHECK_AMOUNT for fact in totals):
        return _first_check(totals)
    return None


def _gives_an_amount(fact: Fact) -> bool:
    """Some processors report the pump's advice as an addition to the dollar."""
    return fact.kind in TOTALS or (fact.kind == Kind.INCREMENT and fact.forced and fact.amount > 0)


def _first_check(facts: list[Fact]) -> Fact | None:
    return next((fact for fact in facts if is_fuel_check(fact)), None)
