"""The hold rule: what a set of facts comes to, in whatever order they arrived.

held = 0 once the hold is closed, and otherwise max(0, authorized - voided - captured)
"""

from datetime import datetime

from msgspec import Struct

from holds.cards.expiry import expiry, lapses_at
from holds.cards.facts import TOTALS, Fact
from holds.cards.fuel import CHECK_AMOUNT, face_value, standing_check
from holds.commands import Kind

# Looking a member up on the enum costs more than comparing it, and this module is on every request's path.
_AUTHORIZE, _INCREMENT, _ADJUST, _REPORT = Kind.AUTHORIZE, Kind.INCREMENT, Kind.ADJUST, Kind.REPORT

# Which way each kind moves posted money: positive is from the cardholder to the payee.
DIRECTIONS: dict[str, int] = {
    Kind.CAPTURE: 1,
    Kind.CAPTURE_REVERSAL: -1,
    Kind.REFUND: -1,
    Kind.REFUND_REVERSAL: 1,
}


class State(Struct, gc=False):
    expires_at: datetime
    due_at: datetime  # When time alone will next lower `held`.
    status: str = "voided"
    closed: bool = False
    declined: str | None = None
    authorized: int = 0
    held: int = 0
    voided: int = 0
    captured: int = 0
    refunded: int = 0
    charged_back: int = 0

    @property
    def spent(self) -> int:
        """What was captured and has not been given back."""
        return self.captured - self.refunded - self.charged_back


def evaluate(facts: list[Fact], now: datetime) -> State:
    expires_at = expiry(facts)
    state = State(expires_at, expires_at)
    total, superseded_before = _total(facts)
    fuel_check = None
    if total:
        state.declined = total.declined and _why_declined(total, facts)
        state.authorized = 0 if total.declined else total.amount
        state.closed = total.final
        if CHECK_AMOUNT in (total.requested, total.amount) and not total.declined:
            fuel_check = standing_check(facts)
            state.authorized = fuel_check.amount if fuel_check else face_value(total)

    ended_by = None  # A void or an expiry that closed the hold.
    cleared = 0  # Unlike `captured`, this does not fall when a capture is reversed.
    for fact in facts:
        kind = fact.kind
        if kind in TOTALS or fact.declined:
            continue
        superseded = superseded_before is not None and fact.occurred_at < superseded_before
        if kind == _INCREMENT and fact.provisional:
            # Our clock and the processor's differ, so its reports settle a question by number alone.
            superseded = superseded and total is not None and total.kind != _REPORT
            if not superseded and not is_answered(fact, facts) and now < lapses_at(fact):
                state.authorized += fact.amount
                state.due_at = min(state.due_at, lapses_at(fact))
        elif kind == _INCREMENT:
            confirmed = fact.ref and not fact.forced and is_answered(fact, facts)
            state.authorized += 0 if superseded or confirmed else fact.amount
        elif kind == Kind.CAPTURE:
            cleared += fact.amount
            state.captured += fact.amount
            # A fuel check's sender believes that one dollar is held, and would never release the rest.
            state.closed |= fact.final or fuel_check is not None
        elif kind == Kind.EARLIER_CAPTURE:
            # An imported amount is already net of it, but a total that the processor states later is not.
            cleared += fact.amount if total and total.kind != _AUTHORIZE else 0
            state.closed |= fact.final
        elif fact.final or (fuel_check and kind == Kind.VOID):
            state.closed = True
            ended_by = Kind.EXPIRE if ended_by == Kind.EXPIRE else kind
        elif kind == Kind.VOID:
            state.voided += 0 if superseded else fact.amount
        elif kind == Kind.CAPTURE_REVERSAL:
            state.captured -= fact.amount
        elif kind in DIRECTIONS:
            state.refunded -= DIRECTIONS[kind] * fact.amount
        elif kind == Kind.CHARGEBACK:
            state.charged_back = sum(disputed(facts).values())

    if ended_by == Kind.VOID:
        state.voided = max(state.voided, state.authorized - cleared)
    remaining = max(0, state.authorized - state.voided - cleared)
    if total and total.kind == _REPORT and total.final:
        expired = any(fact.kind == _REPORT and fact.expires_at for fact in facts)
    else:
        expired = ended_by == Kind.EXPIRE or (now >= expires_at and remaining > 0)
    if state.authorized:
        state.declined = None
    state.closed = state.closed or now >= expires_at or state.declined is not None
    state.held = 0 if state.closed else remaining

    if state.held:
        state.status = "open"
    elif state.captured > 0:
        state.status = "captured"
    elif state.declined:
        state.status = "declined"
    elif expired:
        state.status = "expired"
    return state


def _why_declined(total: Fact, facts: list[Fact]) -> str | None:
    """A processor that reports our own decline back to us does not replace our reason."""
    ours = (fact.declined for fact in facts if fact.kind == _AUTHORIZE and not fact.forced)
    return next(ours, None) or total.declined


def _total(facts: list[Fact]) -> tuple[Fact | None, datetime | None]:
    """The fact that states the authorised total, and the time before which changes to it are superseded."""
    first = report = None
    rivals = []
    for fact in facts:
        kind = fact.kind
        if kind == _AUTHORIZE and not fact.forced:
            first = fact
        elif kind == _REPORT:
            report = max(report or fact, fact, key=_newest)
        elif kind == _AUTHORIZE or (kind == _ADJUST and not fact.declined):
            rivals.append(fact)
    if report:
        rivals.append(report)
    if not rivals:
        return first, None
    # Ordinary adjustments that share a time are decisions made one after another: the last one stands.
    total = max(rivals, key=lambda fact: (fact.occurred_at, not fact.forced and fact.sequence, _size(fact)))
    return total, max((fact.occurred_at for fact in rivals if fact.kind != _AUTHORIZE), default=None)


def _size(fact: Fact) -> tuple[int, bool]:
    return (-1 if fact.declined else face_value(fact)), fact.final


def _newest(report: Fact) -> tuple[list[int], int]:
    # Between two snapshots of one version, only a reversal can have happened.
    return report.version or [], -face_value(report)


def is_answered(question: Fact, facts: list[Fact]) -> bool:
    """Whether the processor has said what really came of a real-time question."""
    return any(
        (fact.ref is not None and fact.ref == question.ref)
        or (fact.step is not None and question.step is not None and fact.step >= question.step)
        for fact in facts
        if fact.forced
    )


def disputed(facts: list[Fact]) -> dict[str | None, int]:
    """What each dispute has given the cardholder: one credit, less one reversal of it."""
    credited = {}
    for dispute in {fact.ref for fact in facts if fact.kind == Kind.CHARGEBACK}:
        credit = _standing(facts, Kind.CHARGEBACK, dispute)
        reversal = _standing(facts, Kind.CHARGEBACK_REVERSAL, dispute)
        assert credit
        # A credit that was taken back is owed after all if the network then pays the dispute.
        paid = reversal and credit.forced and (credit.processor or not reversal.forced)
        if reversal and paid and credit.occurred_at > reversal.occurred_at:
            reversal = None
        credited[dispute] = max(0, credit.amount - (reversal.amount if reversal else 0))
    return credited


def _standing(facts: list[Fact], kind: Kind, dispute: str | None) -> Fact | None:
    """Of several facts about one dispute, the network's latest word counts, or else our first."""
    rivals = [fact for fact in facts if fact.kind == kind and fact.ref == dispute]
    forced = [fact for fact in rivals if fact.forced]
    if forced:
        return max(forced, key=lambda fact: (fact.occurred_at, fact.amount))
    return rivals[0] if rivals else None
