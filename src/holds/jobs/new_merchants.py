"""Moves to a merchant what was captured for it before it was registered."""

from holds.commands import HoldCommand, Kind, Request
from holds.node import Node

# A capture that was decided before the merchant existed can commit after it. No batch lasts this long.
_QUEUE = "SELECT merchant_id, created_at < now() - interval '10 seconds' AS settled FROM new_merchant"
# OFFSET 0 keeps each step an index look-up. After a bulk load, the statistics would lead to far worse plans.
_OWED_TO_THE_NETWORK = """
SELECT DISTINCT r.hold_id FROM unnest($1::text[]) m (id),
LATERAL (SELECT hold_id FROM reservation WHERE merchant_id = m.id AND processor IS NULL OFFSET 0) r
WHERE (
    SELECT sum(e.amount) FROM reservation f,
    LATERAL (SELECT account_id, amount FROM ledger_entry WHERE transaction_id = f.id OFFSET 0) e
    WHERE f.hold_id = r.hold_id AND f.kind <> 'authorize' AND e.account_id = ANY (ARRAY(
        SELECT id FROM ledger_account WHERE name > 'system:network:' AND name < 'system:network;'
    ))
) <> 0 LIMIT $2
"""


async def pay_new_merchants(node: Node) -> bool:
    async with node.pool.acquire() as connection:
        queue = await connection.fetch(_QUEUE)
    if queue and await reclassify(node, [row["merchant_id"] for row in queue]):
        settled = [row["merchant_id"] for row in queue if row["settled"]]
        async with node.pool.acquire() as connection:
            await connection.execute("DELETE FROM new_merchant WHERE merchant_id = ANY ($1)", settled)
    return False


async def reclassify(node: Node, merchants: list[str], limit: int | None = None) -> bool:
    """Returns whether every hold that it found was done."""
    async with node.pool.acquire() as connection:
        holds = await connection.fetch(_OWED_TO_THE_NETWORK, merchants, limit)
    requests = [Request(HoldCommand(Kind.RECLASSIFY, hold), "reclassification") for (hold,) in holds]
    return not any(outcome.code for outcome in await node.engine.submit_in_order(requests))
