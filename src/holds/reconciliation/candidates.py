"""What the ledger expects a bank or a processor to show, as matches that a line could make."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from holds.reconciliation.lines import Line, Match
from holds.settlement.payouts import Payout

# Where a transaction `t` says that money moved outside the ledger, without anything having shown it yet.
UNCLAIMED = """
    NOT EXISTS (SELECT FROM claim WHERE target = t.id::text COLLATE "C")
AND NOT EXISTS (SELECT FROM ledger_transaction WHERE reverses_id = t.id)
AND t.type NOT IN (
    'opening_balance', 'payout_paid', 'payout_returned', 'cash_matched', 'report_matched', 'processor_paid',
    'processor_fees', 'bank_fee', 'bank_interest', 'suspense_opened', 'suspense_assigned',
    'suspense_written_off', 'match_reversed'
)
"""
# The columns of Expected, from `t`.
EXPECTED = f"""
SELECT {{key}}, t.id, t.occurred_at::date, e.name, e.amount FROM {{source}}, LATERAL (
    SELECT (SELECT name FROM ledger_account WHERE id = account_id), sum(amount)::bigint AS amount
    FROM ledger_entry WHERE transaction_id = t.id GROUP BY account_id HAVING max(sequence) IS NULL
) e WHERE {UNCLAIMED}
"""
# The columns of Owed.
OWED = """
SELECT reference, account, day, outstanding, reference || '/' || last_payment + 1,
       ARRAY(SELECT gross + interchange + fees - d.paid FROM processor_day WHERE reference = d.reference)
FROM latest_processor_day d
WHERE outstanding <> 0
"""


class Expected(Struct, gc=False):
    """One leg of a ledger transaction, on an account of the programme's own."""

    key: str  # What it was found by.
    transaction_id: int
    day: date
    account: str
    amount: int


class Owed(Struct, gc=False):
    """What a processor's report asks for one day, less what has been paid."""

    reference: str
    account: str
    day: date
    outstanding: int
    claim: str  # That of its next payment.
    by_version: list[int]  # What each version of the day would leave outstanding.


def of_transactions(line: Line, legs: Sequence[Expected]) -> Match:
    ids = tuple(dict.fromkeys(str(leg.transaction_id) for leg in legs))
    type = "cash_matched" if line.statement_id else "report_matched"
    return Match(type, f"transaction {', '.join(ids)}", [(leg.account, -leg.amount) for leg in legs], ids)


def of_processor_day(line: Line, owed: Owed) -> Match | str:
    if not (line.statement_id and owed.account.endswith(f":{line.currency}")):
        return f"Only a bank's line in the same currency can pay {owed.reference}."
    # The day may have been revised between the wire and the statement that shows it.
    paid = -line.amount if -line.amount in owed.by_version else owed.outstanding
    legs = [(owed.account, -paid)]
    return Match("processor_paid", f"processor day {owed.reference}", legs, (owed.claim,), paid=paid)


def of_payout(line: Line, payout: Payout) -> Match | str:
    """A debit pays it, and a credit returns it. Text says why it cannot be either."""
    if line.account != f"bank:{payout.bank_account}":
        return f"Payout {payout.id} was made from another account, {payout.bank_account}."
    if payout.rejected:
        return f"Payout {payout.id} was marked as rejected."
    if line.amount < 0:
        if payout.paid_by:
            return f"Payout {payout.id} was already debited, by line {payout.paid_by}."
        return of_batch(line, f"payout {payout.id}", [payout])
    if payout.returned_by:
        return f"Payout {payout.id} was already returned, by line {payout.returned_by}."
    legs = [(f"merchant:{payout.merchant}", payout.amount)]
    return Match("payout_returned", f"payout {payout.id}", legs, payouts=(payout,))


def of_batch(line: Line, target: str, payouts: Sequence[Payout]) -> Match | str:
    """One debit for those of the payouts that are still in transit."""
    waiting = tuple(
        payout
        for payout in payouts
        if not (payout.rejected or payout.paid_by) and line.account == f"bank:{payout.bank_account}"
    )
    if not waiting or line.amount > 0:
        return f"It names {target}, which has no payout in transit that it could be the debit for."
    legs = [(f"system:payouts:{line.currency}", -sum(payout.amount for payout in waiting))]
    return Match("payout_paid", target, legs, payouts=waiting)
