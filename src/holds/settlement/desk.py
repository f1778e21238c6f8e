"""The back office's desk. Whoever settles, reconciles or clears an item has it alone.

Taking turns only saves effort: every change is also guarded by a unique constraint.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from holds.commands import Bookkeeping, Request
from holds.db import durability
from holds.db.connections import OUTAGES, SERVICE, Connection, DatabaseUnavailable, connect
from holds.engine.scheduler import Engine
from holds.node import Node
from holds.outcomes import Code, Outcome, Refusal

# Called with the name of a step, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

_SETTINGS = SERVICE | {
    # The server frees the desk of a process that has frozen.
    "idle_session_timeout": "5min",
    "idle_in_transaction_session_timeout": "1min",
    # A run fills the tables that it reads, so their statistics are always behind.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "max_parallel_workers_per_gather": "0",
}
_LOCK = "SELECT pg_advisory_lock(hashtext('holds'), hashtext('desk'))"
_REMEMBER = "INSERT INTO reply SELECT * FROM unnest($1::reply[]) ON CONFLICT DO NOTHING"


class Key(NamedTuple):
    """An idempotency key, as in commands.Request."""

    digest: str
    fingerprint: int


def quietly(step: str, done: int, total: int) -> None:
    """Shows no progress."""


@dataclass
class Desk:
    node: Node
    connection: Connection
    engine: Engine  # Its own, so that no authorisation shares a commit with a slice of a run.
    actor: str
    progress: Progress
    key: Key | None = None

    async def book(self, work: Bookkeeping, answer: object = None) -> None:
        """Commits money and rows together. If that completes a request, `answer` is kept with them."""
        if self.key and answer is not None:
            work.add(_REMEMBER, (*self.key, 201, msgspec.json.encode(answer)))
        if work.postings or work.rows:
            [outcome] = await self.engine.submit_together([Request(work, self.actor)])
            if outcome.code:
                raise Refusal(outcome.code, outcome.body.detail)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """For rows that are not money. When the block ends, all that it wrote or read is durable."""
        if self.engine.obstacle:
            raise DatabaseUnavailable(self.engine.obstacle)
        await self.connection.execute("BEGIN")
        try:
            yield
        except OUTAGES:
            raise
        except Exception:
            await self.connection.execute("ROLLBACK")
            raise
        await durability.commit(self.connection, self.node.settings.replicated, wrote=False)


@asynccontextmanager
async def open_desk(node: Node, actor: str, progress: Progress = quietly) -> AsyncIterator[Desk]:
    """Waits for the desk. Those who wait in one process do so without a connection each."""
    url = node.settings.database_url
    async with node.desk_queue:
        connection = await connect(url, _SETTINGS)
        try:
            await connection.execute(_LOCK)
            async with Engine(url, replicated=node.settings.replicated) as engine:
                yield Desk(node, connection, engine, actor, progress)
        finally:
            connection.terminate()


async def once(desk: Desk, key: Key, action: Callable[[Desk], Awaitable[object]]) -> Outcome:
    """Does the action, or repeats the answer that its key has had."""
    async with desk.transaction():
        earlier = await desk.connection.fetchrow("SELECT * FROM reply WHERE key = $1", key.digest)
    if earlier and earlier["fingerprint"] != key.fingerprint:
        raise Refusal(Code.IDEMPOTENCY_CONFLICT, "This key was used for a different request.")
    if earlier:
        return Outcome(earlier["status"], msgspec.Raw(earlier["body"]), replayed=True)
    desk.key = key
    try:
        outcome = Outcome(201, await action(desk))
    except Refusal as refusal:
        outcome = refusal.outcome()
    if outcome.status in (201, 402, 409):
        async with desk.transaction():
            await desk.connection.execute(
                _REMEMBER, [(*key, outcome.status, msgspec.json.encode(outcome.body))]
            )
    return outcome
