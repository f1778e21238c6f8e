"""Applies a processor's messages, and parks those that cannot be applied yet."""

import asyncio
import logging
from decimal import Decimal
from typing import NamedTuple

import msgspec
from msgspec import Struct

from holds.card_data import without_card_data
from holds.card_numbers import mask_card_numbers
from holds.commands import Command, HoldCommand, Request, TopUp
from holds.db.connections import DatabaseUnavailable
from holds.engine.scheduler import DEADLINE_S
from holds.node import Node
from holds.outcomes import Code, Refusal
from holds.processors.protocol import Message, Processor, Untranslatable

log = logging.getLogger(__name__)

_PARK = """
INSERT INTO inbox (id, processor, message_id, kind, live, reason, detail, waits_for, body)
VALUES (take_id_block(), $1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (processor, message_id) DO NOTHING
"""
# What an operator has decided about a message stands when the processor sends it again.
_OVERRULED = """
SELECT ARRAY(
    SELECT message_id FROM inbox
    WHERE processor = $1 AND message_id = ANY ($2) AND (status = 'dismissed' OR assigned_to IS NOT NULL)
)
"""

_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_encode_exactly = msgspec.json.Encoder(decimal_format="number").encode


class Obstacle(Struct):
    """Why a message cannot be applied."""

    reason: str
    detail: str
    waits_for: str | None = None

    def __post_init__(self) -> None:
        self.detail = mask_card_numbers(self.detail)
        if self.waits_for and self.reason == "unknown_card":
            self.waits_for = mask_card_numbers(self.waits_for)


class Assignment(NamedTuple):
    """What an operator says that a message is about."""

    kind: str  # "card", "account" or "hold".
    id: str

    def redirect(self, command: Command) -> None:
        if isinstance(command, TopUp):
            command.account = self.id
        elif isinstance(command, HoldCommand):
            command.card = self.id if self.kind == "card" else None
            command.account = self.id if self.kind == "account" else None
            if self.kind == "hold":
                command.hold, command.via, command.kin, command.linked = self.id, (), (), None


async def receive(node: Node, processor: Processor, messages: list[Message]) -> None:
    """Returns once every message is durably applied or parked."""
    if not messages:
        return
    async with node.pool.acquire() as connection:
        overruled = await connection.fetchval(
            _OVERRULED, processor.name, [message.id for message in messages]
        )
    messages = [message for message in messages if message.id not in overruled]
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
            _storable(m.body),
        )
        for m, obstacle in zip(messages, obstacles, strict=True)
        if obstacle
    ]
    if parked:
        async with node.transaction() as connection:
            await connection.executemany(_PARK, parked)


def _storable(body: bytes) -> str:
    fields = _decode_exactly(body)
    clean = without_card_data(fields, keep_references=True)
    return (body if clean == fields else _encode_exactly(clean)).decode()


def translate(processor: Processor, message: Message) -> list[Request] | Obstacle:
    try:
        return processor.translate(message.body)
    except Untranslatable as error:
        return Obstacle(error.reason, error.detail)
    except Refusal as refusal:
        return Obstacle(refusal.code, refusal.detail)
    except Exception:  # It must not take the messages around it down too.
        log.exception("A %s message could not be translated", processor.name)
        return Obstacle(Code.INTERNAL_ERROR, "The message could not be translated.")


async def apply(
    node: Node,
    processor: Processor,
    message: Message,
    assignment: Assignment | None = None,
    within_s: float = DEADLINE_S,
) -> Obstacle | None:
    """Applying a message again changes nothing."""
    if message.live is (not node.live):
        mode = "live" if message.live else "test"
        return Obstacle("wrong_mode", f"This is a {mode} message, and HOLDS_PROCESSOR_MODE is not {mode}.")
    requests = translate(processor, message)
    if isinstance(requests, Obstacle):
        return requests
    if assignment:
        for request in requests:
            assignment.redirect(request.command)
    for outcome in await node.engine.submit_together(requests, within_s) if requests else ():
        if outcome.status == 503:
            raise DatabaseUnavailable(outcome.body.detail)
        if outcome.status == 422:
            return Obstacle("changed", "A movement that is already posted has come again with other figures.")
        if outcome.missing:
            kind, id = outcome.missing
            return Obstacle(f"unknown_{kind}", outcome.body.detail, id or None)
        if outcome.code:
            return Obstacle(outcome.code, outcome.body.detail)
    return None
