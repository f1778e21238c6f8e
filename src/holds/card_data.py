"""Recognises card numbers and authentication data, which are never stored."""

import re
from typing import Any

from holds.outcomes import Code, Refusal

# The large networks' ranges at their usual lengths. With the check digit, that leaves order ids,
# timestamps and network references alone, short of the few that are valid card numbers too.
_DIGITS = re.compile(r"(?<![0-9A-Za-z])[0-9](?:[ -]?[0-9]){13,18}(?![0-9A-Za-z])")
_ISSUED = re.compile(
    r"(?:4\d{3}|5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|6011|64[4-9]\d|6[25]\d\d|35[2-8]\d)\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}"
)
_SECRET_FIELD = re.compile(
    r"(?:card)?(?:cv[vcn]2?|securitycode|pin|pinblock|track[12]?(?:data)?|magstripe)|pan|cardnumber"
)


def has_card_number(text: str) -> bool:
    return mask_card_numbers(text) != text


def mask_card_numbers(text: str) -> str:
    return _DIGITS.sub(_mask, text)


def _mask(match: re.Match[str]) -> str:
    digits = re.sub("[ -]", "", match[0])
    return "[card number]" if _ISSUED.fullmatch(digits) and _passes_luhn(digits) else match[0]


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0


def refuse_card_data(value: Any, field: str) -> None:
    """Refuses a JSON value that holds card data at any depth."""
    if isinstance(value, dict):
        for name, member in value.items():
            if _SECRET_FIELD.fullmatch(re.sub("[ _-]", "", name.lower())):
                raise Refusal(Code.CARD_DATA_REFUSED, f"`{field}` has a field for card data: `{name}`.")
            refuse_card_data([name, member], field)
    elif isinstance(value, list):
        for member in value:
            refuse_card_data(member, field)
    elif isinstance(value, str | int) and has_card_number(str(value)):
        raise Refusal(Code.CARD_DATA_REFUSED, f"`{field}` holds a card number. Use the card's token.")
