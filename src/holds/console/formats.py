"""Amounts, times and codes as people read them."""

import re
from base64 import b64encode
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from markupsafe import Markup, escape

from holds.ledger.money import to_major

ROOT = "/console"

# Only the codes that do not read well with spaces for underscores.
_WORDS = {
    "authorize": "Authorisation",
    "no_authorization": "No authorisation",
    "report": "Processor's report",
    "expire": "Expiry",
    "adjust": "Adjustment",
    "reclassify": "Reclassification",
    "processor_declined": "Declined by the processor",
    "api": "API",
    "batch": "API batches",
    "end_to_end_id": "End-to-end id",
    "iban": "IBAN",
    "bic": "BIC",
    "fee_fixed": "Fixed fee",
    "pain_version": "pain.001 version",
    "uetr": "UETR",
    "allowed_mccs": "Allowed MCCs",
    "blocked_mccs": "Blocked MCCs",
}
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))


def url(*parts: object, **query: object) -> str:
    path = "/".join([ROOT, *(quote(str(part), safe=":") for part in parts)])
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def figure(amount: int, currency: str) -> str:
    return f"{to_major(amount, currency):,}"


def money(amount: int, currency: str) -> str:
    return f"{figure(amount, currency)} {currency}"


def number(value: float) -> str:
    return f"{value:,.0f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(part: float, whole: float) -> str:
    """Never rounded to none or to all, unless it is."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.01:
        return "<0.01%"
    return f"{min(share, 99.9) if part < whole else share:.{2 if share < 1 else 1}f}%"


def words(code: str) -> str:
    return _WORDS.get(code) or code.replace("_", " ").capitalize()


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{round(seconds * 1000, 1 if seconds < 0.01 else 0):g} ms"
    size, unit = next((size, unit) for size, unit in _UNITS if seconds >= size)
    return f"{round(seconds / size, 1 if seconds < 10 * size else 0):g} {unit}"


def age(time: datetime) -> str:
    return duration(max(1, (datetime.now(UTC) - time).total_seconds() // 1))


def indented(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def base64(data: bytes) -> str:
    return b64encode(data).decode()


def coded(message: str) -> Markup:
    """The service's messages put names between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


FILTERS = {
    each.__name__: each
    for each in (figure, money, number, plural, percent, words, when, duration, age, indented, base64, coded)
}
