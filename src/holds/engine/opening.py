"""Opening balances, and what keeps a movement that they include from being posted a second time."""

from datetime import datetime

from holds.cards.facts import Fact
from holds.cards.objections import check_size
from holds.cards.rule import DIRECTIONS, State, evaluate
from holds.cards.views import hold_outcome
from holds.commands import Create, HoldCommand, Kind, Movement, Open
from holds.engine.book import Book, Hold
from holds.engine.recording import record
from holds.engine.registry import decide_create
from holds.ledger.accounts import Account, is_customer
from holds.ledger.postings import Leg
from holds.outcomes import Code, Outcome, Refusal

_MOVE_MONEY = frozenset((*DIRECTIONS, Kind.CHARGEBACK, Kind.CHARGEBACK_REVERSAL))


def decide_open(book: Book, command: Open, actor: str) -> tuple[int | None, Outcome]:
    if command.profile:
        decide_create(book, Create(command.profile), actor)
    account = book.account(command.account)
    if is_customer(account.name):
        if account.as_of == command.as_of and not command.balance:
            return None, Outcome(201, None)
        if account.as_of or account.sequence:
            raise Refusal(Code.ACCOUNT_IN_USE, f"`{account.name}` already has a history.")
        account.as_of = command.as_of
        if account.name not in book.new_accounts:
            book.changed_accounts[account.name] = account
    if not command.balance:
        return None, Outcome(201, None)
    legs = [Leg(book.account(f"system:opening:{account.currency}"), -command.balance)]
    legs.append(Leg(account, command.balance))
    id = book.record_id()
    book.post(id, "opening_balance", actor, legs, Movement(occurred_at=command.as_of))
    return id, Outcome(201, None)


def is_included(account: Account, occurred_at: datetime | None) -> bool:
    """Whether the account's opening balance already has what occurred then."""
    return account.as_of is not None and occurred_at is not None and occurred_at < account.as_of


def already_included(account: Account) -> Refusal:
    return Refusal(
        Code.BEFORE_IMPORT,
        f"This occurred before {account.as_of:%Y-%m-%dT%H:%M:%SZ},"
        f" so the opening balance of `{account.name}` is taken to include it.",
    )


def record_earlier(book: Book, hold: Hold, command: HoldCommand, fact: Fact, before: State) -> Outcome:
    """Records an imported hold, or else news of the time before the import, which posts nothing."""
    account = hold.account
    if not command.force:
        raise already_included(account)
    if not command.imported:
        captures = (command.kind == Kind.CAPTURE or command.capture) and not command.declined
        fact.kind = Kind.EARLIER_CAPTURE if captures else Kind.EARLIER
    after = evaluate([*hold.facts, fact], book.now)
    check_size(account, before.held - after.held, after.held - before.held)
    record(book, hold, fact, before, after)
    if (command.kind in _MOVE_MONEY or command.capture) and not command.declined:
        # The old system may never have heard of it. Only a person can tell.
        detail = f"This {command.kind} was not posted. {already_included(account).detail}"
        book.list_exception(fact.id, account, fact.amount, hold.id, Code.BEFORE_IMPORT, detail)
    return hold_outcome(hold.facts, after, account.name, account.currency)
