"""The canonical encoding of a record, version 1. docs/verification.md specifies it.

Once a ledger has been sealed with a version, its lists of columns can never change.
"""

from typing import Any

import msgspec

from holds.feed.merkle import leaf_hash

VERSION = 1

TRANSACTION_COLUMNS = (
    "id", "occurred_at", "recorded_at", "reverses_id", "linked_id", "legs", "type", "actor", "rate",
    "external_ref", "end_to_end_id", "uetr", "metadata",
)  # fmt: skip
ENTRY_COLUMNS = (
    "transaction_id", "account_id", "amount", "sequence", "available_after", "held_after", "leg", "held",
    "currency",
)  # fmt: skip
FACT_COLUMNS = (
    "id", "account_id", "amount", "held", "occurred_at", "recorded_at", "expires_at", "requested", "sequence",
    "lifetime_s", "step", "posted", "forced", "final", "provisional", "hold_id", "kind", "status", "actor",
    "declined", "processor", "card", "merchant_id", "merchant_name", "mcc", "country", "network", "channel",
    "ref", "version", "aliases", "external_ref", "metadata",
)  # fmt: skip

Row = tuple[Any, ...]

# The version, the position, the id, the transaction, its entries and the hold fact. An entry and a
# fact each end with their account's name. Plain tuples, because a million are made in seconds.
Record = tuple[int, int, int, Row | None, list[Row], Row | None]

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Record).decode


def leaf_hashes(records: list[Record]) -> list[bytes]:
    return list(map(leaf_hash, map(encode, records)))


def described(record: Record) -> dict[str, Any]:
    """The record with a name on each value."""
    version, position, id, transaction, entries, fact = record
    return {
        "version": version,
        "position": position,
        "id": id,
        "transaction": transaction and dict(zip(TRANSACTION_COLUMNS, transaction, strict=True)),
        "entries": [dict(zip((*ENTRY_COLUMNS, "account"), entry, strict=True)) for entry in entries],
        "hold_fact": fact and dict(zip((*FACT_COLUMNS, "account"), fact, strict=True)),
    }
