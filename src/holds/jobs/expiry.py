"""Posts the release of holds whose time is up."""

import asyncio

from holds.commands import HoldCommand, Kind, Request
from holds.node import Node

RELEASES_AT_ONCE = 50  # Few enough that authorisations in the same batch hardly notice.
RELEASE_WITHIN_S = 0.5

_DUE = """
SELECT o.account_id, (SELECT hold_id FROM reservation WHERE id = o.id) FROM open_hold o
WHERE o.due_at <= now() AND o.account_id <> ALL ($1) ORDER BY o.due_at LIMIT $2
"""


async def release_expired(node: Node) -> bool:
    stuck: set[int] = set()  # An account that stays locked must not keep the others' holds waiting.
    while True:
        async with node.pool.acquire() as connection:
            due = await connection.fetch(_DUE, list(stuck), RELEASES_AT_ONCE)
        requests = (Request(HoldCommand(Kind.EXPIRE, hold), "expiry") for _, hold in due)
        # `submit` is for callers who are waiting, and would make bulk work give way.
        outcomes = await asyncio.gather(
            *(node.engine.submit_together([request], RELEASE_WITHIN_S) for request in requests)
        )
        stuck.update(row["account_id"] for row, [outcome] in zip(due, outcomes, strict=True) if outcome.code)
        if len(due) < RELEASES_AT_ONCE or node.engine.obstacle:
            return False
