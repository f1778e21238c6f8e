"""Amounts and dates as people write them.

A text is read under every convention that it could follow. A file keeps to one convention, so its
other cells usually rule out the rest; where they do not, the sender has to say.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import TypeVar

from anyascii import anyascii

from .errors import FileError, quoted

T = TypeVar("T")
Cell = tuple[str, str]  # Where it is, and its text.

# The currencies that each symbol can stand for.
_SYMBOLS = {
    "€": ("EUR",),
    "£": ("GBP",),
    "₹": ("INR",),
    "₦": ("NGN",),
    "zł": ("PLN",),
    "kč": ("CZK",),
    "r$": ("BRL",),
    "us$": ("USD",),
    "¥": ("JPY", "CNY"),
    "kr": ("SEK", "NOK", "DKK", "ISK"),
    "$": ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP"),
}
_CURRENCY = re.compile("|".join([*map(re.escape, _SYMBOLS), r"(?<![a-z])[a-z]{3}(?![a-z])"]), re.IGNORECASE)
_SIGNED = re.compile(
    r"(?:-|dr) *(?P<minus>[\d.,' ]+)|(?P<minus_after>[\d.,' ]+)(?:-|dr|db|d|s)|\((?P<brackets>[\d.,' ]+)\)"
    r"|(?:\+|cr)? *(?P<plus>[\d.,' ]+)(?:\+|cr|c|h)?"
)
_EXPONENT = re.compile(r"[-+]?\d[.,]?\d*e[-+]?\d+", re.IGNORECASE)
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
# Digits are grouped in threes, or in twos and a last three as in India.
_NUMBERS = {
    name: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{2,3}})*[{group}' ]\d{{3}})(?:[{mark}](\d*))?")
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}

_ORDERS = ("dmy", "mdy", "ymd")
_TIME = re.compile(r"(?:t|,? )\d{1,2}:\d\d.*")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_MONTHS = {
    name: number
    for number, names in enumerate(
        (
            "jan january januar janv janvier januari",
            "feb february februar fevr fevrier februari",
            "mar march marz mrz mars mrt maart",
            "apr april avr avril",
            "may mai mei",
            "jun june juni juin",
            "jul july juli juil juillet",
            "aug august aout augustus",
            "sep sept september septembre",
            "oct october okt oktober octobre",
            "nov november novembre",
            "dec december dez dezember decembre",
        ),
        start=1,
    )
    for name in names.split()
}


def currencies_named(text: str) -> tuple[str, ...]:
    """The currencies that a symbol or code beside an amount can mean. Empty if there is neither."""
    match = _CURRENCY.search(text)
    return _SYMBOLS.get(match[0].lower(), (match[0].upper(),)) if match else ()


def is_negative(text: str) -> bool:
    return any(amount < 0 for amount in _amount_readings(text).values())


def read_amounts(cells: Iterable[Cell], decimal_mark: str | None) -> dict[str, Decimal]:
    return _read(cells, _amount_readings, "an amount", "decimal_mark", decimal_mark, tuple(_NUMBERS))


def read_dates(cells: Iterable[Cell], date_order: str | None) -> dict[str, date]:
    def readings(text: str) -> dict[str, date]:
        return date_readings(text, date_order)

    return _read(cells, readings, "a date", "date_order", date_order, _ORDERS)


def _read(
    cells: Iterable[Cell],
    readings_of: Callable[[str], dict[str, T]],
    noun: str,
    option: str,
    chosen: str | None,
    conventions: tuple[str, ...],
) -> dict[str, T]:
    """The value of each text, under the conventions that fit them all."""
    possible = [chosen] if chosen else list(conventions)
    evidence = f"the option {option}={chosen}"
    seen: dict[str, tuple[str, dict[str, T]]] = {}
    for place, text in cells:
        if text in seen:
            continue
        readings = readings_of(text)
        if not readings and _EXPONENT.fullmatch(text):
            raise FileError(f"{place}: {quoted(text)} may have lost digits; save the column as plain numbers")
        if not readings:
            raise FileError(f"{place}: {quoted(text)} is not {noun}")
        fitting = [convention for convention in possible if convention in readings]
        if not fitting:
            raise FileError(f"{place}: {quoted(text)} needs {option}={min(readings)}, unlike {evidence}")
        if fitting != possible:
            possible, evidence = fitting, f"{quoted(text)} in {place}"
        seen[text] = place, readings
    for text, (place, readings) in seen.items():
        if len({readings[convention] for convention in possible}) > 1:
            choices = " or ".join(f"{option}={name} for {readings[name]}" for name in possible)
            raise FileError(f"{place}: {quoted(text)} is ambiguous; set the option {choices}")
    return {text: readings[possible[0]] for text, (_, readings) in seen.items()}


def _amount_readings(text: str) -> dict[str, Decimal]:
    plain = unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS).lower()
    signed = _SIGNED.fullmatch(_CURRENCY.sub("", plain, count=1).strip()) if len(plain) <= 50 else None
    if not signed or not signed.lastgroup:
        return {}
    sign = "" if signed.lastgroup == "plus" else "-"
    readings = {}
    for name, pattern in _NUMBERS.items():
        number = pattern.fullmatch(signed[signed.lastgroup].strip())
        if number and (number[1] or number[2]):
            whole = re.sub(r"\D", "", number[1]) or "0"
            readings[name] = Decimal(f"{sign}{whole}.{number[2] or ''}")
    return readings


@lru_cache(maxsize=4096)
def date_readings(text: str, chosen: str | None = None) -> dict[str, date]:
    """The day that a text means under each order that fits it. A time of day is dropped."""
    plain = _TIME.sub("", _WEEKDAY.sub("", anyascii(text).lower()))
    plain = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", plain)
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", plain))
    if len(parts) != 3:
        return {}
    # Some spellings show their own order, and say nothing of how the file's other dates are written.
    if len(parts[0]) == 4 and parts[0].isdecimal():
        own_order = "ymd"
    elif parts[0] in _MONTHS:
        own_order = "mdy"
    elif parts[1] in _MONTHS or ("." in plain and not chosen):
        own_order = "dmy"
    else:
        # A short year comes first only in the likes of 24-07-01.
        orders = _ORDERS if "-" in plain or chosen else ("dmy", "mdy")
        return {order: day for order in orders if (day := _date(parts, order))}
    day = _date(parts, own_order)
    return dict.fromkeys(_ORDERS, day) if day else {}


def _date(parts: list[str], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) in (2, 4):
        with suppress(ValueError, OverflowError):
            return date(
                int(year) + (2000 if len(year) == 2 else 0), _MONTHS.get(month) or int(month), int(day)
            )
    return None
