"""Compares what is kept for speed with the rows that it comes from."""

from holds.db.connections import Connection
from holds.feed.snapshots import derive
from holds.verify.faults import Fault

PAGE_ACCOUNTS = 200

# One statement sees an account's holds and its balance at the same instant.
_HELD = """
SELECT max(id), min(name) FILTER (WHERE wrong) FROM (
    SELECT a.id, a.name, (
        SELECT coalesce(sum(held), 0) <> coalesce((
                   SELECT held_after FROM ledger_entry WHERE account_id = a.id AND available_after IS NOT NULL
                   ORDER BY sequence DESC LIMIT 1
               ), 0) OR coalesce(bool_or(coalesce(held, 0) = 0), false)
        FROM (
            SELECT (
                SELECT held FROM reservation
                WHERE hold_id = (SELECT hold_id FROM reservation WHERE id = o.id AND sequence = 1)
                ORDER BY sequence DESC LIMIT 1
            ) FROM open_hold o WHERE account_id = a.id OFFSET 0
        ) holds
    ) AS wrong
    FROM ledger_account a WHERE a.id > $1 ORDER BY a.id LIMIT $2
) accounts
"""
_NEXT_SNAPSHOTS = """
SELECT * FROM balance_snapshot
WHERE upto_id = (SELECT min(upto_id) FROM balance_snapshot WHERE upto_id > $1) ORDER BY subject
"""


async def held_balances(connection: Connection) -> Fault | None:
    after = -(2**63)
    while after is not None:
        after, wrong = (await connection.fetch(_HELD, after, PAGE_ACCOUNTS))[0]
        if wrong:
            return Fault(f"account {wrong} does not hold what its holds in the expiry queue reserve")
    return None


async def snapshots(connection: Connection) -> Fault | None:
    end = await connection.fetchval("SELECT coalesce(max(upto_id), 0) FROM balance_snapshot")
    from_id = 0
    while from_id < end:
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            stored = list(map(tuple, await connection.fetch(_NEXT_SNAPSHOTS, from_id)))
            if not stored:  # They are being rebuilt.
                break
            upto_id = stored[0][1]
            if stored != await derive(connection, from_id, upto_id):
                return Fault(
                    f"the snapshots of the transactions before {upto_id} are not the sums of their entries:"
                    " run `holds rebuild`"
                )
        from_id = upto_id
    return None
