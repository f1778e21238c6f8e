"""The state of the ledger, its queues and its servers: the same from whichever node it is read."""

from collections.abc import Iterator

from msgspec import Struct

from holds.node import Node

_QUEUES = """
SELECT inbox.*, (SELECT greatest(extract(epoch FROM now() - min(due_at)), 0)::float8 FROM open_hold),
       (SELECT count(*) FROM pg_stat_replication WHERE coalesce(sync_state, 'sync') IN ('sync', 'quorum'))
FROM (
    SELECT count(*), coalesce(extract(epoch FROM now() - min(received_at)), 0)::float8
    FROM inbox WHERE status = 'waiting'
) inbox
"""

# Each gauge's label, if it has one, and its meaning.
GAUGES: dict[str, tuple[str | None, str]] = {
    "inbox_waiting": (None, "Processors' messages that could not be applied yet."),
    "inbox_oldest_seconds": (None, "How long the oldest of them has waited."),
    "expiry_lag_seconds": (None, "How long ago the most overdue hold should have been released."),
    "standbys": (None, "Connected standbys that can confirm a commit."),
}


class State(Struct):
    inbox_waiting: int
    inbox_oldest_seconds: float
    expiry_lag_seconds: float
    standbys: int

    def readings(self) -> Iterator[tuple[str, str, float]]:
        """Each gauge's name, label and value."""
        for name, (label, _) in GAUGES.items():
            value = getattr(self, name)
            if label:
                yield from ((name, key, each) for key, each in value.items())
            elif value is not None:
                yield name, "", value


async def read_state(node: Node) -> State:
    async with node.pool.acquire() as connection:
        queues = await connection.fetchrow(_QUEUES)
    assert queues
    return State(*queues)
