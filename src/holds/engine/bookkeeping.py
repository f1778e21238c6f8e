"""Decides the back office's command: postings that are already worked out, and the rows that explain them."""

from holds.cards.objections import check_size, to_the_account
from holds.commands import Bookkeeping, Posting
from holds.engine.book import Book
from holds.ledger.accounts import Account, internal_currency
from holds.ledger.postings import Leg, net_changes
from holds.outcomes import DECLINES, Code, Outcome, Refusal


def decide_bookkeeping(book: Book, command: Bookkeeping, actor: str) -> Outcome:
    """A refusal can come half-way, so this is submitted with `submit_together`, which then undoes it."""
    ids = {posting: _post(book, posting, actor) for posting in command.postings}
    for statement, rows in command.rows.items():
        book.rows.setdefault(statement, []).extend(
            [tuple([ids[value] if type(value) is Posting else value for value in row]) for row in rows]
        )
    return Outcome(201, None)


def _post(book: Book, posting: Posting, actor: str) -> int:
    legs = [Leg(_account(book, name, posting.currency), amount) for name, amount in posting.legs]
    id = book.record_id()
    for account, change in net_changes(legs):
        for code in to_the_account(account, change, spends=change < 0):
            if not posting.force:
                raise Refusal(code)
            book.list_exception(id, account, abs(change), None, code, DECLINES[code])
        check_size(account, change)
    book.post(id, posting.type, actor, legs, posting).reverses_id = posting.reverses
    return id


def _account(book: Book, name: str, currency: str) -> Account:
    account = book.accounts.get(name) or book.loaded.built_in.get(name)
    if not account:
        account = book.open_account(name, currency) if internal_currency(name) else book.account(name)
    if account.currency != currency:
        raise Refusal(Code.CURRENCY_MISMATCH, f"`{name}` is in {account.currency}.")
    return account
