"""What one running process has, and shares between its requests and jobs."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from holds.access.audit import AuditLog
from holds.access.keys import Keys
from holds.db import durability
from holds.db.connections import READING, Connection, DatabaseUnavailable, Pool
from holds.engine.scheduler import Engine
from holds.feed.cache import Cache
from holds.processors import PROCESSORS
from holds.processors.protocol import Processor
from holds.settings import Settings

POOL_CONNECTIONS = 10


@dataclass
class Node:
    settings: Settings
    engine: Engine
    pool: Pool
    cache: Cache
    processors: dict[str, Processor]
    live: bool  # Whether processors' live messages move money, or their test messages.
    keys: Keys
    audit: AuditLog
    desk_queue: asyncio.Lock = field(default_factory=asyncio.Lock)  # See settlement.desk.

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        """For rows that are not money. When the block ends, all that it wrote or read is durable."""
        if self.engine.obstacle:
            raise DatabaseUnavailable(self.engine.obstacle)
        async with self.pool.acquire() as connection:
            await connection.execute("BEGIN")
            yield connection
            await durability.commit(connection, self.settings.replicated, wrote=False)


@asynccontextmanager
async def open_node(settings: Settings, session: Mapping[str, str] = READING) -> AsyncIterator[Node]:
    processors = {processor.name: processor(settings) for processor in PROCESSORS}
    pool = Pool(settings.database_url, session, POOL_CONNECTIONS)
    cache = Cache(settings.text("REDIS_URL"), pool, replicated=settings.replicated)
    try:
        async with (
            Keys(settings) as keys,
            AuditLog(settings.database_url) as audit,
            Engine(
                settings.database_url, replicated=settings.replicated, rules=settings.network_rules
            ) as engine,
        ):
            yield Node(settings, engine, pool, cache, processors, settings.live, keys, audit)
    finally:
        pool.close()
        await cache.close()
