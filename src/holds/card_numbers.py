"""Tells card numbers from other long numbers.

One number in ten passes the check digit by chance, so a match also needs a network's prefix and length.
"""

import re

MASK = "[card number]"

_CANDIDATE = re.compile(
    r"(?:(?<![0-9A-Za-z])(?<![0-9]\.)|(?<=%B))"  # Not inside a word or a fraction, unless it opens a track.
    r"(?:[0-9]{13,19}"
    # As printed on a card, and not the middle of a longer run of groups, such as an IBAN.
    r"|(?<![0-9]{4}[ -])(?<![A-Z]{2}[0-9]{2} )"
    r"[0-9]{4}([ .-])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5})"
    r")(?![0-9A-Za-z])"
)
# Visa, Mastercard, Mir, Discover, UnionPay, JCB, Verve and Maestro.
_SIXTEEN = (
    r"(?:4\d{3}|5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|220[0-4]|6011|64[4-9]\d|6[25]\d\d"
    r"|35[2-8]\d|5061|5018|5020|5038|5893|6304|6759|676[1-3])\d{12}"
)

# Merchant ids and network references have 15 digits, so in a reference that length passes.
IN_REFERENCES = re.compile(_SIXTEEN)
IN_TEXT = re.compile(_SIXTEEN + r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}")  # With Amex and Diners.
IN_TOKENS = re.compile(r"(?:2[2-7]|[3-6]\d)\d{11,17}")  # Where a card is meant, any doubt is enough.

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")


def may_have_card_number(data: bytes) -> bool:
    """A quick look, for the authorisation path."""
    return b"0000000000000" in data.translate(_DIGITS_AS_ZERO, b" .-")


def has_card_number(text: str, issued: re.Pattern[str] = IN_TEXT) -> bool:
    return mask_card_numbers(text, issued) != text


def mask_card_numbers(text: str, issued: re.Pattern[str] = IN_TEXT) -> str:
    def mask(match: re.Match[str]) -> str:
        digits = match[0].replace(match[1], "") if match[1] else match[0]
        return MASK if issued.fullmatch(digits) and _passes_luhn(digits) else match[0]

    return _CANDIDATE.sub(mask, text) if may_have_card_number(text.encode(errors="replace")) else text


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0
