"""Tries parked messages again: as soon as what they wait for appears, and otherwise now and then."""

import asyncio

from holds.inbox.delivery import apply
from holds.node import Node
from holds.processors.protocol import Message

RETRIES_AT_ONCE = 100

_READY = """
SELECT id, processor, message_id, kind, body, live FROM inbox i
WHERE status = 'waiting' AND (retry_at <= now() OR CASE reason
    WHEN 'unknown_card' THEN (SELECT true FROM card WHERE token = i.waits_for)
    WHEN 'unknown_account' THEN (SELECT true FROM ledger_account WHERE name = i.waits_for)
    WHEN 'unknown_hold' THEN (SELECT true FROM hold_alias WHERE alias = i.waits_for)
                          OR (SELECT true FROM reservation WHERE hold_id = i.waits_for AND sequence = 1)
END)
ORDER BY id LIMIT $1
"""
_APPLIED = "UPDATE inbox SET status = 'applied', closed_at = now() WHERE id = ANY ($1) AND status = 'waiting'"
_STILL_WAITING = """
UPDATE inbox SET reason = $2, detail = $3, waits_for = $4, attempts = attempts + 1,
                 retry_at = now() + least(2 ^ least(attempts, 10), 600) * interval '1 second'
WHERE id = $1 AND status = 'waiting'
"""


async def retry_parked(node: Node) -> bool:
    async with node.pool.acquire() as connection:
        rows = await connection.fetch(_READY, RETRIES_AT_ONCE)
    if not rows:
        return False
    obstacles = await asyncio.gather(
        *(
            apply(node, node.processors[processor], Message(message_id, kind, body.encode(), live))
            for _, processor, message_id, kind, body, live in rows
        )
    )
    results = {row["id"]: obstacle for row, obstacle in zip(rows, obstacles, strict=True)}
    async with node.transaction() as connection:
        await connection.execute(_APPLIED, [id for id, obstacle in results.items() if not obstacle])
        await connection.executemany(
            _STILL_WAITING, [(id, o.reason, o.detail, o.waits_for) for id, o in results.items() if o]
        )
    return len(rows) == RETRIES_AT_ONCE
