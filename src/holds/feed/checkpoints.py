"""Checkpoints: signed statements that the ledger's first `size` records have this root."""

from base64 import b64encode
from collections.abc import Collection
from datetime import UTC
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct
from msgspec.structs import replace

from holds.db.connections import Connection
from holds.fields import Time

Size = Annotated[int, Meta(ge=0, le=2**62)]
Hash = Annotated[bytes, Meta(min_length=32, max_length=32, examples=[b64encode(bytes(32)).decode()])]

_HEAD = "SELECT ledger::text, size, sealed_at, root, public_key, signature, edge FROM feed_head"
_STORED = """
SELECT (SELECT ledger::text FROM feed_head), size, sealed_at, root, public_key, signature
FROM feed_checkpoint WHERE size >= $1 AND size < $2 ORDER BY size, sealed_at
"""


class Checkpoint(Struct, frozen=True):
    ledger: str
    size: Size
    sealed_at: Time
    root: Hash
    public_key: Hash | None = None
    signature: bytes | None = None

    def message(self) -> bytes:
        time = self.sealed_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        root = b64encode(self.root).decode()
        return f"holds checkpoint v1\n{self.ledger}\n{self.size}\n{root}\n{time}\n".encode()

    def signed(self, key: Ed25519PrivateKey) -> "Checkpoint":
        public_key = key.public_key().public_bytes_raw()
        return replace(self, public_key=public_key, signature=key.sign(self.message()))

    def objection(self, trusted: Collection[bytes] | None) -> str | None:
        """Why its signature does not hold. With no trusted keys, the key that it names is believed."""
        if self.public_key is None or self.signature is None:
            return "is not signed"
        if trusted is not None and self.public_key not in trusted:
            return "is signed by a key that is not among the trusted ones"
        try:
            Ed25519PublicKey.from_public_bytes(self.public_key).verify(self.signature, self.message())
        except (InvalidSignature, ValueError, OverflowError):
            return "has a signature that does not match it"
        return None


class MissingHead(Exception):
    """The one row of feed_head has been deleted."""


async def read_head(connection: Connection, *, lock: bool = False) -> tuple[Checkpoint, list[bytes]]:
    """The latest checkpoint, and the edge of its tree."""
    row = await connection.fetchrow(_HEAD + " FOR UPDATE" * lock)
    if not row:
        raise MissingHead("The latest checkpoint has been deleted from feed_head.")
    *checkpoint, edge = row
    return Checkpoint(*checkpoint), edge


async def stored_checkpoints(connection: Connection, low: int, high: int) -> list[Checkpoint]:
    return [Checkpoint(*row) for row in await connection.fetch(_STORED, low, high)]
