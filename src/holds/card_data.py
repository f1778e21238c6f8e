"""Keeps card data out: a caller's is refused, and a processor's is dropped."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from holds.card_numbers import (
    IN_REFERENCES,
    IN_TEXT,
    IN_TOKENS,
    has_card_number,
    mask_card_numbers,
    may_have_card_number,
)
from holds.outcomes import Code, Refusal

# These match a field's name as lower-case words, joined by `_`.
_SECRET_FIELD = re.compile(
    r"(?:.*_)?(?:(?:card|i)?cv[vcn]_?2?|(?:card)?security_?code|card_?verification_?(?:value|code)"
    r"|(?:card)?pin(?:_?block)?|track_?[123]|track_?data|magstripe)(?:_?(?:data|value|number|equivalent))*"
    r"|(?:card_)?(?:track|pan)|(?:credit_?)?card_?number"
)
_REFERENCE_FIELD = re.compile(
    r"(?:.*_)?(?:ids?|ref|reference|token|trace|[ar]rn|mid|order|key|code|hold|dispute)(?:_number)?"
    r"|(?:.*_)?(?:account|source|destination|transaction|authorization)"
)
_TOKEN_FIELDS = ("token", "card", "replaces")
_BANK_FIELDS = ("iban", "number")  # A bank account's own number, which must reach the bank as it is.


def refuse_secret_fields(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if _is_secret(name, value):
            raise Refusal(Code.CARD_DATA_REFUSED, f"`{name}` is a field for card data, which is never taken.")


def screen_fields(fields: dict[str, Any]) -> None:
    """Refuses a request with card data in any field. Its fields must be known ones."""
    if "metadata" in fields:
        refuse_card_data(fields["metadata"], "metadata")
    if may_have_card_number(msgspec.json.encode(fields)):
        for name, value in fields.items():
            if name in _TOKEN_FIELDS and isinstance(value, str) and value.isdigit():
                _refuse_number(value, name, IN_TOKENS)
            elif name != "metadata" and name not in _BANK_FIELDS:
                _refuse_in_strings(value, name, name)


def refuse_card_data(value: Any, field: str, name: str | None = None) -> None:
    """Refuses a free-form JSON value with card data at any depth."""
    if isinstance(value, dict):
        refuse_secret_fields(value)
        for member_name, member in value.items():
            _refuse_number(member_name, field, IN_TEXT)
            refuse_card_data(member, field, member_name)
    elif isinstance(value, list):
        for member in value:
            refuse_card_data(member, field, name)
    elif isinstance(value, str | int | float):
        _refuse_number(str(value), field, _ranges(name or field))


def without_card_data(value: Any, name: str = "", *, keep_references: bool = False) -> Any:
    """A JSON value with its card fields left out and its card numbers masked.

    A processor's own references are kept as they are, since they are what tells a repeat from a new payment.
    """
    if isinstance(value, dict):
        owner = "card_" if name == "card" else ""
        return {
            mask_card_numbers(key): without_card_data(member, owner + key, keep_references=keep_references)
            for key, member in value.items()
            if not _is_secret(key, member)
        }
    if isinstance(value, list):
        return [without_card_data(member, name, keep_references=keep_references) for member in value]
    if isinstance(value, str | int):
        ranges = _ranges(name)
        if keep_references and (ranges is IN_REFERENCES or isinstance(value, int)):
            return value
        if (masked := mask_card_numbers(str(value), ranges)) != str(value):
            return masked
    return value


def _is_secret(name: str, value: Any) -> bool:
    """A flag such as `has_pin` gives nothing away."""
    return _SECRET_FIELD.fullmatch(_words(name)) is not None and not isinstance(value, bool | None)


def _refuse_in_strings(value: Any, field: str, name: str) -> None:
    """Outside metadata, a JSON number is an amount."""
    if isinstance(value, dict):
        for member_name, member in value.items():
            _refuse_in_strings(member, field, member_name)
    elif isinstance(value, list):
        for member in value:
            _refuse_in_strings(member, field, name)
    elif isinstance(value, str):
        _refuse_number(value, field, _ranges(name))


def _refuse_number(text: str, field: str, issued: re.Pattern[str]) -> None:
    if has_card_number(text, issued):
        raise Refusal(Code.CARD_DATA_REFUSED, f"`{field}` holds a card number. Use the card's token.")


def _ranges(name: str) -> re.Pattern[str]:
    words = _words(name)
    is_reference = _REFERENCE_FIELD.fullmatch(words) and not words.startswith("card")
    return IN_REFERENCES if is_reference else IN_TEXT


def _words(name: str) -> str:
    return _split(name[-64:])  # What a field is shows at the end of its name.


@lru_cache(4096)
def _split(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", name).lower()
