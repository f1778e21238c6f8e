"""The columns of each kind of file, and what one row of it stands for."""

import re
from datetime import datetime, timedelta
from typing import TypeVar

import msgspec

from holds.bodies import Authorize
from holds.card_data import refuse_card_data
from holds.commands import HoldCommand
from holds.fields import Id
from holds.importing.sheet import Fault, Fields
from holds.ledger.accounts import Account
from holds.parsing import convert, screen
from holds.processors import PROCESSORS
from holds.profiles import CardProfile, Controls, Customer, Merchant

_T = TypeVar("_T")

_BALANCE = "opening balance,posted,posted balance,ledger balance"
_CURRENCY = "currency code,ccy"
_CARD = "card,card token,card id"
_ACCOUNT = "account id"

# The other headings that a column goes by.
ACCOUNTS = dict.fromkeys(Customer.__struct_fields__, "") | {
    "id": "account,account id",
    "currency": _CURRENCY,
    "balance": _BALANCE,
}
MERCHANTS = dict.fromkeys(Merchant.__struct_fields__, "") | {
    "id": "merchant,merchant id",
    "currency": _CURRENCY,
    "name": "merchant name",
    "balance": f"{_BALANCE},payable",
}
BALANCES = {"account": f"{_ACCOUNT},id", "currency": _CURRENCY, "balance": f"{_BALANCE},amount"}
CARDS = {"token": f"{_CARD},id", "account": _ACCOUNT, "status": ""} | dict.fromkeys(
    Controls.__struct_fields__, ""
)
HOLDS = {
    "id": "hold,hold id,processor id",
    "processor": "",
    "card": f"{_CARD},token",
    "account": _ACCOUNT,
    "amount": "held",
    "currency": _CURRENCY,
    "merchant_id": "merchant",
} | dict.fromkeys(
    (
        "merchant_name",
        "mcc",
        "country",
        "network",
        "channel",
        "expires_at",
        "other_ids",
        "external_ref",
        "metadata",
    ),
    "",
)
AMOUNTS = (
    "balance",
    "amount",
    "credit_limit",
    "fee_fixed",
    "minimum_payout",
    "per_transaction",
    "daily",
    "monthly",
)

_WHOLE_NUMBERS = ("fee_bps", "reserve_bps", "reserve_days", "delay_days")
_MERCHANT_FIELDS = {"merchant_id": "id", "merchant_name": "name", "mcc": "mcc", "country": "country"}
_PROCESSORS = {processor.name for processor in PROCESSORS}
_TICK = timedelta(microseconds=1)


def profile(fields: Fields, type: type[_T]) -> _T:
    if "status" in fields:
        fields["status"] = fields["status"].lower()
    if type is Merchant:
        for column in fields.keys() & _WHOLE_NUMBERS:
            if not (number := re.fullmatch(r"([0-9]{1,9})(?:[.,]00?)?", fields[column])):
                raise Fault(column, "it is not a whole number")
            fields[column] = int(number[1])
    return _checked(fields, type)


def card(fields: Fields) -> CardProfile:
    if controls := {name: fields.pop(name) for name in Controls.__struct_fields__ if name in fields}:
        for name in controls.keys() & {"allowed_mccs", "blocked_mccs"}:
            controls[name] = [_mcc(code) for code in _items(controls[name])]
        if "blocked_countries" in controls:
            controls["blocked_countries"] = _items(controls["blocked_countries"])
        fields["controls"] = controls
    return profile(fields, CardProfile)


def hold_id(processor: str, id: str) -> str:
    """The id by which the processor's later messages will look for it."""
    return f"{processor.lower()}:{id.removeprefix(f'{processor.lower()}:')}" if processor else id


def hold(fields: Fields, account: Account, as_of: datetime) -> HoldCommand:
    processor = fields.pop("processor", "").lower()
    if processor and processor not in _PROCESSORS:
        raise Fault(
            "processor", f"it must be {', '.join(sorted(_PROCESSORS))}, or empty for a hold of your own"
        )
    if "id" not in fields:
        raise Fault("id", "it is empty")
    if fields.get("amount", 0) <= 0:
        raise Fault("amount", "it must be what is still held, and above zero")
    aliases = tuple(dict.fromkeys(hold_id(processor, id) for id in _items(fields.pop("other_ids", ""))))
    try:
        msgspec.convert(aliases, list[Id])
    except msgspec.ValidationError as error:
        raise Fault("other_ids", str(error)) from None
    if "mcc" in fields:
        fields["mcc"] = _mcc(fields["mcc"])
    if "expires_at" in fields:
        fields["expires_at"] = _expiry(fields["expires_at"], as_of)
    if "card" in fields:
        fields.pop("account", None)
    refuse_card_data(fields.get("merchant_name"), "merchant_name")
    merchant = {name: fields.pop(column) for column, name in _MERCHANT_FIELDS.items() if column in fields}
    fields |= {
        "id": hold_id(processor, fields["id"]),
        "currency": account.currency,
        "merchant": merchant or None,
    }
    command = _checked(fields, Authorize).command(None)
    command.force = command.imported = True
    # Just before the cut, so that whatever the processor says from then on comes after it.
    command.occurred_at, command.aliases = as_of - _TICK, aliases
    command.processor = processor if processor and processor != "generic" else None
    return command


def read_time(text: str) -> datetime:
    """Raises a ValueError that says how to write one."""
    try:
        time = datetime.fromisoformat(re.sub(r" ?(utc|gmt|z)$", "Z", text, flags=re.IGNORECASE))
        if time.tzinfo and 1900 < time.year < 2999:
            return time
    except ValueError:
        pass
    raise ValueError("write the time with its offset, as in 2024-07-01T00:00:00Z")


def _expiry(text: str, as_of: datetime) -> datetime:
    try:
        time = read_time(text)
    except ValueError as error:
        raise Fault("expires_at", str(error)) from None
    if time < as_of:
        raise Fault("expires_at", "the hold had expired before --as-of; leave it out")
    return time


def _checked(fields: Fields, type: type[_T]) -> _T:
    """By the same rules as the API's."""
    if "metadata" in fields:
        try:
            fields["metadata"] = msgspec.json.decode(fields["metadata"], type=dict)
        except (msgspec.DecodeError, RecursionError):
            raise Fault("metadata", "it is not a JSON object") from None
    screen(fields)
    return convert(fields, type)


def _items(text: str) -> list[str]:
    return [item for item in re.split(r"[\s,;|]+", text) if item]


def _mcc(code: str) -> str:
    return code.zfill(4) if len(code) == 3 else code  # A spreadsheet drops the zero of 0742.
