"""One commit: lock, load, decide, write."""

import asyncio

import asyncpg

from holds.cards.networks import NetworkRules
from holds.db import durability
from holds.db.connections import SERVICE, Connection, Pool
from holds.engine.deciding import Decided, Job, decide
from holds.engine.loading import load, load_built_in
from holds.engine.usage import load_families
from holds.engine.writing import write
from holds.ledger.accounts import Account

BATCH_TIMEOUT_S = 4.0

# Another writer got there first. Deciding again, with its rows in sight, settles it.
CONFLICTS = (asyncpg.UniqueViolationError, asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError)

# Every statement here is a few index look-ups. Plans are made once, perhaps on empty tables, so the
# planner is left no other choice.
WRITING = SERVICE | {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_memoize": "off",
    "max_parallel_workers_per_gather": "0",
    "lock_timeout": "200ms",
}

# Sorted, so that two opposite transfers queue instead of deadlocking.
_WAIT_FOR = "SELECT FROM ledger_account WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE"


class StillBusy(Exception):
    """The accounts that a batch waited for are still locked."""


class Committer:
    def __init__(self, replicated: bool, rules: NetworkRules) -> None:
        self._replicated, self._rules = replicated, rules
        self._built_in: dict[str, Account] | None = None  # These accounts never change.

    async def run(
        self, pool: Pool, parcels: list[list[Job]], wait_for: frozenset[int], *, chain: bool
    ) -> Decided:
        """Commits what can be decided. Only the accounts in `wait_for` are waited for, holding no others.

        With `chain`, the commit also begins the next batch's transaction, which saves that one a round trip.
        """
        async with asyncio.timeout(BATCH_TIMEOUT_S), pool.acquire(chaining=chain) as connection:
            try:
                return await self._transact(connection, parcels, wait_for, chain)
            except (StillBusy, *CONFLICTS):
                await connection.execute("ROLLBACK")
                raise

    async def _transact(
        self, connection: Connection, parcels: list[list[Job]], wait_for: frozenset[int], chain: bool
    ) -> Decided:
        built_in = self._built_in
        if built_in is None:
            built_in = self._built_in = await load_built_in(connection)
        if not connection.is_in_transaction():
            await connection.execute("BEGIN")
        if wait_for:
            try:
                await connection.execute(_WAIT_FOR, list(wait_for))
            except asyncpg.LockNotAvailableError:
                raise StillBusy from None
        requests = [request for parcel in parcels for job in parcel for request in job.requests]
        loaded = await load(connection, requests, built_in, self._rules)
        while (decided := decide(loaded, parcels)).book.unread_families:
            await load_families(connection, loaded, decided.book.unread_families)
        book = decided.book
        if not decided.outcomes:
            await connection.execute("ROLLBACK")
            return decided
        try:
            await write(connection, book)
            await durability.commit(connection, self._replicated, wrote=book.records > 0, chain=chain)
        finally:
            if any(name.startswith(("system:", "processor:")) for name in book.new_accounts):
                self._built_in = None
        return decided

    def forget(self) -> None:
        """After an outage, the database may be another one."""
        self._built_in = None
