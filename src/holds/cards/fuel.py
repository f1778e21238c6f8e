"""The USD 1 check with which a fuel pump in the United States asks for a tankful."""

from holds.cards.facts import OPENERS, Fact
from holds.commands import Kind

FUEL_PUMP_MCC = "5542"
CHECK_AMOUNT = 100


def allow_for_fuel_check(fact: Fact, facts: list[Fact], hold_amount: int) -> None:
    """Rewrites a new fact about a hold in dollars, if it is a fuel check or the end of one."""
    check = next((other for other in facts if is_fuel_check(other)), None)
    if fact.kind not in OPENERS:
        # The sender believes that one dollar is held, so it would never release the rest.
        if check and fact.kind in (Kind.CAPTURE, Kind.VOID) and _stands(facts):
            fact.final = True
    elif fact.amount == CHECK_AMOUNT and (check or fact.mcc == FUEL_PUMP_MCC):
        waiting = all(is_fuel_check(other) or (other.kind in OPENERS and other.declined) for other in facts)
        if fact.final or fact.declined or not waiting:
            return
        # A confirmation keeps what the check reserved, which may have been only a part.
        fact.requested, fact.amount = CHECK_AMOUNT, check.amount if check else hold_amount


def is_fuel_check(fact: Fact) -> bool:
    """Nothing else is given as much as it asked for, or more, and keeps a note of the request."""
    return fact.requested == CHECK_AMOUNT <= fact.amount


def _stands(facts: list[Fact]) -> bool:
    """Whether no real amount has yet taken the check's place."""
    totals = (fact for fact in facts if fact.kind in (*OPENERS, Kind.ADJUST, Kind.INCREMENT))
    return all(is_fuel_check(fact) or fact.declined for fact in totals)
