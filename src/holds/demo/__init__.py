"""`holds demo`: a narrated day in the life of a ledger. Each act takes the stage that the last one left."""

from collections.abc import Callable

from holds.demo import audit, card_day, settlement_day
from holds.demo.stage import Stage

ACTS: tuple[Callable[[Stage], None], ...] = (
    card_day.open_accounts,
    card_day.ordinary_payments,
    card_day.awkward_payments,
    settlement_day.settle_and_reconcile,
    audit.close_the_books,
)
