"""Numbers the commits that it finds in the queue, adds their records to the tree, and signs its root."""

import logging
from itertools import islice
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from holds.access import audit
from holds.db import durability
from holds.db.connections import Connection
from holds.feed.checkpoints import Checkpoint, read_head
from holds.feed.encoding import leaf_hashes
from holds.feed.keys import Keys, read_signing_keys
from holds.feed.merkle import Node, Tree
from holds.feed.records import Reader, numbered
from holds.settings import SettingsError

log = logging.getLogger(__name__)

ROUND_RECORDS_MAX = 5_000
TILE_LEVEL = 6  # The lowest level of the tree that is stored.
FINGERPRINT_BYTES = 4

_WAITING = "SELECT min(first_id) FROM feed_queue"
# Ids rise along each account's history, and so do commits, so order of id keeps each account's order.
_TAKE = """
DELETE FROM feed_queue WHERE first_id = ANY (ARRAY(
    SELECT first_id FROM (
        SELECT first_id, sum(records) OVER (ORDER BY first_id) - records AS earlier
        FROM feed_queue ORDER BY first_id LIMIT $1::integer
    ) waiting WHERE earlier < $1
)) RETURNING first_id, records
"""
_SEAL = """
WITH commits AS (INSERT INTO feed_commit SELECT * FROM unnest($6::feed_commit[])),
     nodes AS (INSERT INTO feed_node SELECT * FROM unnest($7::feed_node[])),
     kept AS (
         INSERT INTO feed_checkpoint SELECT $1, $2, $3, $4, $5 WHERE NOT EXISTS (
             SELECT FROM (SELECT * FROM feed_checkpoint ORDER BY size DESC, sealed_at DESC LIMIT 1) last
             WHERE sealed_at > $2::timestamptz - interval '1 minute' AND public_key IS NOT DISTINCT FROM $4
         )
     )
UPDATE feed_head SET size = $1, sealed_at = $2, root = $3, public_key = $4, signature = $5, edge = $8
"""


def fingerprints(hashes: list[bytes]) -> bytes:
    return b"".join([hash[:FINGERPRINT_BYTES] for hash in hashes])


def node_rows(nodes: dict[Node, bytes]) -> list[tuple[int, int, bytes]]:
    return [(index, level, hash) for (level, index), hash in nodes.items()]


class Sealer:
    def __init__(self, key_file: Path | None, *, replicated: bool) -> None:
        self._key_file, self._replicated = key_file, replicated
        self._keys = read_signing_keys(key_file) if key_file else Keys(None, ())
        self._key_stamp: tuple[int, int] | None = None
        self._reader = Reader()
        self._signed: Checkpoint | None = None  # The latest that it has seen signed by its own keys.
        self._refusing = False

    async def seal(self, connection: Connection) -> bool:
        """One round. Returns whether more may be waiting."""
        self._reload_keys()
        # An idle ledger is only read: locking its head would write to the log.
        if not await connection.fetchval(_WAITING):
            head, edge = await read_head(connection)
            key = self._key_for(head, edge)
            if not key or key.public_key().public_bytes_raw() == head.public_key:
                return False

        await connection.execute("BEGIN")
        head, edge = await read_head(connection, lock=True)
        key, tree = self._key_for(head, edge), Tree(head.size, edge)
        waiting = sorted(map(tuple, await connection.fetch(_TAKE, ROUND_RECORDS_MAX)))
        spans = numbered(head.size, waiting)
        hashes = leaf_hashes(await self._reader.read(connection, spans))
        nodes = tree.extend(hashes, TILE_LEVEL)
        now = await connection.fetchval("SELECT clock_timestamp()")
        checkpoint = Checkpoint(head.ledger, tree.size, now, tree.root)
        if key:
            checkpoint = checkpoint.signed(key)
        remaining = iter(hashes)
        commits = [
            (position, first_id, records, fingerprints(list(islice(remaining, records))))
            for position, first_id, records in spans
        ]
        await connection.execute(
            _SEAL, *msgspec.structs.astuple(checkpoint)[1:], commits, node_rows(nodes), tree.edge
        )
        if checkpoint.public_key != head.public_key:
            await audit.write(connection, "service", "signing_key.changed", public_key=checkpoint.public_key)
        await durability.commit(connection, self._replicated, wrote=True)
        if key:
            self._signed = checkpoint
        return len(hashes) >= ROUND_RECORDS_MAX

    def _key_for(self, head: Checkpoint, edge: list[bytes]) -> Ed25519PrivateKey | None:
        """Whoever rewrites the history under a running sealer must not get its signature on the result."""
        key, last = self._keys.private, self._signed
        if not key or self._refusing:
            return None
        if last is None and head.public_key not in self._keys.public:
            if head.size:
                log.warning("Signing a history of %d records that this key file had not signed.", head.size)
            return key
        last = last or head
        intact = head == self._signed or (head.size >= last.size and not head.objection(self._keys.public))
        if intact and Tree(head.size, edge).root == head.root:
            self._signed = head
            return key
        self._refusing = True
        log.error(
            "The ledger's history is no longer the one that was signed, so checkpoints are unsigned until a"
            " restart. Save this checkpoint and run `holds verify --checkpoint FILE`: %s",
            msgspec.json.encode(last).decode(),
        )
        return None

    def _reload_keys(self) -> None:
        """So that a rotation needs no restart."""
        if not self._key_file or (stamp := _stamp(self._key_file)) == self._key_stamp:
            return
        self._key_stamp = stamp
        try:
            self._keys = read_signing_keys(self._key_file)
        except SettingsError as error:
            log.error("%s The key that was read before still signs.", error)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
