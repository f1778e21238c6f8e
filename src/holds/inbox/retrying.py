"""Tries parked messages again: as soon as what they wait for appears, and otherwise now and then."""

import asyncio

from asyncpg import Record

from holds.db.connections import DatabaseUnavailable
from holds.inbox.delivery import Assignment, Obstacle, apply
from holds.node import Node
from holds.processors.protocol import Message

RETRIES_AT_ONCE = 100
RETRY_WITHIN_S = 2.0  # The rows stay locked meanwhile, in a transaction that may not idle for long.

_READY = """
SELECT id FROM inbox i
WHERE status = 'waiting' AND (retry_at <= now() OR CASE reason
    WHEN 'unknown_card' THEN (SELECT true FROM card WHERE token = i.waits_for)
    WHEN 'unknown_account' THEN (SELECT true FROM ledger_account WHERE name = i.waits_for)
    WHEN 'unknown_top_up' THEN (SELECT true FROM top_up WHERE payment = i.waits_for AND kind = 'paid')
    WHEN 'unknown_hold' THEN (SELECT true FROM hold_alias WHERE alias = i.waits_for)
                          OR (SELECT true FROM reservation WHERE hold_id = i.waits_for AND sequence = 1)
END)
ORDER BY id LIMIT $1
"""
# Locked, so that a message is never applied once an operator has been told that it is dismissed.
_TAKE = "SELECT * FROM inbox WHERE id = ANY ($1) AND status = 'waiting' ORDER BY id FOR NO KEY UPDATE"
_APPLIED = "UPDATE inbox SET status = 'applied', closed_at = now() WHERE id = ANY ($1)"
_STILL_WAITING = """
UPDATE inbox SET reason = $2, detail = $3, waits_for = $4, attempts = attempts * (reason = $2)::int + 1,
    retry_at = now() + least(2 ^ least(attempts * (reason = $2)::int, 10), 600) * interval '1 second'
WHERE id = $1
"""


async def retry_parked(node: Node) -> bool:
    async with node.pool.acquire() as connection:
        ids = [row[0] for row in await connection.fetch(_READY, RETRIES_AT_ONCE)]
    if ids:
        await try_again(node, ids)
    return len(ids) == RETRIES_AT_ONCE


async def try_again(node: Node, ids: list[int]) -> None:
    async with node.transaction() as connection:
        rows = await connection.fetch(_TAKE, ids)
        obstacles = await asyncio.gather(*(_try(node, row) for row in rows))
        results = {row["id"]: obstacle for row, obstacle in zip(rows, obstacles, strict=True)}
        await connection.execute(_APPLIED, [id for id, obstacle in results.items() if not obstacle])
        await connection.executemany(
            _STILL_WAITING, [(id, o.reason, o.detail, o.waits_for) for id, o in results.items() if o]
        )


async def _try(node: Node, row: Record) -> Obstacle | None:
    assignment = Assignment(row["assigned_kind"], row["assigned_to"]) if row["assigned_kind"] else None
    try:
        return await apply(
            node, node.processors[row["processor"]], message_of(row), assignment, RETRY_WITHIN_S
        )
    except DatabaseUnavailable as error:  # One account that stays locked must not keep the others waiting.
        return Obstacle("unavailable", str(error))


def message_of(row: Record) -> Message:
    return Message(row["message_id"], row["kind"], row["body"].encode(), row["live"])
