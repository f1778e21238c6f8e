"""Decides an operator's link from an unmatched capture to the hold that it belongs to."""

from holds.cards.matching import is_unmatched, link_alias
from holds.cards.rule import evaluate
from holds.commands import HoldCommand, Kind, Link
from holds.engine.book import Book
from holds.engine.holds import decide_hold
from holds.outcomes import Code, Outcome, Refusal


def decide_link(book: Book, command: Link, actor: str) -> tuple[int | None, Outcome]:
    """The capture has been paid already, so all that is left is to release the hold."""
    for id in (command.capture, command.hold):
        if id not in book.holds:
            raise Refusal(Code.NOT_FOUND, f"There is no hold `{id}`.")
    capture, alias = book.holds[command.capture], link_alias(command.capture)
    if alias in book.aliases:
        raise Refusal(Code.ALREADY_EXISTS, f"The capture is already linked to `{book.aliases[alias]}`.")
    if not is_unmatched(capture.facts) or command.capture == command.hold:
        raise Refusal(Code.NOT_LINKABLE, "This is not a capture that lacks an authorisation.")
    if capture.account.id != book.holds[command.hold].account.id:
        raise Refusal(Code.NOT_LINKABLE, "The capture and the hold are on different accounts.")
    if not evaluate(book.holds[command.hold].facts, book.now).held:
        raise Refusal(Code.HOLD_CLOSED, "The hold has nothing left to release.")
    note = {"linked_capture": command.capture, "reason": command.reason}
    decided = decide_hold(
        book, HoldCommand(Kind.VOID, command.hold, ref=alias, aliases=(alias,), metadata=note), actor
    )
    book.matched.append(command.capture)
    return decided
