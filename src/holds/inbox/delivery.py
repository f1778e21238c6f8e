"""Applies a processor's messages, and parks those that cannot be applied yet."""

import asyncio

from msgspec import Struct

from holds.db.connections import DatabaseUnavailable
from holds.node import Node
from holds.outcomes import Refusal
from holds.processors.protocol import Message, Processor, Untranslatable

_PARK = """
INSERT INTO inbox (id, processor, message_id, kind, live, reason, detail, waits_for, body)
VALUES (take_id_block(), $1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (processor, message_id) DO NOTHING
"""


class Obstacle(Struct):
    """Why a message cannot be applied."""

    reason: str
    detail: str
    waits_for: str | None = None


async def receive(node: Node, processor: Processor, messages: list[Message]) -> None:
    """Returns once every message is durably applied or parked."""
    obstacles = await asyncio.gather(*(apply(node, processor, message) for message in messages))
    parked = [
        (
            processor.name,
            m.id,
            m.kind,
            m.live,
            obstacle.reason,
            obstacle.detail,
            obstacle.waits_for,
            m.body.decode(),
        )
        for m, obstacle in zip(messages, obstacles, strict=True)
        if obstacle
    ]
    if parked:
        async with node.transaction() as connection:
            await connection.executemany(_PARK, parked)


async def apply(node: Node, processor: Processor, message: Message) -> Obstacle | None:
    """Applying a message again changes nothing."""
    if message.live is (not node.live):
        mode = "live" if message.live else "test"
        return Obstacle("wrong_mode", f"This is a {mode} message, and HOLDS_PROCESSOR_MODE is not {mode}.")
    try:
        requests = processor.translate(message.body)
    except Untranslatable as error:
        return Obstacle(error.reason, error.detail)
    except Refusal as refusal:
        return Obstacle(refusal.code, refusal.detail)
    for outcome in await node.engine.submit_together(requests) if requests else ():
        if outcome.status == 503:
            raise DatabaseUnavailable(outcome.body.detail)
        if outcome.status == 422:
            return Obstacle("changed", "A movement that is already posted has come again with other figures.")
        if outcome.missing:
            kind, id = outcome.missing
            return Obstacle(f"unknown_{kind}", outcome.body.detail, id)
        if outcome.code:
            return Obstacle(outcome.code, outcome.body.detail)
    return None
