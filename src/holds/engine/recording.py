"""Records a fact about a hold, and posts the difference that it makes."""

from collections import Counter
from collections.abc import Callable

from holds.cards.facts import Fact
from holds.cards.payees import named_merchant, owed, payee, reassignments
from holds.cards.rule import DIRECTIONS, State, evaluate
from holds.cards.views import hold_outcome
from holds.commands import HoldCommand, Kind
from holds.engine.book import Book, Hold, json_text
from holds.engine.usage import count_last_fact
from holds.ledger.postings import Leg, post
from holds.outcomes import Code, Outcome, Refusal


def blank_fact(book: Book, hold: Hold, kind: str, actor: str) -> Fact:
    """A fact with no effect, and as yet no id or sequence."""
    now = book.now
    return Fact(
        0, hold.account.id, 0, 0, now, now, None, None, len(hold.facts) + 1, None, None,
        False, False, False, False, hold.id, kind, "", actor,
    )  # fmt: skip


def record(book: Book, hold: Hold, fact: Fact, before: State, after: State) -> None:
    """`before` and `after` are the hold's state now, without the fact and with it."""
    if hold.facts and hold.facts[-1].held != before.held:
        release_due(book, hold)
    account = hold.account
    held, spent = after.held - before.held, after.spent - before.spent
    legs = [Leg(account, -held - spent)] if held + spent else []
    if held:
        legs.append(Leg(account, held, True))
    if spent:
        name = payee(fact, [*hold.facts, fact], account.currency, _registered(book, hold))
        legs.append(_payment(book, hold, name, spent))
    _append(book, hold, fact, after, legs)
    if bool(before.held) != bool(after.held) or (after.held and before.due_at != after.due_at):
        book.due[hold.id] = after.due_at if after.held else None


def release_due(book: Book, hold: Hold) -> None:
    """Posts whatever time alone has released."""
    last = hold.facts[-1]
    state = evaluate(hold.facts, book.now)
    if released := last.held - state.held:
        fact = blank_fact(book, hold, Kind.EXPIRE, "expiry")
        fact.amount, fact.occurred_at = released, evaluate(hold.facts, last.recorded_at).due_at
        _append(book, hold, fact, state, [Leg(hold.account, released), Leg(hold.account, -released, True)])
    book.due[hold.id] = state.due_at if state.held else None


def reclassify(book: Book, hold: Hold, actor: str) -> None:
    """Moves captured money to whoever is now known to be owed it."""
    if legs := _corrections(book, hold, hold.facts):
        _append_reclassification(book, hold, blank_fact(book, hold, Kind.RECLASSIFY, actor), legs)


def reassign(book: Book, hold: Hold, command: HoldCommand, actor: str) -> tuple[int, Outcome]:
    """Gives a merchant what the hold owes to the network, or what an earlier reassignment moved."""
    assert command.merchant
    facts, account = hold.facts, hold.account
    name, registered = f"merchant:{command.merchant.id}", _registered(book, hold)
    if name not in book.accounts:
        raise Refusal(Code.NOT_FOUND, f"There is no merchant `{command.merchant.id}`.")
    if not registered(name):
        raise Refusal(Code.CURRENCY_MISMATCH, f"The hold is in {account.currency}.")
    named = [
        named_merchant(fact, facts)
        for fact in facts
        if fact.kind in DIRECTIONS and payee(fact, facts, account.currency, registered).startswith("system:")
    ] or list(reassignments(facts))
    if not named:
        raise Refusal(Code.WRONG_STATUS, "This hold has captured nothing that is owed to the network.")
    release_due(book, hold)
    fact = blank_fact(book, hold, Kind.RECLASSIFY, actor)
    fact.merchant_id, fact.ref = command.merchant.id, named[0]
    fact.external_ref, fact.metadata = command.external_ref, json_text(command.metadata)
    _append_reclassification(book, hold, fact, _corrections(book, hold, [*facts, fact]))
    return fact.id, hold_outcome(facts, evaluate(facts, book.now), account.name, account.currency)


def _corrections(book: Book, hold: Hold, facts: list[Fact]) -> list[Leg]:
    differences = owed(facts, hold.account.currency, _registered(book, hold))
    differences.subtract(hold.paid)
    return [_payment(book, hold, name, amount) for name, amount in sorted(differences.items()) if amount]


def _append_reclassification(book: Book, hold: Hold, fact: Fact, legs: list[Leg]) -> None:
    fact.amount = sum(leg.amount for leg in legs if leg.amount > 0)
    _append(book, hold, fact, evaluate(hold.facts, book.now), legs)


def _registered(book: Book, hold: Hold) -> Callable[[str], bool]:
    return lambda name: name in book.accounts and book.accounts[name].currency == hold.account.currency


def _payment(book: Book, hold: Hold, name: str, amount: int) -> Leg:
    if hold.paid is None:
        hold.paid = Counter()
    hold.paid[name] += amount
    return Leg(book.account(name), amount)


def _append(book: Book, hold: Hold, fact: Fact, state: State, legs: list[Leg]) -> None:
    fact.id, fact.sequence = book.record_id(), len(hold.facts) + 1
    fact.held, fact.status, fact.posted = state.held, state.status, bool(legs)
    if legs:
        book.entries += post(fact.id, legs)
    hold.facts.append(fact)
    book.facts.append(fact)
    book.legs.append(len(legs))
    book.holds[hold.id] = hold
    if book.loaded.usage or book.usage:
        count_last_fact(book, hold)
    for alias in fact.aliases or ():
        book.aliases[alias] = hold.id
