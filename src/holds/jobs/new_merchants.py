"""Moves to a merchant what was captured for it before it was registered."""

from itertools import batched

from holds.commands import HoldCommand, Kind, Request
from holds.node import Node

MERCHANTS_AT_ONCE = 100
PAGE_FACTS = 2_000

# A capture that was decided before the merchant existed can commit after it. No batch lasts this long.
_QUEUE = "SELECT merchant_id, created_at < now() - interval '10 seconds' AS settled FROM new_merchant"
# A page of each merchant's facts. The row comparison and OFFSET 0 keep each step a look-up in the right
# index. After a bulk load, the statistics would lead to far worse plans.
_OWED_TO_THE_NETWORK = """
SELECT m.id, page.* FROM unnest($1::text[], $2::bigint[]) m (id, after), LATERAL (
    SELECT count(*) AS facts, max(r.id) AS last, array_agg(r.hold_id) FILTER (WHERE r.processor IS NULL AND (
        SELECT sum(e.amount) FROM reservation f,
        LATERAL (SELECT account_id, amount FROM ledger_entry WHERE transaction_id = f.id OFFSET 0) e
        WHERE f.hold_id = r.hold_id AND f.kind <> 'authorize' AND e.account_id = ANY (ARRAY(
            SELECT id FROM ledger_account WHERE name > 'system:network:' AND name < 'system:network;'
        ))
    ) <> 0) AS holds
    FROM (
        SELECT id, hold_id, processor FROM reservation
        WHERE (merchant_id, id) > (m.id, m.after) AND merchant_id <= m.id ORDER BY merchant_id, id LIMIT $3
    ) r
) page
"""


async def pay_new_merchants(node: Node) -> bool:
    async with node.pool.acquire() as connection:
        queue = await connection.fetch(_QUEUE)
    for some in batched(queue, MERCHANTS_AT_ONCE):
        unread: dict[str, int] | None = {row["merchant_id"]: 0 for row in some}
        while unread:
            unread = await reclassify(node, unread)
        if unread is not None:
            settled = [row["merchant_id"] for row in some if row["settled"]]
            async with node.pool.acquire() as connection:
                await connection.execute("DELETE FROM new_merchant WHERE merchant_id = ANY ($1)", settled)
    return False


async def reclassify(node: Node, after: dict[str, int]) -> dict[str, int] | None:
    """Does each merchant's next page of facts. Returns where to go on, or None if a hold was not done."""
    async with node.pool.acquire() as connection:
        pages = await connection.fetch(_OWED_TO_THE_NETWORK, list(after), list(after.values()), PAGE_FACTS)
    holds = dict.fromkeys(hold for page in pages for hold in page["holds"] or ())
    requests = [Request(HoldCommand(Kind.RECLASSIFY, hold), "reclassification") for hold in holds]
    if any(outcome.code for outcome in await node.engine.submit_in_order(requests)):
        return None
    return {page["id"]: page["last"] for page in pages if page["facts"] == PAGE_FACTS}
