"""Links a capture that came with no authorisation to the hold that it belongs to."""

from typing import Any

import msgspec
from msgspec import Struct

from holds.commands import Link, Request, fingerprint, key_digest
from holds.fields import Id, Text
from holds.inbox.actions import read_note
from holds.node import Node
from holds.outcomes import Outcome
from holds.parsing import checked_key


class Linking(Struct, forbid_unknown_fields=True):
    hold: Id
    reason: Text | None = None


async def link_capture(
    node: Node, capture: str, fields: dict[str, Any], key: str | None, actor: str
) -> Outcome:
    """`fields` are those of `Linking`. The answer is the hold, released."""
    linking = read_note(fields, Linking)
    command = Link(capture, linking.hold, linking.reason)
    essence = fingerprint(msgspec.json.encode(command))
    return await node.engine.submit(Request(command, actor, key_digest("link", checked_key(key)), essence))
