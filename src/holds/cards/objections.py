"""What stands against a command, in order of precedence.

An ordinary command is refused for the first objection. A forced one goes through, and each objection
is listed as an exception.
"""

from collections.abc import Iterator

from holds.cards.controls import Leeway
from holds.cards.facts import Card, Fact
from holds.cards.rule import State, disputed, is_answered
from holds.commands import Kind
from holds.ledger.accounts import Account
from holds.ledger.money import BALANCE_MAX
from holds.outcomes import Code, Refusal

REQUESTS_FOR_FUNDS = frozenset((Kind.AUTHORIZE, Kind.INCREMENT))
_CHANGES_TO_THE_HOLD = frozenset((Kind.INCREMENT, Kind.ADJUST, Kind.VOID, Kind.CAPTURE))


def to_the_hold(fact: Fact, facts: list[Fact], before: State) -> Iterator[Refusal]:
    """Objections to adding `fact` to a hold that has `facts`."""
    kind = fact.kind
    if fact.provisional:
        if before.declined if is_answered(fact, facts) else before.closed:
            yield _closed(fact, facts, before)
    elif kind in _CHANGES_TO_THE_HOLD and before.closed:
        yield _closed(fact, facts, before)
    elif kind == Kind.CAPTURE and not 0 < fact.amount <= before.held:
        yield Refusal(Code.EXCEEDS_HOLD, f"The hold has {before.held} left to capture.")
    elif kind == Kind.VOID and fact.amount > before.held:
        yield Refusal(Code.EXCEEDS_HOLD, f"The hold has {before.held} left to void.")
    elif kind in (Kind.CHARGEBACK, Kind.CHARGEBACK_REVERSAL) and _is_repeat(fact, facts):
        return
    elif kind in (Kind.REFUND, Kind.CHARGEBACK) and not 0 < fact.amount <= before.spent:
        yield Refusal(Code.EXCEEDS_CAPTURED, f"The hold has {max(before.spent, 0)} left to give back.")
    elif kind == Kind.CHARGEBACK_REVERSAL and fact.amount > (credit := disputed(facts).get(fact.ref, 0)):
        yield Refusal(Code.EXCEEDS_CAPTURED, f"The dispute has {credit} left to take back.")


def _closed(fact: Fact, facts: list[Fact], before: State) -> Refusal:
    """A hold that expired after a part was captured has the status `captured`, which would mislead."""
    lapsed = before.expires_at <= fact.recorded_at and not any(other.final for other in facts)
    status = "expired" if lapsed and not before.declined else before.status
    return Refusal(Code.HOLD_CLOSED, f"The hold is closed: it is {status}.")


def _is_repeat(fact: Fact, facts: list[Fact]) -> bool:
    return any(other.kind == fact.kind and other.ref == fact.ref for other in facts)


def to_the_account(
    account: Account, change: int, *, spends: bool, card: Card | None = None, leeway: Leeway | None = None
) -> list[Code]:
    """Objections to changing an available balance by `change`. `spends` marks a new debit, even of zero."""
    codes = []
    if account.status == "closed":
        codes.append(Code.ACCOUNT_CLOSED)
    elif spends and account.status == "frozen":
        codes.append(Code.ACCOUNT_FROZEN)
    if spends and card and card.status == "blocked":
        codes.append(Code.CARD_BLOCKED)
    if spends and leeway:
        if leeway.blocked:
            codes.append(Code.MERCHANT_BLOCKED)
        if -change > leeway.allowance:
            codes.append(Code.LIMIT_EXCEEDED)
    if change < 0 and account.spendable + change < 0:
        codes.append(Code.INSUFFICIENT_FUNDS)
    return codes


def check_size(account: Account, available_change: int, held_change: int = 0) -> None:
    """Even force does not take a balance past what a JSON number can hold."""
    available, held = account.available + available_change, account.held + held_change
    if max(abs(available), held, abs(available + held)) > BALANCE_MAX:
        raise Refusal(Code.BALANCE_TOO_LARGE, f"A balance cannot pass {BALANCE_MAX} either way.")
