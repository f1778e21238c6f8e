"""A payout from gross to net. It covers every period of its merchant since the payout before it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from holds.db.connections import Connection
from holds.ledger.money import to_major
from holds.settlement.payouts import PayoutView, get_payout
from holds.settlement.period import Figures
from holds.spreadsheet import Cell

_PERIODS = """
SELECT p.* FROM settlement_period last JOIN settlement_period p ON p.account_id = last.account_id
WHERE last.payout_id = $1 AND p.sequence <= last.sequence AND p.sequence > coalesce((
    SELECT max(sequence) FROM settlement_period
    WHERE account_id = last.account_id AND sequence < last.sequence AND payout_id IS NOT NULL
), 0)
"""
_LINES = f"""
SELECT l.transaction_id::text, l.type, (SELECT hold_id FROM reservation WHERE id = l.transaction_id),
       (SELECT external_ref FROM ledger_transaction WHERE id = l.transaction_id),
       l.occurred_at, l.amount, -l.fee, -l.reserve, l.amount - l.fee - l.reserve
FROM ({_PERIODS}) p, merchant_lines(p.account_id, p.sequence, p.from_id, p.below_id, p.cutoff, p.until) l
WHERE l.due ORDER BY l.occurred_at, l.transaction_id
"""


class PayoutLine(Struct, gc=False):
    transaction: str
    type: str
    hold: str | None
    external_ref: str | None
    occurred_at: datetime
    gross: int
    fee: int
    reserve: int
    net: int


class PayoutStatement(Figures, kw_only=True):
    carried_forward: int
    net: int
    payout: PayoutView
    lines: list[PayoutLine]


async def payout_statement(
    connection: Connection, id: int | None, *, with_lines: bool = True
) -> PayoutStatement:
    payout = await get_payout(connection, id)
    periods = await connection.fetch(_PERIODS + "ORDER BY p.sequence", id)
    figures = {field: sum(period[field] for period in periods) for field in Figures.__struct_fields__}
    return PayoutStatement(
        **figures | {"brought_forward": periods[0]["brought_forward"]},
        carried_forward=periods[-1]["carried_forward"],
        net=payout.amount,
        payout=payout.view(),
        lines=[PayoutLine(*row) for row in await connection.fetch(_LINES, id)] if with_lines else [],
    )


def statement_rows(statement: PayoutStatement) -> Iterator[tuple[Cell, ...]]:
    """A table in major units, whose `net` column adds up to the payout."""
    payout = statement.payout
    yield "payout", "merchant", "currency", *PayoutLine.__struct_fields__
    start = payout.id, payout.merchant, payout.currency
    for line in statement.lines:
        amounts = (to_major(each, payout.currency) for each in (line.gross, line.fee, line.reserve, line.net))
        yield *start, line.transaction, line.type, line.hold, line.external_ref, line.occurred_at, *amounts
    for type, amount in (
        ("brought_forward", statement.brought_forward),
        ("reserve_released", statement.reserve_released),
        ("carried_forward", -statement.carried_forward),
    ):
        if amount:
            yield *start, None, type, *[None] * 6, to_major(amount, payout.currency)
