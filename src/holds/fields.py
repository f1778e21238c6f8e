"""The kinds of value that requests carry, with their limits."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta

from holds.ledger.money import AMOUNT_MAX, EXPONENTS

# `$` alone would let a final newline through.
_END = r"$(?!\n)"

ID = re.compile(r"^[A-Za-z0-9_.:-]{1,128}" + _END)
Id = Annotated[str, Meta(pattern=ID.pattern)]
AccountName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,160}" + _END)]  # An id, or a prefix and an id.
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=255)]
Reference = Annotated[str, Meta(pattern=r"^[^\x00]*$", min_length=1, max_length=255)]
Amount = Annotated[int, Meta(ge=1, le=AMOUNT_MAX)]
AmountOrZero = Annotated[int, Meta(ge=0, le=AMOUNT_MAX)]
SignedAmount = Annotated[int, Meta(ge=-AMOUNT_MAX, le=AMOUNT_MAX)]
Currency = Annotated[str, Meta(min_length=3, max_length=3)]
Time = Annotated[datetime, Meta(tz=True)]
Mcc = Annotated[str, Meta(pattern=r"^[0-9]{4}" + _END)]
Country = Annotated[str, Meta(pattern=r"^[A-Za-z]{2,3}" + _END)]
Rate = Annotated[str, Meta(pattern=r"^[0-9]{1,12}(\.[0-9]{1,18})?" + _END)]
Uetr = Annotated[str, Meta(pattern=r"^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}" + _END)]
Metadata = dict[str, Any]


def currency_code(text: str) -> str:
    code = text.upper()
    if code not in EXPONENTS or not text.isascii():
        raise ValueError("`currency` is not an ISO 4217 code")
    return code


def in_utc(time: datetime | None, field: str) -> datetime | None:
    if time is None:
        return None
    if not 1900 <= time.year <= 2999:
        raise ValueError(f"`{field}` must be in the years 1900 to 2999")
    return time.astimezone(UTC)


def record_id(text: str) -> int | None:
    """Reads the id of a transaction or other row, which the API shows as a string of digits."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None
