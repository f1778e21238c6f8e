"""The generic webhook, for a closed-loop switch or any other processor: the API's own commands, signed."""

from collections.abc import Mapping
from typing import Any

from msgspec.json import encode

from holds.commands import HoldCommand, Kind, Request, key_digest
from holds.outcomes import Outcome, Refusal
from holds.parsing import HOLD_ACTIONS, invalid, parse_item, read_object
from holds.processors.protocol import Message, Question, Reply
from holds.processors.standard_webhooks import StandardWebhooks

ID_LENGTH_MAX = 128

_QUESTIONS = ("authorize", "increment", "adjust")
_EVENTS = ("authorize", *(op for op in HOLD_ACTIONS if op != "reassign"))  # That is for operators.
_PROBLEM = ((b"content-type", b"application/problem+json"),)
_REPLAYED = ((b"idempotent-replayed", b"true"),)


class Generic(StandardWebhooks):
    """Its holds are ordinary ones: an approval needs no confirmation, and we pay registered merchants."""

    name = "generic"
    limit_s = 2.0

    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question:
        return Question(self._request(read_object(body), _QUESTIONS, force=False), _answer)

    def messages(self, body: bytes) -> list[Message]:
        item = read_object(body)
        request = self._request(dict(item), _EVENTS, force=True)
        # With the fingerprint, a key that is reused for something else is not taken for a repeat.
        return [Message(f"{request.key}:{request.fingerprint % 2**64:x}", item["op"], encode(item))]

    def translate(self, body: bytes) -> list[Request]:
        return [self._request(read_object(body), _EVENTS, force=True)]

    def _request(self, item: dict[str, Any], ops: tuple[str, ...], *, force: bool) -> Request:
        op, key = item.get("op"), item.get("key")
        if not isinstance(op, str) or op.replace("-", "_") not in ops:
            raise invalid(f"`op` must be one of {', '.join(ops)} here.")
        if force:
            item["force"] = True
        request = parse_item(item, self.name)
        command = request.command
        assert isinstance(command, HoldCommand) and request.key
        if command.force and not force:
            raise invalid("`force` is for what has already happened: send that to the events URL.")

        # An event with the key of a question confirms it, so the two must name one hold and one step.
        id = command.hold or request.key
        command.hold = id if id.startswith(self.id("")) else self.id(id)
        if len(command.hold) > ID_LENGTH_MAX:
            raise invalid(f"The hold's `id` must have at most {ID_LENGTH_MAX - len(self.id(''))} characters.")
        if command.kind == Kind.INCREMENT:
            command.ref = request.key
        scope = f"webhook:{self.name}:{'event' if force else 'question'}:{command.kind}"
        request.key = key_digest(scope, str(key))
        return request


def _answer(outcome: Outcome) -> Reply:
    if outcome.missing and outcome.missing.kind != "hold":
        outcome = Refusal(outcome.body.code, outcome.body.detail).outcome()
        outcome.status = outcome.body.status = 402
        outcome.body.title = "Payment Required"
    headers = (_PROBLEM if outcome.status >= 400 else ()) + (_REPLAYED if outcome.replayed else ())
    return Reply(outcome.status, encode(outcome.body), headers)
