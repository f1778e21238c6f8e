"""JSON as saved from a processor's API: an object, a page of them, an array of either, or JSON Lines."""

import json
import re
from decimal import Decimal
from typing import Annotated, Any, TypeVar

import msgspec

from holds.ledger.money import AMOUNT_MAX

from .errors import FileError

T = TypeVar("T")
Minor = Annotated[int, msgspec.Meta(ge=-AMOUNT_MAX, le=AMOUNT_MAX)]

_NOT_SPACE = re.compile(r"\S")


class Pages(msgspec.Struct):
    records: list[dict[str, Any]] = []
    has_more: bool = False


def parse(text: str) -> Pages:
    pages = Pages()
    for value in _values(text):
        for page in value if isinstance(value, list) else [value]:
            records = page.get("data", page.get("records", [page])) if isinstance(page, dict) else None
            if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
                raise FileError("this JSON is not a processor's report: it holds no list of records")
            pages.records += records
            pages.has_more = bool(page.get("has_more") or page.get("is_more"))
    return pages


def _values(text: str) -> list[Any]:
    decoder = json.JSONDecoder(parse_float=Decimal)
    found, position = [], 0
    try:
        while start := _NOT_SPACE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            found.append(value)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise FileError(f"the JSON is damaged or cut short: {error}") from error
    return found


def convert(record: dict[str, Any], shape: type[T]) -> T:
    """Checks a record's fields, ignoring those that the shape does not name."""
    try:
        return msgspec.convert(record, shape)
    except msgspec.ValidationError as error:
        raise FileError(str(error)) from error
