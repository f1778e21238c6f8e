"""What the adapters for top-ups share."""

from typing import Any

import msgspec

from holds.card_numbers import IN_REFERENCES, has_card_number
from holds.fields import Id
from holds.ledger.money import AMOUNT_MAX, EXPONENTS
from holds.processors.protocol import Untranslatable

ACCOUNT_FIELD = "holds_account"


def account_only(metadata: Any) -> dict[str, str]:
    """A payment's metadata, cut down to the account that it names. What cannot be an id is left empty."""
    if not isinstance(metadata, dict) or ACCOUNT_FIELD not in metadata:
        return {}
    named = metadata[ACCOUNT_FIELD]
    try:
        id = msgspec.convert(str(named).strip() if type(named) in (str, int) else None, Id)
    except msgspec.ValidationError:
        id = ""
    return {ACCOUNT_FIELD: "" if has_card_number(id, IN_REFERENCES) else id}


def minor_units(amount: int, currency: str, decimals: int | None) -> int:
    """From a processor's number of decimals, if that is its own, to ISO's. A fraction is dropped."""
    if currency not in EXPONENTS:
        raise Untranslatable("unknown_currency", f"{currency} is not an ISO 4217 currency.")
    minor: int = amount if decimals is None else amount * 10 ** EXPONENTS[currency] // 10**decimals
    if not 0 <= minor <= AMOUNT_MAX:
        raise Untranslatable("invalid_request", "The amount is out of range.")
    return minor
