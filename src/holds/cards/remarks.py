"""What a forced fact did that an ordinary one could not, and whether the issuer could dispute it."""

from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from holds.cards.expiry import expiry
from holds.cards.facts import OPENERS, Fact
from holds.cards.fuel import is_fuel_check, standing_check
from holds.cards.networks import NetworkRules
from holds.cards.rule import State
from holds.commands import Kind
from holds.outcomes import DECLINES, Code, Refusal


class Ground(StrEnum):
    """Why a capture could be disputed, in order of precedence."""

    NO_AUTHORIZATION = "no_authorization"
    DECLINED_AUTHORIZATION = "declined_authorization"
    REVERSED_AUTHORIZATION = "reversed_authorization"
    LATE_PRESENTMENT = "late_presentment"
    OVER_TOLERANCE = "over_tolerance"


class Remark(NamedTuple):
    reason: str
    detail: str
    dispute: Ground | None = None


class Change(NamedTuple):
    """A new fact, and the hold that it comes to."""

    fact: Fact
    facts: list[Fact]
    before: State
    after: State
    currency: str


def remarks_on(
    change: Change, conflict: Refusal | None, codes: list[Code], rules: NetworkRules
) -> list[Remark]:
    """`conflict` and `codes` are the objections that the fact would have met had it not been forced."""
    fact, _, before, after, _ = change
    unchanged = (before.held, before.spent) == (after.held, after.spent)
    confirms = fact.kind in OPENERS and unchanged and Code.INSUFFICIENT_FUNDS not in codes
    remarks = [] if confirms else [Remark(code, DECLINES[code]) for code in codes]
    if remark := _on_the_capture(change, conflict, rules) or (
        not confirms and _on_the_hold(change, conflict)
    ):
        remarks.append(remark)
    return remarks


def _on_the_hold(change: Change, conflict: Refusal | None) -> Remark | None:
    fact, facts, before, after, _ = change
    if fact.kind not in OPENERS and all(other.kind not in OPENERS for other in facts):
        # Card networks seldom link a refund to its purchase, so there that is nothing unusual.
        if fact.processor and after.spent < before.spent:
            return None
        dispute = Ground.NO_AUTHORIZATION if fact.kind == Kind.CAPTURE else None
        return Remark("no_authorization", f"This {fact.kind} came with no authorisation.", dispute)
    if conflict:
        return Remark(conflict.code, conflict.detail)
    if before.declined and not after.declined:
        return Remark("decline_overruled", f"The network approved what was declined for {before.declined}.")
    return None


def _on_the_capture(change: Change, conflict: Refusal | None, rules: NetworkRules) -> Remark | None:
    """Judges a capture once it and its authorisation are both known, whichever came first."""
    fact, facts, before, after, currency = change
    authorized = any(other.kind in OPENERS for other in facts)
    if not (fact.kind == Kind.CAPTURE if authorized else fact.kind in OPENERS and before.captured > 0):
        return None
    facts = [*facts, fact]
    capture = next(other for other in reversed(facts) if other.kind == Kind.CAPTURE)
    approvals = [other for other in facts if other.kind in (*OPENERS, Kind.INCREMENT) and not other.declined]

    def remark(reason: str, detail: str, ground: Ground) -> Remark:
        return Remark(conflict.code if conflict else reason, detail, ground)

    if after.declined or not approvals:
        return remark(Code.HOLD_CLOSED, "The authorisation was declined.", Ground.DECLINED_AUTHORIZATION)
    if any(_reverses(other, facts) and other.occurred_at < capture.occurred_at for other in facts):
        return remark(Code.HOLD_CLOSED, "The authorisation had been reversed.", Ground.REVERSED_AUTHORIZATION)
    if _is_late(capture, facts, approvals, rules):
        return remark("late_capture", "The authorisation had expired.", Ground.LATE_PRESENTMENT)

    # A final void or expiry after the capture takes nothing from what was authorised when it came.
    standing = after.authorized - sum(f.amount for f in facts if f.kind == Kind.VOID and not f.final)
    partial = any(other.requested and not is_fuel_check(other) for other in approvals)
    allowed = standing + (0 if partial else rules.tolerated(approvals, standing, currency))
    if after.captured > allowed:
        detail = f"{after.captured} is captured, and an authorisation of {standing} allows {allowed}."
        return remark(Code.EXCEEDS_HOLD, detail, Ground.OVER_TOLERANCE)
    return None


def _reverses(fact: Fact, facts: list[Fact]) -> bool:
    if fact.kind == Kind.VOID:
        return fact.final or standing_check(facts) is not None
    return fact.final and fact.kind == Kind.REPORT and not fact.amount


def _is_late(capture: Fact, facts: list[Fact], approvals: list[Fact], rules: NetworkRules) -> bool:
    if not any(fact.network for fact in approvals):  # There is only the hold's own expiry to go by.
        ended = (fact.occurred_at for fact in facts if fact.kind == Kind.EXPIRE and fact.final)
        return capture.occurred_at >= min([expiry(facts), *ended])
    rule = rules.lifetime_of(approvals)
    times = [fact.occurred_at for fact in approvals]
    extended = [
        fact.occurred_at for fact in approvals if fact.kind == Kind.INCREMENT and rule.increments_extend
    ]
    return capture.occurred_at > max([min(times), *extended]) + timedelta(rule.days)
