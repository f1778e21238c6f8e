"""The state of the ledger, its queues and its servers: the same from whichever node it is read."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from holds.feed.read_models import totals
from holds.node import Node
from holds.queries.overdrawn import OVERDRAWN
from holds.reconciliation.suspense import suspense_summary

EXCEPTIONS_COUNTED_MAX = 10_000

QUEUES = f"""
SELECT inbox.*, head.*,
       (SELECT count(*)
        FROM (SELECT recorded_at FROM exception ORDER BY id DESC LIMIT {EXCEPTIONS_COUNTED_MAX}) latest
        WHERE recorded_at > now() - interval '1 day') AS exceptions_last_day,
       (SELECT count(*) FROM ({OVERDRAWN}) overdrawn) AS overdrawn_accounts,
       (SELECT count(*) FROM payout WHERE paid_by IS NULL AND NOT rejected AND returned_by IS NULL AND (
            file_id IS NULL OR file_id IN (SELECT id FROM payout_file WHERE collected_at IS NULL)
        )) AS unsent_payouts,
       (SELECT greatest(extract(epoch FROM now() - min(due_at)), 0)::float8 FROM open_hold)
           AS expiry_lag_seconds,
       greatest(extract(epoch FROM now() - (
           SELECT coalesce((SELECT recorded_at FROM ledger_transaction WHERE id = first_id),
                           (SELECT recorded_at FROM reservation WHERE id = first_id))
           FROM feed_queue ORDER BY first_id LIMIT 1
       )), 0)::float8 AS seal_lag_seconds,
       (SELECT count(*) FROM pg_stat_replication) AS standbys
FROM (
    SELECT count(*) AS inbox_waiting,
           coalesce(extract(epoch FROM now() - min(received_at)), 0)::float8 AS inbox_oldest_seconds
    FROM inbox WHERE status = 'waiting'
) inbox
LEFT JOIN (
    SELECT size AS sealed_records, sealed_at, signature IS NOT NULL AS seal_signed FROM feed_head
) head ON true
"""

# Each gauge's label, if it has one, and its meaning.
GAUGES: dict[str, tuple[str | None, str]] = {
    "ledger_balanced": (None, "Whether the trial balance comes to zero in every currency."),
    "held_minor_units": ("currency", "What open holds reserve."),
    "network_minor_units": ("currency", "What is owed to the network, for want of a registered merchant."),
    "suspense_minor_units": ("currency", "The suspense balance. An unexplained credit is positive."),
    "suspense_open_items": (None, "Lines of statements and reports that nothing explains."),
    "inbox_waiting": (None, "Processors' messages that could not be applied yet."),
    "inbox_oldest_seconds": (None, "How long the oldest waiting message has waited."),
    "exceptions_last_day": (None, f"Exceptions of the last 24 hours, up to {EXCEPTIONS_COUNTED_MAX}."),
    "overdrawn_accounts": (None, "Accounts that are past their credit limit."),
    "unsent_payouts": (None, "Payouts that are in no file that has been downloaded."),
    "expiry_lag_seconds": (None, "How long ago the most overdue hold should have been released."),
    "sealed_records": (None, "Records under the latest checkpoint."),
    "seal_lag_seconds": (None, "The age of the oldest record that is not sealed yet."),
    "seal_signed": (None, "Whether the latest checkpoint is signed."),
    "cache_current": (None, "Whether Redis is reachable and up to date. Absent without Redis."),
    "standbys": (None, "Standbys that are connected to the primary."),
}


class State(Struct, kw_only=True):
    ledger_balanced: bool
    held_minor_units: dict[str, int]
    network_minor_units: dict[str, int]
    suspense_minor_units: dict[str, int]
    suspense_open_items: int
    inbox_waiting: int
    inbox_oldest_seconds: float
    exceptions_last_day: int
    overdrawn_accounts: int
    unsent_payouts: int
    expiry_lag_seconds: float
    sealed_records: int | None
    sealed_at: datetime | None
    seal_lag_seconds: float
    seal_signed: bool | None
    cache_current: bool | None
    standbys: int

    def readings(self) -> Iterator[tuple[str, str, float]]:
        """Each gauge's name, label and value."""
        for name, (label, _) in GAUGES.items():
            value = getattr(self, name)
            if label:
                yield from ((name, key, float(each)) for key, each in value.items())
            elif value is not None:
                yield name, "", float(value)


async def read_state(node: Node) -> State:
    currencies = (await totals(node.cache)).currencies
    async with node.pool.acquire() as connection:
        [queues] = await connection.fetch(QUEUES)
        suspense = await suspense_summary(connection)
    books = {
        currency: [each.customers, each.merchants, *each.programme] for currency, each in currencies.items()
    }
    return State(
        **queues,
        ledger_balanced=not any(sum(line.posted for line in lines) for lines in books.values()),
        held_minor_units={currency: each.customers.held for currency, each in currencies.items()},
        network_minor_units={
            currency: sum(line.posted for line in lines if line.account.startswith("system:network:"))
            for currency, lines in books.items()
        },
        suspense_minor_units=dict.fromkeys(currencies, 0) | suspense.balances,
        suspense_open_items=suspense.open_items,
        cache_current=await node.cache.is_current(),
    )
