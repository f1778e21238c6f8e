"""A relay between a service node and a PostgreSQL server, which can fail at a chosen moment."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from holds.db.private import free_port

# Called as a batch's COMMIT is about to be passed on. Returns whether to cut the line before the reply.
Trap = Callable[[], Awaitable[bool]]


class Wire:
    def __init__(self, target_port: int) -> None:
        self.port, self.target_port = free_port(), target_port
        self.trap: Trap | None = None
        self.alive = asyncio.Event()  # While it is clear, nothing passes, not even a hang-up.
        self.alive.set()
        self._relays: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self.port)

    async def close(self) -> None:
        self._server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, from_node: asyncio.StreamReader, to_node: asyncio.StreamWriter) -> None:
        relay = asyncio.create_task(self._relay(from_node, to_node))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, from_node: asyncio.StreamReader, to_node: asyncio.StreamWriter) -> None:
        to_server, cut = None, False

        async def requests(to_server: asyncio.StreamWriter) -> None:
            nonlocal cut
            is_engine = False
            with suppress(OSError):
                while data := await from_node.read(2**16):
                    await self.alive.wait()
                    is_engine = is_engine or b"engine_load" in data
                    if self.trap and is_engine and b"COMMIT" in data:
                        cut = await self.trap()
                    to_server.write(data)
            await self.alive.wait()
            to_server.close()

        try:
            with suppress(OSError):
                await self.alive.wait()
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target_port)
                forwarding = asyncio.create_task(requests(to_server))
                try:
                    while (data := await from_server.read(2**16)) and not cut and not to_node.is_closing():
                        await self.alive.wait()
                        to_node.write(data)
                finally:
                    forwarding.cancel()
            await self.alive.wait()
        finally:
            to_node.close()
            if to_server:
                to_server.close()
