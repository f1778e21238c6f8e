"""Makes everything that is derived again from the ledger's rows, while traffic goes on."""

from collections.abc import Awaitable, Callable
from itertools import batched, groupby

from holds.cards.facts import Fact
from holds.cards.rule import evaluate
from holds.db.connections import Connection
from holds.feed.checkpoints import read_head
from holds.feed.encoding import leaf_hashes
from holds.feed.merkle import Tree
from holds.feed.records import Reader, spans
from holds.feed.sealer import TILE_LEVEL, node_rows
from holds.feed.snapshots import discard_snapshots, take_snapshots
from holds.outcomes import Code, Refusal
from holds.queries.exceptions import RESOLUTION
from holds.queries.overdrawn import overdrawn_among

RUN_RECORDS = 10_000
PAGE_ACCOUNTS = 100
HOLDS_UNDER_LOCK = 500

_FACTS = """
SELECT r.* FROM reservation first, LATERAL (
    SELECT * FROM reservation WHERE hold_id = first.hold_id ORDER BY sequence
) r
WHERE first.account_id = $1 AND first.sequence = 1 AND first.id = ANY ($2)
"""
# A hold can change at any moment, so this only finds those to look at under their account's lock.
_CANDIDATES = """
SELECT account_id, array_agg(id) FROM (
    SELECT account_id, id FROM reservation first
    WHERE account_id = ANY ($1) AND sequence = 1
      AND (SELECT held > 0 FROM reservation WHERE hold_id = first.hold_id ORDER BY sequence DESC LIMIT 1)
    UNION
    SELECT account_id, id FROM open_hold WHERE account_id = ANY ($1)
) holds GROUP BY account_id
"""
_QUEUE_AGAIN = """
WITH closed AS (DELETE FROM open_hold WHERE account_id = $1 AND id = ANY ($2))
INSERT INTO open_hold SELECT $1, * FROM unnest($3::bigint[], $4::timestamptz[])
ON CONFLICT (account_id, id) DO UPDATE SET due_at = excluded.due_at WHERE open_hold.due_at <> excluded.due_at
"""
_ALIASES = """
WITH page AS (SELECT id, hold_id, aliases FROM reservation WHERE id > $1 ORDER BY id LIMIT $2),
     indexed AS (
         INSERT INTO hold_alias SELECT unnest(aliases), hold_id FROM page ORDER BY 1
         ON CONFLICT (alias) DO UPDATE SET hold_id = excluded.hold_id
         WHERE hold_alias.hold_id <> excluded.hold_id
     )
SELECT max(id) FROM page
"""
_STALE_ALIASES = """
WITH page AS (SELECT * FROM hold_alias WHERE alias > $1 ORDER BY alias LIMIT $2),
     stale AS (
         DELETE FROM hold_alias WHERE alias = ANY (ARRAY(
             SELECT alias FROM page WHERE (
                 SELECT bool_or(page.alias = ANY (aliases)) FROM reservation WHERE hold_id = page.hold_id
             ) IS NOT TRUE
         ))
     )
SELECT max(alias) FROM page
"""
_DISPUTABLE = f"""
WITH page AS (
         SELECT id, dispute, dispute IS NOT NULL AND {RESOLUTION} IS NULL AS open
         FROM exception x WHERE id > $1 ORDER BY id LIMIT $2
     ),
     queued AS (INSERT INTO disputable SELECT id, dispute FROM page WHERE open ON CONFLICT DO NOTHING),
     explained AS (DELETE FROM disputable WHERE id = ANY (ARRAY(SELECT id FROM page WHERE NOT open)))
SELECT max(id) FROM page
"""
_OVERDRAFTS = f"""
WITH page AS (SELECT id FROM ledger_account WHERE id > $1 ORDER BY id LIMIT $2),
     queued AS (
         INSERT INTO overdraft SELECT id FROM ({overdrawn_among("TABLE page")}) overdrawn
         WHERE (SELECT true FROM overdraft WHERE account_id = overdrawn.id LIMIT 1) IS NULL
     )
SELECT max(id) FROM page
"""
_NODES_DIFFER = """
SELECT bool_or(n.hash IS DISTINCT FROM (SELECT hash FROM feed_node WHERE level = n.level AND index = n.index))
FROM unnest($1::feed_node[]) n
"""
_NODES = """
INSERT INTO feed_node SELECT * FROM unnest($1::feed_node[])
ON CONFLICT (level, index) DO UPDATE SET hash = excluded.hash WHERE feed_node.hash <> excluded.hash
"""


async def rebuild_snapshots(connection: Connection) -> None:
    await discard_snapshots(connection)
    while await take_snapshots(connection):
        pass


async def rebuild_tree(connection: Connection) -> None:
    """Stored nodes help to locate tampering, so they are replaced only if the records are as signed."""
    head, _ = await read_head(connection)
    for writing in (False, True):
        tree, reader, wrong = Tree(), Reader(), False
        for low in range(0, head.size, RUN_RECORDS):
            run = await spans(connection, low, min(low + RUN_RECORDS, head.size))
            nodes = node_rows(tree.extend(leaf_hashes(await reader.read(connection, run)), TILE_LEVEL))
            if writing:
                await connection.execute(_NODES, nodes)
            else:
                wrong = wrong or await connection.fetchval(_NODES_DIFFER, nodes)
        if tree.root != head.root:
            raise Refusal(
                Code.INTERNAL_ERROR, "The records are not those that were sealed: run `holds verify`."
            )
        if not wrong:
            return


async def rebuild_expiry_queue(connection: Connection) -> None:
    after = -1
    while accounts := await connection.fetchval(
        "SELECT array_agg(id) FROM (SELECT id FROM ledger_account WHERE id > $1 ORDER BY id LIMIT $2) page",
        after,
        PAGE_ACCOUNTS,
    ):
        after = max(accounts)
        for account, holds in await connection.fetch(_CANDIDATES, accounts):
            for some in batched(holds, HOLDS_UNDER_LOCK):
                await _queue_again(connection, account, some)


async def _queue_again(connection: Connection, account: int, ids: tuple[int, ...]) -> None:
    async with connection.transaction():
        await connection.execute("SELECT FROM ledger_account WHERE id = $1 FOR NO KEY UPDATE", account)
        due = {}
        rows = await connection.fetch(_FACTS, account, ids)
        for _, group in groupby((Fact(*row) for row in rows), lambda fact: fact.hold_id):
            facts = list(group)
            if facts[-1].held:
                due[facts[0].id] = evaluate(facts, facts[-1].recorded_at).due_at
        await connection.execute(
            _QUEUE_AGAIN, account, list(set(ids) - due.keys()), list(due), list(due.values())
        )


async def rebuild_aliases(connection: Connection) -> None:
    await _in_pages(connection, _ALIASES, -1)
    await _in_pages(connection, _STALE_ALIASES, "")


async def rebuild_exception_queues(connection: Connection) -> None:
    await _in_pages(connection, _DISPUTABLE, -1)
    await _in_pages(connection, _OVERDRAFTS, -1)


async def _in_pages(connection: Connection, statement: str, after: int | str | None) -> None:
    while after is not None:
        after = await connection.fetchval(statement, after, RUN_RECORDS)


# In order. The tree comes first, since it stops the rest if the records cannot be trusted.
STEPS: dict[str, Callable[[Connection], Awaitable[None]]] = {
    "Merkle tree": rebuild_tree,
    "snapshots": rebuild_snapshots,
    "expiry queue": rebuild_expiry_queue,
    "hold aliases": rebuild_aliases,
    "exception queues": rebuild_exception_queues,
}
