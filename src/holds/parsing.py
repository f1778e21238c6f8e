"""Turns a caller's JSON into a request for the engine, or refuses it and names the field."""

from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec

from holds import bodies
from holds.card_data import refuse_card_data, refuse_secret_fields, screen_fields
from holds.card_numbers import may_have_card_number
from holds.commands import (
    Command,
    Create,
    Exchange,
    Movement,
    Patch,
    Request,
    Reverse,
    fingerprint,
    key_digest,
)
from holds.fields import ID, Id, record_id
from holds.outcomes import Code, Refusal
from holds.profiles import BankAccount, CardProfile, Customer, Merchant, Profile

KEY_LENGTH_MAX = 255
METADATA_BYTES_MAX = 16_384
METADATA_DEPTH_MAX = 16
CLOCK_SKEW_MAX = timedelta(minutes=5)

HOLD_ACTIONS: dict[str, type[bodies.HoldBody]] = {
    "increment": bodies.Increment,
    "adjust": bodies.Adjust,
    "capture": bodies.Capture,
    "void": bodies.Void,
    "refund": bodies.Refund,
    "chargeback": bodies.Chargeback,
    "chargeback_reversal": bodies.ChargebackReversal,
    "reassign": bodies.Reassign,
}
CREATIONS: dict[str, type[Profile]] = {
    "create_account": Customer,
    "create_card": CardProfile,
    "create_merchant": Merchant,
    "create_bank_account": BankAccount,
}
OPERATIONS: dict[str, type[msgspec.Struct]] = {
    "authorize": bodies.Authorize,
    "deposit": bodies.Deposit,
    "withdraw": bodies.Withdraw,
    "transfer": bodies.Transfer,
    "journal": bodies.Journal,
    "exchange": Exchange,
    "reverse": Movement,
    **HOLD_ACTIONS,
    **CREATIONS,
}

_T = TypeVar("_T")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_encode_canonical = msgspec.json.Encoder(order="sorted").encode


def invalid(detail: object) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, str(detail))


def read_object(body: bytes) -> dict[str, Any]:
    """Reads a JSON object. An empty body is an empty one."""
    try:
        return _decode_object(body or b"{}")
    except (msgspec.DecodeError, ValueError) as error:
        raise invalid(f"The body must be a JSON object: {error}") from None
    except RecursionError:
        raise invalid("The body is nested too deeply.") from None


def convert(fields: Any, type: type[_T]) -> _T:
    try:
        return msgspec.convert(fields, type)
    except msgspec.ValidationError as error:
        if isinstance(fields, dict):
            refuse_secret_fields(fields)
        raise invalid(error) from None


def parse(op: str, fields: dict[str, Any], target: str | None, key: object, actor: str) -> Request:
    """Reads one operation. `target` is the hold or transaction that it acts on, if it has one."""
    body: Any = convert(fields, OPERATIONS[op])
    screen(fields)
    if op in CREATIONS:
        return Request(Create(body), actor)
    key = checked_key(key)
    # Null must not mean "all of it": a client that lost its amount would capture everything.
    if fields.get("amount", 0) is None:
        raise invalid("Expected `int`, got `null` - at `$.amount`")
    if body.occurred_at and body.occurred_at - datetime.now(UTC) > CLOCK_SKEW_MAX:
        raise invalid("`occurred_at` is more than 5 minutes in the future.")
    try:
        command = _command(op, body, target)
    except ValueError as error:
        raise invalid(error) from None
    return Request(command, actor, key_digest(op, key), fingerprint(_encode_canonical((target, fields))))


def checked_key(key: object) -> str:
    if not isinstance(key, str) or not 0 < len(key) <= KEY_LENGTH_MAX:
        raise invalid(
            f"An `Idempotency-Key` header (`key` in a batch) of 1 to {KEY_LENGTH_MAX} characters is required."
        )
    return key


def parse_item(item: Any, actor: str) -> Request:
    """Reads one command of a batch, which carries its `op`, `key` and `hold` among its fields."""
    if not isinstance(item, dict):
        raise invalid("A command must be a JSON object.")
    op = item.pop("op", None)
    op = op.replace("-", "_") if isinstance(op, str) else None
    if op is None or op not in OPERATIONS or op == "reverse":
        raise invalid(f"`op` must be one of {', '.join(name for name in OPERATIONS if name != 'reverse')}.")
    key = item.pop("key", None)
    return parse(op, item, item.pop("hold", None) if op in HOLD_ACTIONS else None, key, actor)


def parse_patch(type: type[Profile], id: str, patch: dict[str, Any], actor: str) -> Request:
    """The engine checks the rest, once it has merged the patch into what is stored."""
    if _deeper_than(patch, METADATA_DEPTH_MAX + 1):
        raise invalid(f"`metadata` is nested more than {METADATA_DEPTH_MAX} deep.")
    if unknown := patch.keys() - type.__struct_fields__:
        refuse_secret_fields(patch)
        raise invalid(f"Object contains unknown field `{min(unknown)}`")
    return Request(Patch(type, id, patch, convert(patch, _Move).account), actor)


class _Move(msgspec.Struct):
    account: Id | None = None


def _command(op: str, body: bodies.HoldBody | Movement, target: str | None) -> Command:
    if isinstance(body, bodies.HoldBody):
        if op in HOLD_ACTIONS:
            if not (isinstance(target, str) and ID.match(target)):
                raise ValueError("`hold` must be 1 to 128 of A-Z a-z 0-9 _ . : -")
            if may_have_card_number(target.encode()):
                refuse_card_data(target, "hold")
        return body.command(target)
    if isinstance(body, bodies.PostBody):
        return body.command()
    if isinstance(body, Exchange):
        return body
    if (transaction := record_id(target or "")) is None:
        raise Refusal(Code.NOT_FOUND, "There is no such transaction.")
    return Reverse(transaction=transaction, **msgspec.structs.asdict(body))


def screen(fields: dict[str, Any]) -> None:
    """Applies the limits on metadata, and keeps card data out."""
    if (metadata := fields.get("metadata")) is not None:
        if _deeper_than(metadata, METADATA_DEPTH_MAX):
            raise invalid(f"`metadata` is nested more than {METADATA_DEPTH_MAX} deep.")
        if len(_encode_canonical(metadata)) > METADATA_BYTES_MAX:
            raise invalid(f"`metadata` is larger than {METADATA_BYTES_MAX} bytes.")
    screen_fields(fields)


def _deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(member, levels - 1) for member in members)
