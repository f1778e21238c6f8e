"""Decides top-ups: records a fact about the payment, and posts the difference that it makes."""

from holds.commands import Movement, TopUp, TopUpKind
from holds.db.connections import Connection
from holds.engine.book import Book
from holds.engine.movements import post_halves
from holds.ledger.postings import Leg
from holds.outcomes import Code, Missing, Outcome, Refusal
from holds.top_ups import TopUpFact, payment_in, taken_back

_FACTS = "SELECT * FROM top_up WHERE payment = ANY ($1) ORDER BY payment, sequence"
_DONE = None, Outcome(201, None)


async def load_top_ups(connection: Connection, commands: list[TopUp]) -> list[TopUpFact]:
    """Reads what is known of the payments, and points each command at the account that its payment went to.

    This comes before the locks. If a fact is added meanwhile, the batch cannot commit and is decided again.
    """
    facts = [TopUpFact(*row) for row in await connection.fetch(_FACTS, [each.id for each in commands])]
    accounts = {fact.payment: fact.account for fact in facts if fact.account}
    for command in commands:
        command.account = accounts.get(command.id, command.account)
    return facts


def decide_top_up(book: Book, command: TopUp, actor: str) -> tuple[None, Outcome]:
    facts = [fact for fact in (*book.loaded.top_ups, *book.top_ups) if fact.payment == command.id]
    if _is_repeat(command, facts):
        return _DONE
    fact = TopUpFact(
        command.amount, book.now, len(facts) + 1, command.id, command.kind, command.ref, command.currency
    )
    if command.kind == TopUpKind.PAID:
        if not command.account:
            raise Refusal(Code.NOT_FOUND, "The payment names no account.", missing=Missing("account", ""))
        fact.account = command.account
    if payment := payment_in([*facts, fact]):
        _post(book, command, payment, facts, fact, actor)
    elif command.needs_payment:
        detail = f"The payment `{command.payment}` has not been credited."
        raise Refusal(Code.NOT_FOUND, detail, missing=Missing("top_up", command.id))
    book.top_ups.append(fact)
    return _DONE


def _is_repeat(command: TopUp, facts: list[TopUpFact]) -> bool:
    if facts and facts[0].currency != command.currency:
        raise Refusal(Code.CURRENCY_MISMATCH, f"The payment is in {facts[0].currency}.")
    amounts = [fact.amount for fact in facts if (fact.kind, fact.ref) == (command.kind, command.ref)]
    if amounts and command.kind == TopUpKind.REFUNDED_SO_FAR:
        return command.amount <= max(amounts)
    if amounts and amounts != [command.amount]:
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, f"This came before with the amount {amounts[0]}.")
    return bool(amounts)


def _post(
    book: Book, command: TopUp, payment: TopUpFact, facts: list[TopUpFact], fact: TopUpFact, actor: str
) -> None:
    account = book.customer(payment.account or "")
    if account.currency != command.currency:
        raise Refusal(Code.CURRENCY_MISMATCH, f"The account is in {account.currency}.")
    processor = book.account(f"processor:{command.processor}:{account.currency}")
    details = Movement(force=True, occurred_at=command.occurred_at, external_ref=command.payment)
    details.metadata = {"ref": command.ref} if command.ref else None

    def post(type: str, legs: list[Leg]) -> int:
        return post_halves(book, type, actor, [[leg for leg in legs if leg.amount]], details)[0].id

    if fact is payment:
        legs = [Leg(account, fact.amount), Leg(processor, command.fee - fact.amount)]
        if command.fee:
            legs.append(Leg(book.account(f"system:fees:{account.currency}"), -command.fee))
        fact.transaction_id = post("top_up", legs)
    if more := taken_back([*facts, fact]) - taken_back(facts):
        type = "top_up_return" if more > 0 else "top_up_reinstatement"
        id = post(type, [Leg(account, -more), Leg(processor, more)])
        fact.transaction_id = fact.transaction_id or id

    for each in [*facts, fact] if fact is payment else [fact]:
        if each.kind == TopUpKind.REFUND_FAILURE and payment.transaction_id:
            detail = (
                f"The refund {each.ref} did not reach the payer. The account has not been credited again."
            )
            book.list_exception(payment.transaction_id, account, each.amount, None, "refund_failed", detail)
