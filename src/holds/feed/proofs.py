"""Inclusion proofs: made from the database, and checked without it."""

import asyncio
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct

from holds.db.connections import Connection, Pool
from holds.feed import encoding, merkle
from holds.feed.barrier import confirm
from holds.feed.checkpoints import Checkpoint, Hash, Size, read_head
from holds.feed.records import Reader, spans
from holds.feed.sealer import TILE_LEVEL
from holds.outcomes import Code, Refusal

SEAL_WAIT_S = 3.0
_POLL_S = 0.05

_FIND = """
SELECT feed_position($1), EXISTS (SELECT FROM ledger_transaction WHERE id = $1)
                          OR EXISTS (SELECT FROM reservation WHERE id = $1)
"""
_NODES = """
SELECT level, index, hash FROM unnest($1::smallint[], $2::bigint[]) wanted (level, index)
JOIN feed_node USING (level, index)
"""


class Proof(Struct):
    transaction: str
    position: Size
    record: dict[str, Any]  # What `leaf` says, for people.
    leaf: bytes
    path: list[Hash]
    checkpoint: Checkpoint

    def objection(self, trusted: Collection[bytes]) -> str | None:
        """Why it proves nothing, if it does not."""
        checkpoint = self.checkpoint
        if objection := checkpoint.objection(trusted):
            return f"Its checkpoint {objection}."
        hash = merkle.leaf_hash(self.leaf)
        if not merkle.includes(checkpoint.root, checkpoint.size, self.position, hash, self.path):
            return "Its `path` does not lead from its `leaf` to the checkpoint's root."
        record = encoding.decode(self.leaf)
        if self.transaction != str(record[2]) or _json(self.record) != _json(encoding.described(record)):
            return "Its `transaction` or `record` is not what the sealed `leaf` says."
        return None


def _json(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


async def latest_checkpoint(connection: Connection, replicated: bool) -> Checkpoint:
    checkpoint, _ = await read_head(connection)
    await confirm(connection, replicated)
    return checkpoint


async def prove(pool: Pool, id: int, replicated: bool) -> Proof:
    """Proves a transaction or a hold fact against the latest checkpoint. A new one is waited for."""
    for _ in range(int(SEAL_WAIT_S / _POLL_S)):
        async with pool.acquire() as connection:
            position, exists = (await connection.fetch(_FIND, id))[0]
            if not exists:
                raise Refusal(Code.NOT_FOUND, "There is no such transaction.")
            if position is not None:
                proof = await _prove_position(connection, position)
                await confirm(connection, replicated)
                return proof
        await asyncio.sleep(_POLL_S)
    raise Refusal(Code.UNAVAILABLE, "The transaction has not been sealed yet.")


async def _prove_position(connection: Connection, position: int) -> Proof:
    checkpoint, edge = await read_head(connection)
    size = checkpoint.size
    start = position >> TILE_LEVEL << TILE_LEVEL
    tile = await Reader().read(connection, await spans(connection, start, min(start + 2**TILE_LEVEL, size)))
    nodes = {
        (level, index + (start >> level)): hash
        for (level, index), hash in merkle.Tree().extend(encoding.leaf_hashes(tile), 0).items()
    }
    nodes.update(zip(merkle.subtrees(0, size), edge, strict=True))
    wanted = [node for node in merkle.path_nodes(position, size) if node not in nodes]
    stored = await connection.fetch(_NODES, [node[0] for node in wanted], [node[1] for node in wanted])
    if len(stored) < len(wanted):
        raise Refusal(Code.UNAVAILABLE, "Part of the Merkle tree is missing: run `holds rebuild`.")
    nodes |= {(level, index): hash for level, index, hash in stored}
    record = tile[position - start]
    path = merkle.path(position, size, nodes)
    return Proof(
        str(record[2]), position, encoding.described(record), encoding.encode(record), path, checkpoint
    )
