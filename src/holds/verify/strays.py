"""Looks for rows that no commit made, and for answers and checkpoints whose records are gone."""

from holds.db.connections import Connection
from holds.verify.faults import Fault

PAGE_COMMITS = 5_000
PAGE_BLOCKS = 20_000

# A commit's rows and its row in the queue appear together, so nothing may lie between two commits.
_GAPS = """
WITH commit AS (
    (SELECT first_id, records FROM feed_commit WHERE first_id > $1 ORDER BY first_id LIMIT $3)
    UNION ALL
    (SELECT first_id, records FROM feed_queue WHERE first_id > $1 ORDER BY first_id LIMIT $3)
    ORDER BY first_id LIMIT $3
), gap AS (
    SELECT lag(first_id + records, 1, $2::bigint) OVER (ORDER BY first_id) AS low, first_id AS high
    FROM commit
    UNION ALL
    SELECT coalesce(max(first_id + records), $2), 9223372036854775807 FROM commit HAVING count(*) < $3
)
SELECT (SELECT min(least(
           (SELECT min(id) FROM ledger_transaction WHERE id >= low AND id < high),
           (SELECT min(transaction_id) FROM ledger_entry
            WHERE transaction_id >= low AND transaction_id < high),
           (SELECT min(id) FROM reservation WHERE id >= low AND id < high),
           CASE WHEN high < low THEN high END
       )) FROM gap),
       count(*), max(first_id), max(first_id + records)
FROM commit
"""
_ENDS = """
SELECT (SELECT coalesce(max(first_id), 0) FROM feed_commit),
       pg_relation_size('decision') / current_setting('block_size')::integer
"""
# Up to the last sealed commit, the seals notice a missing record.
_ORPHANED = """
SELECT min(record_id) FROM decision
WHERE ctid >= $2 AND ctid < $3 AND record_id >= $1 AND coalesce(
    (SELECT true FROM ledger_transaction WHERE id = record_id),
    (SELECT true FROM reservation WHERE id = record_id)
) IS NULL
"""
_LATER_CHECKPOINT = """
SELECT max(c.size), h.size FROM feed_head h JOIN feed_checkpoint c ON c.size > h.size GROUP BY h.size
"""


async def stray_rows(connection: Connection) -> Fault | None:
    after = end = -(2**63)
    while True:
        stray, commits, after, end = (await connection.fetch(_GAPS, after, end, PAGE_COMMITS))[0]
        if stray is not None:
            return Fault.of(stray, "was inserted: it belongs to no commit")
        if commits < PAGE_COMMITS:
            return None


async def orphaned_answers(connection: Connection) -> Fault | None:
    last_sealed, blocks = (await connection.fetch(_ENDS))[0]
    for block in range(0, blocks, PAGE_BLOCKS):
        if id := await connection.fetchval(_ORPHANED, last_sealed, (block, 0), (block + PAGE_BLOCKS, 0)):
            return Fault.of(id, "is the answer to an idempotency key, and is missing")
    return None


async def orphaned_checkpoints(connection: Connection) -> Fault | None:
    if not (sizes := await connection.fetchrow(_LATER_CHECKPOINT)):
        return None
    return Fault(
        f"the history was cut short: a stored checkpoint has {sizes[0]:,} records,"
        f" and the ledger has only {sizes[1]:,}"
    )
