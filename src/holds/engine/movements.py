"""Decides the commands that move money between accounts."""

from decimal import Decimal

from holds.cards.objections import check_size, to_the_account
from holds.commands import Exchange, Movement, Post, Reverse
from holds.engine.book import Book
from holds.engine.opening import already_included, is_included
from holds.ledger import money
from holds.ledger.postings import Leg, Transaction, net_changes
from holds.outcomes import DECLINES, Code, Outcome, Refusal
from holds.queries.transactions import entry_view, transaction_view

REVERSIBLE = frozenset(("deposit", "withdrawal", "transfer", "journal", "exchange", "reversal"))


def decide_post(book: Book, command: Post, actor: str) -> tuple[int, Outcome]:
    legs = [Leg(book.account(line.account), line.amount) for line in command.entries]
    for leg, line in zip(legs, command.entries, strict=True):
        if leg.account.currency != line.currency:
            raise Refusal(Code.CURRENCY_MISMATCH, f"`{line.account}` is in {leg.account.currency}.")
    halves = [legs]
    return _outcome(post_halves(book, command.type, actor, halves, command), halves)


def decide_exchange(book: Book, command: Exchange, actor: str) -> tuple[int, Outcome]:
    source, destination = book.account(command.source), book.account(command.destination)
    if source.currency == destination.currency:
        raise Refusal(Code.CURRENCY_MISMATCH, f"Both accounts are in {source.currency}: use a transfer.")
    bought = money.exchange(command.amount, source.currency, destination.currency, Decimal(command.rate))
    if not 0 < bought <= money.AMOUNT_MAX:
        raise Refusal(
            Code.INVALID_REQUEST, f"`amount` at this `rate` comes to {bought}, which is out of range."
        )
    halves = [
        [Leg(source, -command.amount), Leg(book.account(f"system:fx:{source.currency}"), command.amount)],
        [Leg(book.account(f"system:fx:{destination.currency}"), -bought), Leg(destination, bought)],
    ]
    transactions = post_halves(book, "exchange", actor, halves, command)
    for transaction in transactions:
        transaction.rate = command.rate
    return _outcome(transactions, halves)


def decide_reverse(book: Book, command: Reverse, actor: str) -> tuple[int, Outcome]:
    original = book.loaded.transactions.get(command.transaction)
    if not original:
        raise Refusal(Code.NOT_FOUND, "There is no such transaction.")
    if original.type not in REVERSIBLE:
        raise Refusal(Code.NOT_REVERSIBLE, f"A transaction of type {original.type} has an undo of its own.")
    if command.transaction in book.reversed:
        raise Refusal(Code.ALREADY_REVERSED, "This transaction has already been reversed.")
    originals = [original, original.linked] if original.linked else [original]
    halves = [
        [Leg(book.account(entry.account), -entry.amount) for entry in half.entries] for half in originals
    ]
    transactions = post_halves(book, "reversal", actor, halves, command)
    for transaction, half in zip(transactions, originals, strict=True):
        transaction.reverses_id, transaction.rate = int(half.id), half.rate
        book.reversed.add(int(half.id))
    return _outcome(transactions, halves)


def post_halves(
    book: Book, type: str, actor: str, halves: list[list[Leg]], command: Movement
) -> list[Transaction]:
    """Posts one transaction, or the two linked halves of an exchange: all or none."""
    objections = []
    for half, legs in enumerate(halves):
        for account, change in net_changes(legs):
            if is_included(account, command.occurred_at):
                raise already_included(account)
            codes = to_the_account(account, change, spends=change < 0)
            if codes and not command.force:
                raise Refusal(codes[0])
            check_size(account, change)
            objections += [(half, account, abs(change), code) for code in codes]
    transactions = [book.post(book.record_id(), type, actor, legs, command) for legs in halves]
    if len(transactions) == 2:
        transactions[0].linked_id, transactions[1].linked_id = transactions[1].id, transactions[0].id
    for half, account, amount, code in objections:
        book.list_exception(transactions[half].id, account, amount, None, code, DECLINES[code])
    return transactions


def _outcome(transactions: list[Transaction], halves: list[list[Leg]]) -> tuple[int, Outcome]:
    view = None
    for transaction, legs in reversed(list(zip(transactions, halves, strict=True))):
        entries = [entry_view(leg.account.name, leg.held, leg.amount, leg.account.currency) for leg in legs]
        view = transaction_view(transaction, entries, view)
    return transactions[0].id, Outcome(201, view)
