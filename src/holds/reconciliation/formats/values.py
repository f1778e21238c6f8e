"""Values that every format has: currencies, amounts, accounts and references."""

import re
from decimal import Decimal

from holds.card_numbers import mask_card_numbers
from holds.ledger.money import AMOUNT_MAX, EXPONENTS, to_minor

from .errors import quoted
from .records import RowKind

YEARS = range(1900, 3000)

_PLACEHOLDERS = {"", "NOTPROVIDED", "NOT PROVIDED", "NONREF", "N/A", "NULL", "-"}
# Some banks pack references into the text: /EREF/id/ in the Netherlands, EREF+id in Germany.
_PACKED_END_TO_END_ID = re.compile(r"/EREF/([^/]+)|\bEREF\+(\S+?)(?=\s|$|[A-Z]{4}\+)")
_PACKED_BATCH_ID = re.compile(r"/PREF/([^/]+)|\bKREF\+(\S+?)(?=\s|$|[A-Z]{4}\+)")


def currency_code(text: str | None) -> str:
    if not text:
        raise ValueError("no currency is given; set the option currency")
    if text.upper() not in EXPONENTS:
        raise ValueError(f"{quoted(text)} is not an ISO 4217 currency")
    return text.upper()


def minor_units(amount: Decimal, currency: str) -> int:
    minor = to_minor(amount, currency)
    if abs(minor) > AMOUNT_MAX:
        raise ValueError(f"{amount} {currency} is over the limit of {AMOUNT_MAX:,} minor units")
    return minor


def account_number(text: str | None) -> str | None:
    return "".join(text.split()).upper() if text else None


def reference(text: str | None) -> str | None:
    """A reference, unless it is a bank's way of saying that there is none."""
    return None if text is None or text.upper() in _PLACEHOLDERS else text


def uetr(text: str | None) -> str | None:
    return reference(text and text.lower())


def free_text(text: str) -> str:
    """A payer's words on one line. Payers sometimes quote a card number, which is never stored."""
    return mask_card_numbers(" ".join(text.split()))


def packed_end_to_end_id(text: str) -> str | None:
    return _packed(_PACKED_END_TO_END_ID, text)


def packed_batch_id(text: str) -> str | None:
    return _packed(_PACKED_BATCH_ID, text)


def _packed(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text) if "REF" in text else None
    return reference((match[1] or match[2]).strip()) if match else None


def row_kind(type_: str, gross: int) -> RowKind:
    """What a report row is, from the processor's word for it and the way the money went."""
    word = type_.lower()
    if re.search("chargeback|dispute|representment|arbitration|collaboration", word):
        return "dispute"
    if re.search("adjustment|correction|reversal|reversed", word):
        return "other"
    if gross == 0:
        return "fee"
    return "refund" if gross < 0 else "purchase"
