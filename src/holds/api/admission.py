"""Sheds load before it costs anything. Each kind of request has its own gate, so none can starve another."""

import asyncio
from typing import Any

from litestar.types import Receive
from msgspec import Struct

from holds.outcomes import Code, Refusal

BODY_TIMEOUT_S = 60.0


class Gate(Struct, gc=False):
    """How many requests, and bytes of their bodies, are being served and may be."""

    requests_max: int
    bytes_max: int
    requests: int = 0
    bytes: int = 0


class Gates:
    def __init__(self) -> None:
        self.commands = Gate(4_000, 32 * 2**20)
        self.batches = Gate(500, 24 * 2**20)
        # A processor may approve by default when it gets an error, so the engine declines long before this.
        self.questions = Gate(10_000, 64 * 2**20)
        self.events = Gate(2_000, 32 * 2**20)
        self.site = Gate(1_000, 512 * 2**20)  # Reads, the console and uploaded files.


class Ticket(Struct):
    """One request's share of a gate, until the `with` block ends."""

    gate: Gate
    source: Receive
    first: Any = None  # A message that has been received already.
    bytes: int = 0
    deadline: float | None = None  # For the rest of the body.

    def __enter__(self) -> "Ticket":
        if self.gate.requests >= self.gate.requests_max:
            raise _overloaded()
        self.gate.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self.gate.requests -= 1
        self.gate.bytes -= self.bytes

    async def receive(self) -> Any:
        """ASGI's `receive`. Most bodies come in one piece, and need no timer."""
        message: Any = self.first or await (self.source() if self.deadline is None else self._rest())
        self.first = None
        size = len(message.get("body", b""))
        self.bytes += size
        self.gate.bytes += size
        if size and self.gate.bytes > self.gate.bytes_max:
            raise _overloaded()
        if message.get("more_body"):
            self.start_timer()
        else:
            self.deadline = None
        return message

    def start_timer(self) -> None:
        if self.deadline is None:
            self.deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_S

    async def _rest(self) -> Any:
        try:
            async with asyncio.timeout_at(self.deadline):
                return await self.source()
        except TimeoutError:
            raise Refusal(Code.INVALID_REQUEST, "The body took too long to arrive.") from None


def _overloaded() -> Refusal:
    return Refusal(Code.OVERLOADED, "Too many requests are waiting. Retry with the same key.")
