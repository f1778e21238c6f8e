"""Where a processor states what it holds, its figure beats the one that we derive from its events."""

from datetime import datetime

from msgspec.structs import replace

from holds.cards.facts import Fact
from holds.cards.fuel import CHECK_AMOUNT, is_fuel_check
from holds.cards.rule import evaluate
from holds.commands import HoldCommand, Kind


def correction(statement: HoldCommand, facts: list[Fact], now: datetime) -> HoldCommand | None:
    """The report that makes the hold what `statement` says. Approvals that it has not seen stay on top."""
    theirs, version = statement.held or 0, statement.version or []
    confirmed = [fact for fact in facts if not fact.provisional]
    versions = [(fact.version, fact.kind == Kind.REPORT) for fact in confirmed if fact.version]
    if versions and max(versions) > (version, False):
        return None  # It is out of date, or has been recorded.
    ours = 0
    if confirmed:
        state = evaluate(confirmed, now)
        if state.closed and not state.declined:
            return None
        ours = state.held
    if ours == theirs or (theirs == CHECK_AMOUNT and any(map(is_fuel_check, confirmed))):
        return None
    cleared = sum(fact.amount for fact in confirmed if fact.kind == Kind.CAPTURE)
    remark = "processor_disagrees", f"The processor holds {theirs}, and its events come to {ours}."
    return replace(statement, amount=theirs + cleared, remark=remark)
